/* Stands in for BPF in a build without it. */

#include "libcore/instruments/syscalls/tracer.h"
#include "libcore/linux/bpf/object.h"

static bool check(UNUSED const struct trace_plan *plan, struct error *error)
{
    return fail(error, ERROR_FAILED, BPF_ABSENT_TEXT);
}

const struct tracer_kind bpf_tracer = {.check = check};
