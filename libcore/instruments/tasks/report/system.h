#pragma once

/* The machine as a whole, for the header and for JSON. */

#include "libcore/base/buffer.h"
#include "libcore/instruments/tasks/model/rates.h"

enum header_line {
    HEADER_LOAD,
    HEADER_PROCESSES,
    HEADER_THREADS,
    HEADER_CPU,
    HEADER_MEMORY,
    HEADER_VIRTUAL,
    HEADER_PAGING,
    HEADER_TRAFFIC,
    HEADER_CGROUP,
    HEADER_PARTIAL,
    HEADER_UNCERTAIN,
    HEADER_STUCK,
    HEADER_LINES,
};

struct system_row {
    const struct machine *machine;
    struct task_counts task_counts;
};

struct system_row system_row_of(const struct machine *machine);

/* Appends a line's items, unescaped and the most important first. Returns its label, or NULL. */
const char *system_describe(struct buffer *out, const struct system_row *row,
                            enum header_line line);

void system_write_text(struct buffer *out, const struct machine *machine);
void system_write_json(struct buffer *out, const char *key, const struct machine *machine);

static inline double cpu_busy_percent(const struct cpu_use *cpu)
{
    return cpu->percent[CPU_USER] + cpu->percent[CPU_SYSTEM];
}
