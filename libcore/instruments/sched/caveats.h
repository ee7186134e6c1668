#pragma once

/*
 * Where the kernel's events cannot show the truth, a trace says so in a notice. Each is told once,
 * and only if its cause is present.
 */

#include <sys/types.h>

#include "libcore/base/macros.h"

struct sched_tracer;

enum caveat {
    CAVEAT_SWAP_CACHE,
    CAVEAT_NUMA_HINTS,
    CAVEAT_WRITE_BACK,
    CAVEAT_MUSL,
    CAVEAT_FUTEX_WAITV,
    CAVEATS,
};

/* Zero is one of which nothing has been seen. */
struct caveats {
    bool is_told[CAVEATS];
    bool has_looked;
    uint64_t numa_hints, written_bytes; /* at the last look */
};

void caveats_tell(struct sched_tracer *tracer, enum caveat caveat);
/* Looks for their causes in /proc: as tracing begins, and a few times a second. */
void caveats_look(struct sched_tracer *tracer, const pid_t *targets, size_t count);
