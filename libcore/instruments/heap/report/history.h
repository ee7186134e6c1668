#pragma once

/* What a ledger knows of an address. */

#include "libcore/instruments/heap/query.h"

void history_write_text(struct buffer *out, const struct ledger_answer *answer, uint64_t address);
void history_write_json(struct buffer *out, const struct ledger_answer *answer, uint64_t address);

/* What to ask about a message that is no LEDGER_EXITING. */
struct ledger_query misuse_query(const struct ledger_message *message);
/* It says what it can, even if the answer is an error. */
void misuse_write(struct buffer *out, const struct ledger_message *message,
                  const struct ledger_answer *answer);
