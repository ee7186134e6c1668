/* Stands in for BPF in a build without it. */

#include "libcore/instruments/probe/probing.h"
#include "libcore/linux/bpf/object.h"

bool probing_is_allowed(struct error *error)
{
    return fail(error, ERROR_FAILED, BPF_ABSENT_TEXT);
}

struct probing *probing_open(UNUSED struct attach_plan *attach, struct error *error)
{
    probing_is_allowed(error);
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

bool probing_read(UNUSED struct probing *probing, UNUSED struct hit_sink sink)
{
    return true;
}

void probing_read_unfinished(UNUSED struct probing *probing, UNUSED struct hit_sink sink)
{
}

void probing_read_aggregates(UNUSED struct probing *probing,
                             UNUSED const struct attach_plan *attach, UNUSED struct hit_sink sink)
{
}

void probing_take_gaps(UNUSED struct probing *probing, UNUSED const struct attach_plan *attach,
                       UNUSED bool is_last, UNUSED gap_list *gaps)
{
}

struct probing_status probing_status(UNUSED const struct probing *probing)
{
    return (struct probing_status){0};
}
