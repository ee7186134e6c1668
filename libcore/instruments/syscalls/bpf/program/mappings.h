#pragma once

/*
 * Where processes have code, for --stacks: a short-lived one is gone before /proc could be asked.
 */

#include "libcore/instruments/syscalls/bpf/program/records.h"

enum { VM_EXEC = 4 };

struct mapping {
    struct file *file;
    __u64 start, end, page_offset;
};

static long copy_mapping(struct task_struct *task __attribute__((unused)),
                         struct vm_area_struct *area, struct mapping *mapping)
{
    if (BPF_CORE_READ(area, vm_flags) & VM_EXEC)
        *mapping = (struct mapping){BPF_CORE_READ(area, vm_file), BPF_CORE_READ(area, vm_start),
                                    BPF_CORE_READ(area, vm_end), BPF_CORE_READ(area, vm_pgoff)};
    return 0;
}

/* One that is missed, because another thread has the mmap lock, is later found in /proc. */
static __noinline void send_mapping(struct task_struct *task, __u32 pid, __u64 address,
                                    bool is_vdso)
{
    struct mapping mapping = {0};
    struct draft *draft = draft_for(ON_EXIT);
    bpf_find_vma(task, address, copy_mapping, &mapping, 0);
    if (!draft || !mapping.end)
        return;
    struct file *file = mapping.file;
    struct wire_entry *entry = &draft->entry;
    *entry = (struct wire_entry){.header = {.kind = WIRE_MAPPING, .pid = pid}, .number = is_vdso};
    entry->arguments[WIRE_START] = mapping.start;
    entry->arguments[WIRE_END] = mapping.end;
    if (file) {
        const struct inode *inode = BPF_CORE_READ(file, f_path.dentry, d_inode);
        entry->arguments[WIRE_PAGE_OFFSET] = mapping.page_offset;
        entry->arguments[WIRE_INODE] = BPF_CORE_READ(inode, i_ino);
        entry->arguments[WIRE_DEVICE] = BPF_CORE_READ(inode, i_sb, s_dev);
        add_base(draft, &entry->paths[0], task, &file->f_path);
    }
    /* It may hold a language runtime, whose calls have no frames until the loader has seen it. */
    send_draft_with(draft, file ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/* After the call's own record, whose stack is in the code that was there before. */
static __always_inline void send_new_code(struct task_struct *task, struct wire_task *state,
                                          const struct pt_regs *registers, __s64 result)
{
    if (state->has_executed) {
        send_news(WIRE_REPLACED, state->pid, 0);
        send_mapping(task, state->pid, task->mm->start_code, false);
        send_mapping(task, state->pid, arch_program_counter(registers), false);
        send_mapping(task, state->pid, (__u64)BPF_CORE_READ(task, mm, context.vdso), true);
    } else if (state->number == settings.mmap_numbers[state->compat & 1]) {
        send_mapping(task, state->pid, state->compat ? (__u32)result : (__u64)result, false);
    }
    state->has_executed = false;
}
