#pragma once

/* The counters of the whole machine, through libproc2 where it has them. */

#include "libcore/data/snapshot.h"

struct system_reader;

struct system_reader *system_reader_new(void);
void system_reader_free(struct system_reader *reader);

/*
 * Adds the system's fields to the entry that is open in `out`, and an entry for each CPU to `cpus`.
 * What cannot be read is left out. Returns how many tasks have ever been made, or 0 if unknown.
 */
uint64_t system_read(struct system_reader *reader, struct buffer *out, struct buffer *cpus);
