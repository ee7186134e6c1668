#pragma once

/* Each takes any bytes through one family of parsers, and on through what uses their result. */

#include "libcore/base/buffer.h"

struct fuzz_target {
    const char *name;
    void (*run)(struct buffer *input); /* which ends with a NUL, and may be changed */
};

/* NULL if there is none. What follows a dash in the name is ignored. */
const struct fuzz_target *fuzz_target_named(const char *name);
void fuzz_run(const struct fuzz_target *target, const void *bytes, size_t size);

void fuzz_recording(struct buffer *input);
void fuzz_samples(struct buffer *input);
void fuzz_folded(struct buffer *input);
void fuzz_trace_records(struct buffer *input);
void fuzz_names(struct buffer *input);
void fuzz_question(struct buffer *input);
void fuzz_cells(struct buffer *input);
void fuzz_elf(struct buffer *input);
void fuzz_heap(struct buffer *input);
void fuzz_alloc_log(struct buffer *input);

/* Aborts unless it is text that can do nothing to a terminal. */
void fuzz_check_output(struct buffer *output);
