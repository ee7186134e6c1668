#pragma once

/* The words that a process has left with the kernel, as far as /proc shows them. */

#include "libcore/instruments/heap/model/heap.h"

/* Appends the data of its epoll descriptors and the values of its timers. */
void kernel_pointers_read(pid_t tid, kernel_pointer_list *pointers);
