#pragma once

/* The events that perf can count, and take samples by. */

#include "libcore/base/error.h"

/* What one event stands for. */
enum counter_unit { COUNTS_EVENTS, COUNTS_NANOSECONDS, COUNTS_CACHE_LINES, COUNTS_PAGES };

struct counter {
    const char *name, *help;
    uint32_t type, config; /* as for perf_event_open() */
    enum counter_unit unit;
    bool is_in_kernel; /* it happens only in the kernel, so counting it takes privilege */
};

enum { COUNTER_COUNT = 14 };

/* The first is the CPU clock. */
extern const struct counter counters[COUNTER_COUNT];
/* Their names, with blanks between. */
extern const char counter_names[];

const struct counter *counter_find(const char *name, struct error *error);
bool counter_is_hardware(const struct counter *counter);
/* How many bytes each event is taken to stand for, or 0. */
uint64_t counter_bytes(const struct counter *counter);

struct counter_reading {
    const struct counter *counter;
    const char *obstacle; /* why it cannot be counted, or NULL */
    uint64_t count;       /* scaled up, if the CPU counted it for only a share of the time */
    double share;
    int64_t elapsed_ns;
};
