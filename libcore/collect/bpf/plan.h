#pragma once

/* Tells the BPF program, from the syscall table, where each call has its files. */

#include "libcore/collect/bpf/wire.h"
#include "libcore/data/syscall.h"

struct wire_plan bpf_plan_for(struct syscall_id id);
