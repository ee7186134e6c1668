#pragma once

/*
 * Says what a blocked thread of a Java VM waits for. To the kernel, a lock, a sleep and a wait for
 * work are all the same futex. The thread's java.lang.Thread tells them apart.
 */

#include "libcore/unwind/runtimes/java/threads.h"

enum { WAIT_CONTEXT_DEPTH = 8 };

/* What a thread's stack showed. */
struct wait_context {
    pid_t tid;
    enum jvm_role role;
    const char *functions[WAIT_CONTEXT_DEPTH]; /* the innermost Java methods, and then NULLs */
};

void jvm_explain_wait(struct jvm *jvm, const struct wait_context *context,
                      struct runtime_wait *wait);
/* A thread that wants a monitor parks with a timeout, and so may be found awake in that wait. */
void jvm_explain_running(struct jvm *jvm, pid_t tid, struct runtime_wait *wait);
