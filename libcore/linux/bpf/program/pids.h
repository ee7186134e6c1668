#pragma once

/* Translates the kernel's struct pid into the id that a PID namespace has for it. */

#include "libcore/linux/bpf/program/kernel.h"

enum { MAX_NAMESPACE_LEVELS = 33 };

/* `namespace` is an inode number. The result is 0 if the task is not visible there. */
static __noinline __u32 pid_in_namespace(const struct pid *pid, __u32 namespace)
{
    const __u32 deepest = BPF_CORE_READ(pid, level);
    const void *first = (const void *)pid + bpf_core_field_offset(struct pid, numbers);
    for (__u64 level = 0; level < MAX_NAMESPACE_LEVELS && level <= deepest; level++) {
        const struct upid *number = first + level * bpf_core_type_size(struct upid);
        if (BPF_CORE_READ(number, ns, ns.inum) == namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}
