#pragma once

/* Clocks and units of time. Every time is a count of nanoseconds. */

#include <time.h>

#include "libcore/base/macros.h"

#define MICROSECOND_NS INT64_C(1000)
#define MILLISECOND_NS INT64_C(1000000)
#define SECOND_NS INT64_C(1000000000)
#define NEVER_NS INT64_MAX

struct time_span {
    int64_t from_ns, to_ns; /* `to_ns` is excluded */
};

/* A clock's reading, or -1 if it cannot be read. */
static inline int64_t clock_read_ns(clockid_t clock)
{
    struct timespec time;
    return clock_gettime(clock, &time) == 0 ? time.tv_sec * SECOND_NS + time.tv_nsec : -1;
}

/* The clock of every deadline and interval. */
static inline int64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

/* What to add to that clock to get the time since 1970. */
static inline int64_t clock_epoch_offset_ns(void)
{
    return clock_read_ns(CLOCK_REALTIME) - clock_now_ns();
}

static inline struct timespec clock_timespec(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / SECOND_NS, .tv_nsec = ns % SECOND_NS};
}

static inline double clock_seconds(int64_t ns)
{
    return (double)ns / (double)SECOND_NS;
}
