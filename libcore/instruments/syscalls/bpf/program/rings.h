#pragma once

/* io_uring's operations, from their submission to their completion. */

#include "libcore/instruments/syscalls/bpf/program/records.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct io_cqe {
    __u64 user_data;
    __s32 res;
};

struct io_rsrc_node {
    unsigned long file_ptr;
};

struct io_rsrc_data {
    unsigned int nr;
    struct io_rsrc_node **nodes;
};

struct io_file_table {
    struct io_rsrc_data data;
};

struct io_ring_ctx {
    unsigned int flags, cached_sq_head, sq_entries;
    __u32 *sq_array;
    struct io_uring_sqe *sq_sqes;
    struct io_file_table file_table;
};

/* NOLINTBEGIN(bugprone-reserved-identifier): libbpf's way to name another layout of a type */
struct io_file_table___flat {
    struct io_fixed_file *files;
};

struct io_ring_ctx___flat {
    struct io_file_table___flat file_table;
    unsigned int nr_user_files;
};
/* NOLINTEND(bugprone-reserved-identifier) */

struct io_kiocb {
    __u8 opcode;
    struct io_cqe cqe;
    struct io_ring_ctx *ctx;
};

#pragma clang attribute pop

/* The start of struct io_uring_sqe, whose layout is fixed, with one name for each member. */
struct submission {
    __u8 opcode, flags;
    __u16 priority;
    __s32 fd;
    __u64 offset, address;
    __u32 length, operation_flags;
    __u64 user_data;
    __u32 unused, other_fd;
};

/* The tracepoint does not pass the submission, but it is the one that was just taken. */
static __always_inline bool read_submission(const struct io_kiocb *request, struct submission *out)
{
    enum { SUBMISSION_SIZE = 64, DOUBLE_SIZED = 1 << 10 };
    const struct io_ring_ctx *ring = BPF_CORE_READ(request, ctx);
    const __u32 *order = BPF_CORE_READ(ring, sq_array);
    __u32 index = (BPF_CORE_READ(ring, cached_sq_head) - 1) & (BPF_CORE_READ(ring, sq_entries) - 1);
    if (order)
        bpf_probe_read_kernel(&index, sizeof index, order + index);
    const __u64 size =
        BPF_CORE_READ(ring, flags) & DOUBLE_SIZED ? 2 * SUBMISSION_SIZE : SUBMISSION_SIZE;
    return !bpf_probe_read_kernel(out, sizeof *out,
                                  (const void *)BPF_CORE_READ(ring, sq_sqes) + index * size) &&
           out->opcode == BPF_CORE_READ(request, opcode) &&
           out->user_data == BPF_CORE_READ(request, cqe.user_data);
}

/* The pointer to a registered file has flags in its lowest bits. */
static __always_inline struct file *registered_file(const struct io_ring_ctx *ring, __u32 index)
{
    const struct io_ring_ctx___flat *flat = (const void *)ring;
    __u64 word = 0;
    if (bpf_core_field_exists(flat->nr_user_files)) {
        if (index < BPF_CORE_READ(flat, nr_user_files))
            bpf_probe_read_kernel(&word, sizeof word,
                                  (const __u64 *)BPF_CORE_READ(flat, file_table.files) + index);
    } else if (bpf_core_field_exists(ring->file_table.data.nodes) &&
               index < BPF_CORE_READ(ring, file_table.data.nr)) {
        const struct io_rsrc_node *node = NULL;
        bpf_probe_read_kernel(&node, sizeof(void *),
                              BPF_CORE_READ(ring, file_table.data.nodes) + index);
        word = BPF_CORE_READ(node, file_ptr);
    }
    return as_pointer(word & ~7ULL);
}

static __always_inline void take_submission(const struct io_kiocb *request)
{
    enum { FIXED_FILE = 1 << 0, SKIPS_COMPLETION = 1 << 6, CLOSE = 19 };
    struct task_struct *task = bpf_get_current_task_btf();
    struct wire_task *state = traced_state(task);
    const __u32 number = BPF_CORE_READ(request, opcode);
    const volatile struct wire_plan *plan = plan_of(WIRE_RING, number);
    struct draft *draft = state && plan->wanted ? draft_for(ON_SUBMIT) : NULL;
    struct submission submission;
    if (!draft)
        return;
    if (!read_submission(request, &submission)) {
        count_lost();
        return;
    }
    /* A close names a registered file by its index plus 1, in a member of its own. */
    const bool closes_fixed = number == CLOSE && submission.other_fd;
    const bool is_fixed = submission.flags & FIXED_FILE || closes_fixed;
    const __u32 index = closes_fixed ? submission.other_fd - 1 : (__u32)submission.fd;
    struct wire_entry *entry = &draft->entry;
    begin_entry(entry, task, state, (__u64)request);
    entry->number = number;
    entry->table = WIRE_RING;
    entry->arguments[0] = is_fixed ? -1 : submission.fd;
    entry->arguments[1] = submission.address;
    entry->arguments[2] = submission.length;
    entry->arguments[3] = submission.offset;
    entry->arguments[4] = submission.operation_flags;
    entry->arguments[5] = submission.other_fd;
    state->file = (__u64)add_operands(
        draft, task, plan, is_fixed ? registered_file(BPF_CORE_READ(request, ctx), index) : NULL);
    if (!send_beginning(draft))
        return;
    if (settings.stacks)
        send_stack(task, (__u64)request);
    if (submission.flags & SKIPS_COMPLETION)
        send_ending((__u64)request, WIRE_NO_RESULT);
}

/* The loader picks the tracepoint, which has been renamed. */
SEC("tp_btf/io_uring_submit_req")
int on_submit(const __u64 *context)
{
    take_submission(as_scalar(context[0]));
    return 0;
}

/*
 * Arguments: the ring, and the request, which is NULL for all but the last result of a multishot.
 */
SEC("tp_btf/io_uring_complete")
int on_complete(const __u64 *context)
{
    const struct io_kiocb *request = as_scalar(context[1]);
    if (request)
        send_ending((__u64)request, BPF_CORE_READ(request, cqe.res));
    else if (traced_state(bpf_get_current_task_btf()))
        counters.has_multishot_results = true;
    return 0;
}
