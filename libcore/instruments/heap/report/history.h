#pragma once

/* Writes the history of an address, for mallochistory and for mallocdebug's report of a misuse. */

#include "libcore/instruments/heap/query.h"

void history_write_text(struct buffer *out, const struct alloc_log_answer *answer,
                        uint64_t address);
void history_write_json(struct buffer *out, const struct alloc_log_answer *answer,
                        uint64_t address);

/* What to ask about a message that is no ALLOC_LOG_EXITING. */
struct alloc_log_query misuse_query(const struct alloc_log_message *message);
/* It says what it can, even if the answer is an error. */
void misuse_write(struct buffer *out, const struct alloc_log_message *message,
                  const struct alloc_log_answer *answer);
