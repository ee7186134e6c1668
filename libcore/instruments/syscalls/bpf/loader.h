#pragma once

/* Puts the BPF programs into the kernel, which drops all of them when we exit or die. */

#include "libcore/instruments/syscalls/bpf/wire.h"
#include "libcore/instruments/syscalls/tracer.h"
#include "libcore/linux/bpf/object.h"

struct bpf_link;

struct bpf_programs {
    struct bpf_object *object;
    VEC(struct bpf_link *) hooks;
    struct bpf_link *thread_lister;
    bool lacks_disks; /* they were wanted, and the kernel has no tracepoints for them */
};

/* The programs are running when this returns. Call bpf_programs_close() even if it fails. */
bool bpf_programs_open(struct bpf_programs *programs, const struct trace_plan *plan,
                       struct error *error);
/* What was recorded can still be read. */
void bpf_programs_detach(struct bpf_programs *programs);
void bpf_programs_close(struct bpf_programs *programs);

int bpf_programs_map(const struct bpf_programs *programs, const char *name);
/* Adds to a process's role. Failure leaves its reason in errno. */
bool bpf_programs_mark(const struct bpf_programs *programs, pid_t pid, struct wire_role role,
                       bool launched);
