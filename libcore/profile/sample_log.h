#pragma once

/*
 * Holds a whole prof recording in memory: every sample with its time. A profile of any time range
 * is built from it.
 */

#include "libcore/profile/named_stacks.h"
#include "libcore/profile/stack_filter.h"

enum { MAX_LOGGED_SAMPLES = 32000000, MAX_LOGGED_CPUS = 8192 };

struct logged_sample {
    int64_t time_ns; /* from the start */
    uint64_t weight;
    uint32_t thread, stack;
    uint32_t calls;
    uint16_t cpu; /* its number plus 1, or 0 */
    bool is_blocked;
};

struct logged_loss {
    int64_t time_ns;
    uint64_t count;
};

struct logged_code {
    const struct function *function;
    uint64_t start;
    struct function_code code;
};

/* It must not move once it has been initialised. */
struct sample_log {
    struct sampling_setup setup;
    const char *source, *targets; /* may be NULL */
    struct named_stacks stacks;
    VEC(struct profile_thread) threads;
    VEC(struct logged_sample) samples;
    VEC(struct logged_loss) losses;
    VEC(struct logged_code) codes;
    struct map code_index; /* by function: its latest code, from 1 */
    struct buffer notices; /* a line each */
    int64_t started_ns;    /* since 1970; 0 if the samples have no times */
    int64_t length_ns, sampled_ns, ticked_ns;
    uint64_t ticks, weight;
    const char *fault; /* why an event could not be taken, or NULL */
};

void sample_log_init(struct sample_log *log);
void sample_log_free(struct sample_log *log);
void sample_log_take(void *log, const struct event *event);

/* The start of the interval that a sample stands for. */
int64_t sample_log_begin_ns(const struct sample_log *log, const struct logged_sample *sample);
/* NULL if the log has no code of that function. */
const struct logged_code *sample_log_code(const struct sample_log *log,
                                          const struct function *function);

/* Sums the samples in a range into a profile, which borrows the log's stacks. */
struct profile sample_log_profile(const struct sample_log *log, struct sample_range range,
                                  bool splits_cpus);
