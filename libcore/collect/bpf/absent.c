/* Stands in for the BPF tracer in a build without it. */

#include "libcore/collect/tracer.h"

static bool check(UNUSED const struct trace_plan *plan, struct error *error)
{
    return fail(error, ERROR_FAILED, "this build has no BPF; configure it without --without-bpf");
}

const struct tracer_kind bpf_tracer = {.check = check};
