#pragma once

/* Puts the BPF programs into the kernel, which drops all of them when we exit or die. */

#include "libcore/instruments/syscalls/bpf/wire.h"
#include "libcore/instruments/syscalls/tracer.h"
#include "libcore/linux/bpf/object.h"

/* The programs are running when this returns. */
bool bpf_programs_open(struct skeleton *programs, const struct trace_plan *plan,
                       struct event_sink notices, struct error *error);
/* Adds to a process's role. Failure leaves its reason in errno. */
bool bpf_programs_mark(const struct skeleton *programs, pid_t pid, struct wire_role role,
                       bool launched);
