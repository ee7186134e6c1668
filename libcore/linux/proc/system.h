#pragma once

/* The counters of the whole machine, through libproc2 where it has them. */

#include "libcore/record/snapshot.h"

struct system_reader;

struct system_reader *system_reader_new(void);
void system_reader_free(struct system_reader *reader);

/* Of all PID namespaces together; 0 if unknown. */
struct system_tasks {
    uint64_t forks, runnable;
};

/*
 * Adds the system's fields to the entry that is open in `out`, and an entry for each CPU to `cpus`.
 * What cannot be read is left out.
 */
struct system_tasks system_read(struct system_reader *reader, struct buffer *out,
                                struct buffer *cpus);

/* Parses /proc/net/dev. Changes the text. */
void system_parse_network(struct buffer *out, char *rest);
/* Parses `count` numbers with two decimals into that many fields, from `field` on. */
void system_parse_hundredths(struct buffer *out, const char *cursor, enum system_field field,
                             unsigned count);
