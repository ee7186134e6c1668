#pragma once

/* The types for where /proc says that a thread is in the kernel. */

#include "libcore/base/clock.h"
#include "libcore/linux/syscall.h"
#include "libcore/record/process.h"

enum { WAIT_CHANNEL_SIZE = 64 };

/* Where a thread that is off the CPU entered the kernel. */
struct task_position {
    bool running; /* nothing else is known then */
    bool in_call;
    uint32_t number;
    uint64_t arguments[SYSCALL_ARGUMENTS];
    uint64_t sp, pc;
};
