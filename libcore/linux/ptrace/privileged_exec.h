#pragma once

/*
 * The kernel withholds the privileges of a setuid or setgid program, or of one with capabilities,
 * from a process whose tracer lacks CAP_SYS_PTRACE.
 */

#include "libcore/base/buffer.h"
#include "libcore/linux/ptrace/stop.h"

/*
 * Whether that would happen in this exec, which a thread is about to make. It is also true if the
 * program's file system does not answer in time. `path` gets the program's name.
 */
bool exec_would_lose_privilege(struct stopper *stopper, pid_t tid, const struct call *call,
                               struct buffer *path);

/*
 * For a thread that was entering an exec just as we attached to it, and is now stopped before the
 * new program's first instruction. If that has lost its privileges, the thread is set to execute it
 * once more, and has to be detached.
 */
void exec_repeat_for_privilege(struct stopper *stopper, pid_t tid);
