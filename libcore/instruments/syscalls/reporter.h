#pragma once

/* Turns any tracer's raw calls into events: it decodes, filters and completes or counts them. */

#include "libcore/instruments/files/public.h"
#include "libcore/instruments/syscalls/call_stacks.h"
#include "libcore/instruments/syscalls/model/call_tally.h"
#include "libcore/instruments/syscalls/send_queue.h"
#include "libcore/session/call_filter.h"

struct reporter {
    const struct tracer_kind *kind;
    const struct trace_plan *plan;
    const struct call_filter *filter;
    struct send_queue *queue;
    struct call_decoder decoder;
    struct call_tally tally;
    struct peer_resolver ends;
    struct call_stacks *stacks; /* NULL unless they are wanted */
    struct map device_names;
    struct intern_pool notices; /* each is sent once */
    int64_t began_ns, epoch_offset_ns, offset_read_ns;
};

/* All that it is given has to outlive it. Only `stacks` has to be freed, to end its helpers. */
void reporter_init(struct reporter *reporter, const struct tracer_kind *kind,
                   const struct trace_plan *plan, const struct call_filter *filter,
                   struct send_queue *queue);

struct trace_sink reporter_sink(struct reporter *reporter);
void reporter_send_totals(struct reporter *reporter, struct tracer *tracer,
                          const struct thread_call *threads, size_t thread_count,
                          const struct usage_sums *sums);
