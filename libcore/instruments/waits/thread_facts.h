#pragma once

/* Finds out what threads wait for, a file at a time for all of them, and never with ptrace. */

#include "libcore/instruments/waits/model/wait_kinds.h"
#include "libcore/linux/proc/task_files.h"
#include "libcore/linux/raw_call.h"
#include "libcore/process/call_paths.h"

typedef VEC(struct thread_facts) facts_list;

/* Adds each thread of a process, with only its ids filled in. */
void thread_facts_list(facts_list *threads, pid_t pid);

/*
 * Fills in the rest. A thread whose state is given is not asked for it, or for its name. `thorough`
 * also gets the calls and turns of threads that do not look stuck.
 */
void thread_facts_read(struct task_reader *reader, facts_list *threads, bool thorough);

/* Whether it is in a wait that may last for good, and that a signal could make worse. */
bool thread_may_hang(const struct thread_facts *facts);

/* Reads a process's memory through a struct task_reader. Returns how many bytes it got. */
size_t thread_read_memory(void *reader, pid_t tid, uint64_t address, void *out, size_t size);
/* Reads from `before` bytes ahead of a thread's futex, whose address is rounded down to 8. */
bool thread_read_futex(struct task_reader *reader, const struct thread_facts *facts, size_t before,
                       void *out, size_t size);
/* Reads where one thread is. False if that cannot be had. */
bool thread_read_position(struct task_reader *reader, pid_t pid, pid_t tid,
                          struct task_position *position);
/* Only their states, names, wait channels and positions: nothing that needs their memory. */
void thread_facts_read_basic(struct task_reader *reader, facts_list *threads);
/* Only the positions of threads. */
void thread_facts_read_positions(struct task_reader *reader, facts_list *threads);
/* Puts a thread into the call of a position, or into none if that is NULL. */
void raw_thread_set_position(struct raw_thread *thread, const struct task_position *position);
