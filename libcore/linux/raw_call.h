#pragma once

/* A call as a tracer saw it, before its arguments are decoded. */

#include "libcore/base/buffer.h"
#include "libcore/linux/registers.h"
#include "libcore/linux/syscall.h"
#include "libcore/record/process.h"

/* What a call passed as a path. */
struct given_name {
    const char *text; /* NULL if it gave none, or that could not be read */
    bool unread, cut;
};

/*
 * The path that a name leads to from `base`: the operand's descriptor or directory, without a text
 * if that is unknown. The result borrows from all three.
 */
struct call_path call_path_join(struct buffer *out, struct call_path base, struct given_name name,
                                int64_t result);

/* What it points to is borrowed. */
struct raw_call {
    pid_t pid, tid; /* 0 if unknown */
    const char *process_name;
    struct syscall_id id;
    uint64_t arguments[SYSCALL_ARGUMENTS];
    bool lacks_arguments;
    bool blocked;       /* it is still under way */
    bool lacks_result;  /* it is over, but we were not told how it went */
    bool waited;        /* the thread gave up the CPU */
    int64_t result;     /* for a disk, the bytes */
    int64_t time_ns;    /* by clock_now_ns(): its start, or when we noticed if that was not seen */
    int64_t elapsed_ns; /* -1 if its start was not seen */
    int64_t wait_ns;    /* the part of that off the CPU; only for totals */
    int64_t position;   /* of its file afterwards, for a call that advances; or -1 */
    struct call_path paths[SYSCALL_OPERANDS];
    const void *detail;
    size_t detail_size;
    const struct registers *registers; /* NULL unless its stack was copied */
    struct memory_copy stack;
    struct memory_copies heap_copies; /* taken with that */
    bool is_thread_there;             /* it is still stopped or blocked in this call */
};

/* The most of a stack that is copied for a call. */
enum { MAX_CALL_STACK_SIZE = 64 << 10 };

/* A traced thread, and the call that it is in. */
struct raw_thread {
    pid_t pid, tid;
    char name[TASK_NAME_SIZE], process_name[TASK_NAME_SIZE];
    uint64_t calls; /* that have returned since we came */
    bool in_call;
    struct syscall_id id;
    uint64_t arguments[SYSCALL_ARGUMENTS];
    int64_t entered_ns; /* by clock_now_ns(); 0 if that was before we came */
};
