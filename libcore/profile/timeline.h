#pragma once

/* Lays a sample log out over time: a track for each thread or CPU, divided into bins. */

#include "libcore/profile/sample_log.h"

enum track_kind { TRACK_THREAD, TRACK_CPU, TRACK_LOSSES };

struct track {
    enum track_kind kind;
    const struct profile_thread *thread;
    unsigned cpu; /* its number plus 1, or 0 */
    uint64_t weight, running_weight;
};

/* It borrows from the log. */
struct timeline {
    const struct sample_log *log;
    bool is_by_cpu;
    VEC(struct track) tracks;
    struct sample_range range;
    uint32_t *track_of; /* by thread or CPU, from 1; 0 for none */
    bool *is_shown;     /* by thread */
    uint32_t *depths;   /* by stack; 0 for one that is left out */
    uint32_t max_depth;
};

void timeline_free(struct timeline *timeline);
#define AUTO_TIMELINE CLEANUP(timeline_free)

/* Covers the whole recording, whatever the filter's time range. The busiest threads come first. */
struct timeline timeline_build(const struct sample_log *log, const struct stack_filter *filter,
                               bool is_by_cpu);

struct bin {
    double running, blocked; /* weights; on the track of losses, `running` counts records */
    double depth;            /* mean stack depth, of the running samples if there are any */
    const struct logged_sample *example;
};

/* Returns `width` bins for each track, one track after another. The caller frees them. */
struct bin *timeline_bins(const struct timeline *timeline, const struct track *const *tracks,
                          size_t count, int64_t from_ns, int64_t to_ns, size_t width);
