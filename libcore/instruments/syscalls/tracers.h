#pragma once

/* The tracers that are used where BPF is not available. */

#include "libcore/instruments/syscalls/tracer.h"

extern const struct tracer_kind tracefs_tracer, ptrace_tracer;
