#pragma once

/* Reads the registers that the kernel has saved for a process's threads, by BPF, with no stop. */

#include <sys/types.h>

#include "libcore/base/buffer.h"

struct saved_registers;

/* NULL without the privilege, or if the kernel cannot. */
struct saved_registers *saved_registers_open(pid_t pid);
void saved_registers_close(struct saved_registers *saved);

/* Reads those of all threads. For one that is in user code they are as of its last interrupt. */
void saved_registers_update(struct saved_registers *saved);
/* Appends a thread's, as words in no particular order. False if it was not there. */
bool saved_registers_append(const struct saved_registers *saved, pid_t tid, struct buffer *out);
