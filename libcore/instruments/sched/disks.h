#pragma once

/* Pairs requests to a disk with their completions, which the kernel may have merged or split. */

#include "libcore/instruments/sched/sched_events.h"
#include "libcore/record/trace_writer.h"

struct disk_request {
    uint64_t number, device, start, end; /* in sectors */
    uint64_t sectors_left, error;
};

/* A zeroed one is empty. */
struct disks {
    VEC(struct disk_request) pending;
    struct map labels; /* by device */
    uint64_t count;
};

void disks_free(struct disks *disks);
void disks_begin(struct disks *disks, struct trace_writer *writer, const struct sched_event *event,
                 uint64_t thread);
void disks_end(struct disks *disks, struct trace_writer *writer, const struct sched_event *event);
