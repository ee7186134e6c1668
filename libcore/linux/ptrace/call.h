#pragma once

/* A system call as a thread has made it, and what it works on. */

#include "libcore/linux/ptrace/open_file.h"
#include "libcore/linux/registers.h"
#include "libcore/linux/syscall.h"

struct call {
    struct syscall_id id;
    uint64_t arguments[SYSCALL_ARGUMENTS];
};

/* All that is needed to reason about a call, so that doing so asks nothing of the kernel. */
struct call_context {
    struct call call; /* for a 32-bit socketcall(), the call that it stands for */
    struct open_file file;
    struct memory memory;
    uint64_t sp; /* the caller sets it, if steps are to be planned */
};

/* `memory` is the thread's. This may wait for the thread's mmap lock. */
struct call_context call_read_context(pid_t tid, const struct call *call, struct memory memory);

/* Takes in what a call that has returned says of its file; see open_file_remember(). */
void call_note_result(pid_t tid, const struct call *call, int64_t result);

static inline bool call_is(const struct call *call, const char *name)
{
    return syscall_is(syscall_find(call->id), name);
}

/* `names` has a blank before and after each. */
bool call_is_among(const struct call *call, const char *names);

static inline unsigned call_word_size(const struct call *call)
{
    return call->id.table == TABLE_COMPAT ? sizeof(uint32_t) : sizeof(uint64_t);
}

/* Reads one of an array of the ABI's longs or pointers. */
bool call_read_word(const struct call_context *context, uint64_t array, size_t index,
                    uint64_t *word);
/* For what a call of our making reads, or would have written. */
bool call_write_memory(pid_t tid, uint64_t address, void *bytes, size_t size);
