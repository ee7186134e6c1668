#pragma once

/* Totals by call, for the sources that cannot have the kernel keep them. */

#include "libcore/base/map.h"
#include "libcore/linux/raw_call.h"
#include "libcore/record/syscall_totals.h"

struct tally {
    struct syscall_name name;
    struct call_totals totals;
};

/* A zeroed one is empty. */
struct call_tally {
    struct map by_id; /* to struct tally */
};

void call_tally_free(struct call_tally *tally);
/* A call's totals, to add to. */
struct call_totals *call_tally_of(struct call_tally *tally, struct syscall_id id);
void call_tally_add(struct call_tally *tally, const struct raw_call *call);

/* Adds the figures of `more`. */
void call_totals_merge(struct call_totals *sum, const struct call_totals *more);

/* By how much a counter has grown; 0 if it has gone back. */
static inline uint64_t growth(uint64_t before, uint64_t now)
{
    return now - MIN(before, now);
}
