/* Stands in for BPF in a build without it. probe then fails before it opens the source. */

#include "libcore/instruments/probe/probing.h"
#include "libcore/instruments/probe/public.h"
#include "libcore/linux/bpf/object.h"

bool probing_is_allowed(struct error *error)
{
    return fail(error, ERROR_FAILED, BPF_ABSENT_TEXT);
}

void probing_prepare(UNUSED void *context)
{
}

const struct source_kind probe_source = {.name = "bpf"};
