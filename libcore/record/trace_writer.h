#pragma once

/* Gathers trace records into blocks, and numbers their labels. */

#include "libcore/base/intern.h"
#include "libcore/record/event.h"

/* Set the first two and zero the rest. */
struct trace_writer {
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

void trace_writer_free(struct trace_writer *writer);
/* Adds a record, and gives it the time `now_ns`. */
void trace_writer_add(struct trace_writer *writer, struct trace_record *record);
#define NOTE(writer, ...) trace_writer_add(writer, &(struct trace_record){__VA_ARGS__})
void trace_writer_flush(struct trace_writer *writer);

/* The number of a text that ends at a NUL or after `size` bytes. */
uint32_t trace_writer_label(struct trace_writer *writer, const char *text, size_t size);
/* Announces a label if this round has not, and gives it back. */
uint32_t trace_writer_use(struct trace_writer *writer, uint32_t label);
