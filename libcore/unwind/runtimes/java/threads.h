#pragma once

/* Finds HotSpot's own record of a thread, with its whole name and what it is there for. */

#include "libcore/unwind/runtime.h"

struct jvm;

enum jvm_role {
    ROLE_PROGRAM, /* it runs Java code, or is none of the VM's */
    ROLE_GC,
    ROLE_COMPILER,
    ROLE_SERVICE, /* any other of the VM's own */
};

struct jvm_thread {
    uint64_t java_thread; /* the address of its JavaThread; 0 if it cannot run Java code */
    uint64_t vm_thread;   /* else that of its Thread, once that has been found */
    uint64_t named_epoch;
    char name[THREAD_NAME_SIZE]; /* empty if it is unknown */
};

/* All tids here are those of the process's own PID namespace. */
struct jvm_threads {
    struct map by_tid;
    size_t live_count;          /* when the records of ended threads were last dropped */
    uint64_t newest_at_listing; /* a hash of the newest few, when all were last listed */
};

typedef VEC(uint64_t) address_list;

enum { MAX_JAVA_THREADS = 1 << 16 };

/* The addresses of JavaThreads, the newest first. */
void jvm_threads_list(const struct jvm *jvm, size_t limit, address_list *out);
/* 0 if there is no Thread at that address. */
pid_t jvm_thread_tid(const struct jvm *jvm, uint64_t thread);

/* The thread's JavaThread, or 0. */
uint64_t jvm_find_java_thread(struct jvm *jvm, pid_t tid);
/* A JavaThread's java.lang.Thread. */
uint64_t jvm_thread_object(struct jvm *jvm, uint64_t java_thread);
/* The virtual thread that is mounted on it, or 0. */
uint64_t jvm_mounted_thread(struct jvm *jvm, uint64_t java_thread);

/* Gives the stack its thread's name, and says what the thread is. */
enum jvm_role jvm_identify_thread(struct jvm *jvm, const struct thread_snapshot *thread,
                                  struct captured_stack *stack);
