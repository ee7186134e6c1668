#pragma once

/* The records, settings and maps that the BPF programs share with their loader. */

#include <linux/types.h>

#include "libcore/base/histogram_bucket.h"
#include "libcore/record/kernel_shared.h"

enum {
    WIRE_NUMBERS = 512,
    WIRE_ARGUMENTS = 6,
    WIRE_NAME_SIZE = 16,
    WIRE_PATH_MAX = 4096,
    WIRE_COMPONENT_MAX = 256,
    WIRE_DETAIL_MAX = 112,
    WIRE_OPERANDS = 2,
    WIRE_HELD_TEXT = 320,
    WIRE_NO_ARGUMENT = 0xff,
    WIRE_PATTERNS = 32,
    WIRE_REGISTERS = 33,
    WIRE_PIECE_SIZE = 4096, /* no page is smaller, so a piece can be read whole or not at all */
    WIRE_STACK_PIECES = 16,
};

enum wire_table { WIRE_NATIVE, WIRE_COMPAT, WIRE_RING, WIRE_DISK };

/* As struct operand. */
struct wire_operand {
    __u8 fd, path, verbatim;
};

/* What to record of one call. */
struct wire_plan {
    __u8 wanted;
    __u8 map_flags; /* the position of mmap's flags: anonymous mappings are not wanted */
    __u8 advances;
    __u8 explains_disks; /* even if it is not wanted, its first argument is the file of its I/O */
    __u8 detail_address, detail_size_argument, detail_size;
    struct wire_operand operands[WIRE_OPERANDS];
};

/* A name matches if it has these bytes under the mask: at its start, or if partial anywhere. */
struct wire_pattern {
    __u64 bytes[2], mask[2];
    __u32 partial, excludes;
};

enum wire_scope { WIRE_FOLLOWED, WIRE_CGROUP, WIRE_EVERYTHING };

struct wire_settings {
    __u32 count_only; /* keep totals in the kernel, and send no record */
    __u32 stacks;
    __u32 scope;
    __u32 pid_namespace;
    __u32 shards; /* how many copies of each total there are, to spare the CPUs contention */
    __u32 page_size, direct_flag; /* O_DIRECT differs between CPUs too */
    __u32 execve_number, mmap_numbers[2];
    __u32 pattern_count, excludes_names;
    struct wire_pattern patterns[WIRE_PATTERNS];
    struct wire_plan plans[WIRE_DISK][WIRE_NUMBERS];
};

enum wire_usage {
    WIRE_VOLUNTARY,
    WIRE_PREEMPTIONS,
    WIRE_MINOR_FAULTS,
    WIRE_MAJOR_FAULTS,
    WIRE_USER_TICKS,
    WIRE_SYSTEM_TICKS,
    WIRE_CPU_NS,
    WIRE_CLOCK_NS,
    WIRE_USAGES,
};

struct wire_counters {
    __u64 lost_calls;
    __u64 has_multishot_results; /* io_uring results that name no request, so are not shown */
    __u64 exited_usage[WIRE_USAGES];
};

