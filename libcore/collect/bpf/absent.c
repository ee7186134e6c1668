/* Stands in for BPF in a build without it. */

#include "libcore/collect/probing.h"
#include "libcore/collect/saved_registers.h"
#include "libcore/collect/tracer.h"

bool probing_is_allowed(struct error *error)
{
    return fail(error, ERROR_FAILED, "this build has no BPF; configure it without --without-bpf");
}

static bool check(UNUSED const struct trace_plan *plan, struct error *error)
{
    return probing_is_allowed(error);
}

const struct tracer_kind bpf_tracer = {.check = check};

struct probing *probing_open(UNUSED struct arming *arming, struct error *error)
{
    probing_is_allowed(error);
    return NULL;
}

struct saved_registers *saved_registers_open(UNUSED pid_t pid)
{
    return NULL;
}

/* There is never one to pass to these. */

void probing_close(UNUSED struct probing *probing)
{
}

void probing_switch(UNUSED struct probing *probing, UNUSED bool is_on)
{
}

void probing_prepare(UNUSED void *context)
{
}

bool probing_read(UNUSED struct probing *probing, UNUSED struct hit_taker taker)
{
    return true;
}

void probing_read_unfinished(UNUSED struct probing *probing, UNUSED struct hit_taker taker)
{
}

void probing_read_tallies(UNUSED struct probing *probing, UNUSED const struct arming *arming,
                          UNUSED struct hit_taker taker)
{
}

void probing_take_gaps(UNUSED struct probing *probing, UNUSED const struct arming *arming,
                       UNUSED bool is_last, UNUSED gap_list *gaps)
{
}

struct probing_status probing_status(UNUSED const struct probing *probing)
{
    return (struct probing_status){0};
}

void saved_registers_close(UNUSED struct saved_registers *saved)
{
}

void saved_registers_update(UNUSED struct saved_registers *saved)
{
}

bool saved_registers_append(UNUSED const struct saved_registers *saved, UNUSED pid_t tid,
                            UNUSED struct buffer *out)
{
    return false;
}
