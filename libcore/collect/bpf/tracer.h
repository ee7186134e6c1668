#pragma once

/* Loads calls.bpf.c and reads what it produces. The kernel drops all of it when we exit or die. */

#include "libcore/collect/target.h"
#include "libcore/data/event.h"

struct bpf_tracer;

/* `count_only` keeps totals of every call; otherwise each file call is recorded. */
struct bpf_tracer *bpf_tracer_open(const struct target_list *targets, bool count_only,
                                   struct error *error);
/* Stops recording. What was recorded can still be read. */
void bpf_tracer_detach(struct bpf_tracer *tracer);
void bpf_tracer_close(struct bpf_tracer *tracer);

/* Sends calls and losses. Returns false if it stopped early, to let other work have a turn. */
bool bpf_tracer_drain(struct bpf_tracer *tracer, struct event_sink sink);
/* Sends losses and a census. */
void bpf_tracer_census(struct bpf_tracer *tracer, struct event_sink sink);
