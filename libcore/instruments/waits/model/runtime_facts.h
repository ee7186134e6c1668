#pragma once

/* What a language runtime tells of a thread, or of tasks such as goroutines. */

#include <sys/types.h>

#include "libcore/base/macros.h"

/* It has no padding and its texts are interned, so that stacks can be interned as bytes. */
struct program_frame {
    const char *function, *module;
    const char *file; /* NULL if unknown */
    uint64_t line;    /* 0 if unknown */
};

/* Frames in the program's own language, innermost first. Equal stacks have the same `frames`. */
struct program_stack {
    const struct program_frame *frames;
    size_t depth;
};

/* What came of asking the runtime about a wait. */
enum runtime_answer {
    ANSWER_NONE,     /* there is none to ask */
    ANSWER_LEFT_OUT, /* there was no time */
    ANSWER_UNREAD,   /* it could not be read, or its version is unknown */
    ANSWER_UNKNOWN,  /* the wait is not one of its own */
    ANSWER_IDLE,
    ANSWER_LOCK,
    ANSWER_JOIN,
};

struct runtime_facts {
    enum runtime_answer answer;
    const char *thread_name; /* or NULL */
    struct program_stack stack;
    const char *lock_type; /* such as "threading.Lock" */
    uint64_t lock_address; /* 0 if unknown */
    pid_t owner;           /* of the lock, or the thread that is joined: in its own PID namespace */
    bool is_owner_inferred, has_owner_ended, has_timeout, may_last;
};

/* Whether the runtime has said who could end the wait, so that the kernel need not be asked. */
static inline bool runtime_names_holder(const struct runtime_facts *runtime)
{
    return runtime->answer == ANSWER_LOCK || runtime->answer == ANSWER_JOIN;
}

enum { NAMED_TASK_IDS = 4 };

/* Tasks that wait for the same lock with the same stack. */
struct task_facts {
    const char *noun;             /* such as "goroutine" */
    size_t count;                 /* 0 for a thread */
    uint64_t ids[NAMED_TASK_IDS]; /* of the first */
};
