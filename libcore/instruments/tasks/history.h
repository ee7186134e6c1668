#pragma once

/*
 * Past snapshots, to step through. They are kept as they came, as changes, in compressed segments
 * that each begin with a keyframe; so a step costs one segment, however long the history is.
 */

#include "libcore/instruments/tasks/model/machine.h"

struct history_segment {
    uint64_t first_refresh;
    uint64_t last_uptime_ns;
    struct buffer keyframe;  /* packed: the machine before its first refresh */
    struct buffer snapshots; /* as records; packed unless it is the last segment */
};

/* Set the limits, where 0 is none, and zero the rest. Refreshes are numbered from 0. */
struct history {
    size_t max_bytes;
    uint64_t max_age_ns;
    VEC(struct history_segment) segments;
    uint64_t refreshes;
};

void history_free(struct history *history);

/* Keeps a snapshot, and applies it to `present`, which has had all the earlier ones. */
bool history_advance(struct history *history, struct machine *present, const void *snapshot,
                     size_t size);

uint64_t history_oldest(const struct history *history);
size_t history_size(const struct history *history);
/* Makes `machine` what it was after one of the refreshes that are kept. */
void history_recall(const struct history *history, uint64_t refresh, struct machine *machine);

bool snapshot_is_refresh(const void *snapshot, size_t size);
