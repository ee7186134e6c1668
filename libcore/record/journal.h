#pragma once

/* Gathers moments into blocks, and numbers their labels. */

#include "libcore/base/intern.h"
#include "libcore/record/event.h"

/* Set the first two and zero the rest. */
struct journal {
    struct event_sink sink;
    int64_t epoch_offset_ns;

    int64_t now_ns; /* by clock_now_ns(); the owner keeps it at the record that it works on */
    uint32_t round; /* labels and threads are announced once in each; nothing is noted in 0 */
    struct buffer bytes;
    int64_t start_ns, latest_ns;
    uint64_t count;
    struct intern_pool labels;
    VEC(uint32_t) label_rounds;
};

void journal_free(struct journal *journal);
/* It gets the journal's time. */
void journal_add(struct journal *journal, struct moment *moment);
#define NOTE(journal, ...) journal_add(journal, &(struct moment){__VA_ARGS__})
void journal_flush(struct journal *journal);

/* The number of a text that ends at a NUL or after `size` bytes. */
uint32_t journal_label(struct journal *journal, const char *text, size_t size);
/* Announces a label if this round has not, and gives it back. */
uint32_t journal_use(struct journal *journal, uint32_t label);

void journal_tell(const struct journal *journal, const char *format, ...) PRINTF(2);
