#pragma once

/* Holds all the threads of a process still. It belongs in a helper process, as ptrace.h says. */

#include "libcore/base/buffer.h"
#include "libcore/base/map.h"
#include "libcore/collect/ptrace.h"
#include "libcore/data/still.h"

enum grip { GRIP_NONE, GRIP_AWAITED, GRIP_HELD, GRIP_GONE };

struct held_thread {
    pid_t tid;
    enum grip grip;
    struct stop stop;
    bool is_busy; /* it may be in the middle of something in the delicate code */
    uint64_t sp;
};

/* Set the first three members and zero the rest. */
struct hold {
    pid_t pid;
    const pid_list *spared;     /* threads that are not to be touched */
    const range_list *delicate; /* code that a thread is given some moments to get out of */
    VEC(struct held_thread) threads;
    struct map index;
};

/* A thread that does not stop within a second stays GRIP_AWAITED, and runs no code of its own. */
bool hold_all(struct hold *hold, struct error *error);
/* Appends the registers that can be had, as words. */
void hold_read_registers(const struct hold *hold, struct held_thread *thread, struct buffer *out);
void hold_release(struct hold *hold);
