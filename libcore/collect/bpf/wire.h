#pragma once

/* What the BPF programs and their loader agree on. It is compiled for both. */

#include <linux/types.h>

#include "libcore/base/histogram_bucket.h"

enum {
    WIRE_NUMBERS = 512,
    WIRE_ARGUMENTS = 6,
    WIRE_NAME_SIZE = 16,
    WIRE_PATH_MAX = 4096,
    WIRE_COMPONENT_MAX = 256,
    WIRE_OPERANDS = 2,
    WIRE_NO_ARGUMENT = 0xff,
};

/* One file that a call works on: the positions of its descriptor and its path, if it has them. */
struct wire_operand {
    __u8 fd, path;
    __u8 verbatim; /* the path is not looked up, so it has no starting directory */
};

/* What to record of one system call. */
struct wire_plan {
    __u8 wanted;
    __u8 map_flags; /* the position of mmap's flags: anonymous mappings are not wanted */
    struct wire_operand operands[WIRE_OPERANDS];
};

struct wire_settings {
    __u32 count_only; /* keep totals in the kernel, and send no record */
    __u32 pid_namespace;
    __u32 shards; /* how many copies of each total there are, to spare the CPUs contention */
    __u32 execve_number;
    struct wire_plan plans[2][WIRE_NUMBERS]; /* native, then 32-bit */
};

struct wire_counters {
    __u64 lost_calls;
};

/* A task has this if it is traced. The loader makes it for a main thread, through a pidfd. */
struct wire_task {
    __u64 entered_ns; /* 0 outside a call that is being timed */
    __u64 left_cpu_ns, wait_ns;
    __u64 voluntary_switches;
    __u64 calls;
    __u64 unread_paths[WIRE_OPERANDS]; /* addresses to try again when the call returns */
    __u32 pid, tid;                    /* in the loader's namespace; 0 until they are looked up */
    __u32 number;
    __u8 compat;
    __u8 seen;        /* it has entered a call since we came */
    __u8 awaits_exec; /* a launched command that is still running our code */
    __u8 in_call;     /* we saw it enter the call that it is in, wanted or not */
    __u8 entry_lost;
};

enum wire_path_flag {
    WIRE_PATH_HAS_NAME = 1 << 0,
    WIRE_PATH_HAS_BASE = 1 << 1,
    WIRE_PATH_CUT = 1 << 2,
    WIRE_PATH_DELETED = 1 << 3,
    /* Its base is in no directory: it holds the file's name, then that of its file system. */
    WIRE_PATH_UNATTACHED = 1 << 4,
    WIRE_PATH_UNREAD = 1 << 5, /* the name was in a page that the program had not touched yet */
};

/*
 * An operand's text is its name, which is the path as the program gave it, and then its base: the
 * components of the descriptor's or directory's path, innermost first. Each ends in a NUL.
 */
struct wire_path {
    __u64 inode;
    __u16 name_size, base_size;
    __u32 flags;
};

enum wire_kind { WIRE_ENTRY, WIRE_EXIT, WIRE_PROGRAM };

#define WIRE_UNTIMED (~0ULL) /* the elapsed time of a call whose entry we did not see */

/* Followed by the text of its operands. */
struct wire_entry {
    __u32 kind, tid, pid, number;
    __u64 compat;
    __u64 arguments[WIRE_ARGUMENTS];
    char process_name[WIRE_NAME_SIZE];
    struct wire_path paths[WIRE_OPERANDS];
};

/*
 * Sent only if the entry was. Followed by the names that the entry marked as unread. WIRE_PROGRAM
 * has the same form, and brings only the unread name of an exec, before its memory is no more.
 */
struct wire_exit {
    __u32 kind, tid;
    __s64 result;
    __u64 entered_ns, elapsed_ns;
    __u64 lost_calls; /* so far, which places a gap in the stream */
    __u32 waited;
    __u16 name_sizes[WIRE_OPERANDS];
};

struct wire_totals_key {
    __u32 number;
    __u16 compat, shard;
};

struct wire_totals {
    __u64 count, errors, cpu_ns, wait_ns, max_ns;
    __u64 buckets[HISTOGRAM_BUCKETS];
};

/* What the task iterator writes for each traced thread. */
struct wire_thread {
    __u32 pid, tid, number;
    __u8 compat, in_call;
    __s64 elapsed_ns;
    __u64 calls;
    char name[WIRE_NAME_SIZE];
};
