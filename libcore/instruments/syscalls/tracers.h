#pragma once

/* The tracers that stand in where BPF cannot be had. */

#include "libcore/instruments/syscalls/tracer.h"

extern const struct tracer_kind tracefs_tracer, ptrace_tracer;