enum wire_path_flag {
    WIRE_PATH_HAS_BASE = 1 << 0,
    WIRE_PATH_CUT = 1 << 1,
    WIRE_PATH_DELETED = 1 << 2,
    /* Its base is in no directory: it holds the file's name, then that of its file system. */
    WIRE_PATH_UNATTACHED = 1 << 3,
    WIRE_PATH_UNREAD = 1 << 4, /* the name was in a page that the program had not touched yet */
    WIRE_PATH_SOCKET = 1 << 5, /* its base is a struct socket_ends */
    /* Its base starts at the root of a file system, and `inode` holds the device of that. */
    WIRE_PATH_UNMOUNTED = 1 << 6,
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

enum wire_kind {
    WIRE_ENTRY,
    WIRE_MAPPING, /* like an entry, with enum wire_mapping for arguments; number 1 is the vDSO */
    WIRE_CALL,
    WIRE_EXIT,
    WIRE_PROGRAM, /* like an exit: only the unread name of an exec, before its memory is no more */
    WIRE_STATE,
    WIRE_STACK,
    WIRE_COPIES, /* a struct copy_piece, whose tag and key are the header */
    WIRE_FORKED, /* these three have only a header */
    WIRE_REPLACED,
    WIRE_GONE,
};

/* An argument of a disk's entry, after those that its signature has. */
enum { WIRE_DISK_BYTES = DISK_FILE_OFFSET + 1 };

enum wire_mapping { WIRE_START, WIRE_END, WIRE_PAGE_OFFSET, WIRE_INODE, WIRE_DEVICE };

/* The records of one call share a key: its thread's id, or the address of a request. */
struct wire_header {
    __u32 kind, pid;
    __u64 key;
};

#define WIRE_UNTIMED (~0ULL)       /* the elapsed time of a call whose entry we did not see */
#define WIRE_NO_RESULT (~0ULL / 2) /* of one whose end we will not see */

/* Followed by its detail and the text of its operands. */
struct wire_entry {
    struct wire_header header;
    __u32 tid, number, table, detail_size;
    __u64 arguments[WIRE_ARGUMENTS];
    char process_name[WIRE_NAME_SIZE];
    struct wire_path paths[WIRE_OPERANDS];
};

/* Sent only if the entry was. Followed by the names that the entry marked as unread. */
struct wire_exit {
    struct wire_header header;
    __s64 result, position;
    __u64 entered_ns, elapsed_ns;
    __u64 lost_calls; /* so far, which places a gap in the stream */
    __u32 waited;
    __u16 name_sizes[WIRE_OPERANDS];
};

/* The registers at an entry, in the order of perf events. Pieces of its stack come next. */
struct wire_state {
    struct wire_header header;
    __u64 compat;
    __u64 registers[WIRE_REGISTERS];
};

struct wire_stack {
    struct wire_header header;
    __u64 address;
    char bytes[WIRE_PIECE_SIZE];
};

/* Most calls are sent in one piece when they return, which halves the work on the ring. */
struct wire_call {
    struct wire_exit exit; /* of the kind WIRE_CALL */
    struct wire_entry entry;
    char text[WIRE_HELD_TEXT];
};

/* What a process's threads have in common. */
struct wire_role {
    __u8 followed; /* and so are its children */
    __u8 muted;    /* it is left out, but its children are not */
    __u8 ours;     /* it and its children are left out */
};

/* A task has this once we have dealt with it. The loader makes it for a main thread, by a pidfd. */
struct wire_task {
    __u64 entered_ns; /* 0 outside a call that is being timed */
    __u64 left_cpu_ns, wait_ns;
    __u64 cpu_clock_lag_ns; /* by how much its CPU time was behind the clock when its turn began */
    __u64 voluntary_switches;
    __u64 calls;
    __u64 unread_paths[WIRE_OPERANDS]; /* addresses to try again when the call returns */
    __u64 file;                        /* the one that its call is working on, or 0 */
    __u64 judged_name[2];              /* the process's name when `name_excluded` was set */
    __u64 usage[WIRE_USAGES];          /* when tracing began */
    __u32 pid, tid;                    /* in the loader's namespace */
    __u32 number;
    __s32 advancing_fd; /* or -1 */
    struct wire_role role;
    __u8 introduced; /* its ids and usage have been filled in */
    __u8 name_excluded, outside_cgroup, exited;
    __u8 compat;
    __u8 seen;        /* it has entered a call since tracing began */
    __u8 awaits_exec; /* a launched command that is still running our code */
    __u8 in_call;     /* we saw it enter the call that it is in, wanted or not */
    __u8 entry_lost, has_executed;
    __u32 held_size; /* of the entry that waits in `held` for its exit, or 0 */
    struct wire_call held;
};

struct wire_totals_key {
    __u32 number;
    __u16 compat, shard;
};

struct wire_totals {
    __u64 count, cpu_ns, wait_ns, max_ns;
    __u64 failures[ERRNO_SLOTS];
    __u64 buckets[HISTOGRAM_BUCKETS];
};

/* What the task iterator writes for each traced thread. */
struct wire_thread {
    __u32 pid, tid, number;
    __u8 compat, in_call;
    __u8 is_sent; /* its entry is in the ring, or has been */
    __u8 is_held; /* a struct wire_call follows, and then `entered_ns` as it was after that */
    __u64 entered_ns, calls;
    __u64 arguments[WIRE_ARGUMENTS];
    __u64 usage[WIRE_USAGES];
    char name[WIRE_NAME_SIZE], process_name[WIRE_NAME_SIZE];
};
