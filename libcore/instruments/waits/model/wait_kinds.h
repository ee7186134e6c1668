#pragma once

/* Tells from a thread's state and its place in the kernel what kind of wait it is in. */

#include "libcore/linux/proc/wait.h"

/* `stack` is the kernel's, as function names with blanks between, innermost first; or NULL. */
enum wait_kind wait_classify(const struct thread_facts *facts, const char *stack);

/* For scripts, like "file_lock", and for people, like "file lock". */
const char *wait_kind_key(enum wait_kind kind);
const char *wait_kind_label(enum wait_kind kind);

/* Whether a thread in such a wait wakes now and then without getting anywhere. */
bool wait_retries(enum wait_kind kind);

/* The call that it is in; one without a name if there is none, or it is unknown. */
const struct syscall *wait_call(const struct thread_facts *facts);
struct syscall_id wait_call_id(const struct thread_facts *facts);
/* `calls` are names with blanks between. One that ends in * is a prefix. */
bool wait_is_in_call(const struct thread_facts *facts, const char *calls);
/* Whether its futex is one that no other process can share. */
bool wait_is_private(const struct thread_facts *facts);
/* Whether it waits for a futex to change, at the address in its first argument. */
bool wait_is_futex_wait(const struct thread_facts *facts);
/* Whether its call's arguments limit the wait. A socket's own timeout cannot be seen. */
bool wait_has_timeout(const struct thread_facts *facts);
/* Whether only a signal that has a handler can end its wait, as in pause and sigsuspend. */
bool wait_is_for_handler(const struct thread_facts *facts);
bool wait_is_write(const struct thread_facts *facts);
/* Whether these bytes at its futex are a glibc semaphore. Its process has `threads`. */
enum { SEMAPHORE_SIZE = 12 };
bool wait_is_semaphore(const struct thread_facts *facts, const void *bytes, uint32_t threads);
/* Whether its futex call could be a wait for a glibc mutex, whose address is its first argument. */
bool wait_may_be_mutex(const struct thread_facts *facts);
/* The owner of the mutex that has these MUTEX_SIZE bytes, or 0 if they are not a locked mutex. */
enum { MUTEX_SIZE = 20 };
pid_t wait_mutex_owner(const struct thread_facts *facts, const void *bytes);
/*
 * These two get the bytes around its futex, from so many before the address rounded down to 8.
 * The first gives the id of the glibc thread whose end it waits for, or 0.
 */
enum { JOIN_BYTES_BEFORE = 1024, JOIN_BYTES = JOIN_BYTES_BEFORE + 32, CONDITION_BYTES_BEFORE = 40 };
pid_t wait_joined_thread(const struct thread_facts *facts, const void *bytes);
bool wait_is_condition(const struct thread_facts *facts, const void *bytes);
/* Whether it is in a call that holds its address space's lock for as long as it waits. */
bool wait_holds_mmap_lock(const struct thread_facts *facts, const char *stack);
