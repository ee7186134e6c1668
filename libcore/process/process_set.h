#pragma once

/*
 * The processes that a tracer or a sampler follows, with what each has mapped. The owner reports
 * each fork, exec and mmap in the order of its other events, so a stack is unwound against the code
 * of its own moment, even if the process has moved on or gone. /proc is read only for a process
 * that was there first, and after events were lost. It belongs to a worker's thread.
 */

#include "libcore/base/time_budget.h"
#include "libcore/linux/proc/reader.h"
#include "libcore/process/address_space.h"
#include "libcore/process/jit_map.h"
#include "libcore/record/trace_writer.h"

/* It stays at one address for as long as it is in the set. */
struct followed_process {
    struct process_id id; /* its start time may be 0 for unknown */
    struct address_space space;
    uint64_t space_number; /* each fork and exec gives a new one */
    pid_t parent_pid;      /* if it was seen to be forked, and has not exec'd since */
    uint64_t parent_space_number;
    struct jit_search jit;
    struct runtime_set *runtimes;  /* the loader's, for as long as this program runs; or NULL */
    bool has_new_code;             /* until the loader clears it */
    struct time_budget *rereading; /* the set's, unless the owner gives it another */
    int64_t read_ns;               /* when its maps were read, or 0 */
    bool is_stale;                 /* the report of a mapping may have been lost */
    bool is_unreadable;            /* its mmap lock is stuck, so its maps are not to be read */

    /* For the owner to tell when it can be removed, and when to look for a JIT map. */
    bool has_lost_thread, has_new_stacks;
    int64_t gone_ns; /* when it was found to have no thread left, or 0 */
};

/* Set the first five members and zero the rest. */
struct process_set {
    struct event_sink sink; /* gets notices and JIT maps */
    struct reader *reader;
    /* Opens the file of an executable region. Without it, no code ranges are kept. */
    struct code_loader {
        struct code_range (*load)(void *context, pid_t pid, pid_t tid, const struct region *region);
        void (*free_runtimes)(struct runtime_set *runtimes);
        void *context;
    } loader;
    struct trace_writer *labels; /* numbers the mappings' paths; without it, none are kept */
    struct time_budget rereading;

    struct map by_pid;
    uint64_t space_count;
    bool has_blocked; /* a read of maps has */
};

/* It leaves an empty set, which can be used again. */
void process_set_clear(struct process_set *set);

/* NULL if it is not in the set. */
static inline struct followed_process *process_set_find(const struct process_set *set, pid_t pid)
{
    return map_get(&set->by_pid, (uint64_t)pid);
}
/* The parent whose program a fork still runs, if that runs it too; or else NULL. */
struct followed_process *process_set_find_origin(const struct process_set *set,
                                                 const struct followed_process *process);
/* One that is new has nothing mapped. */
struct followed_process *process_set_find_or_add(struct process_set *set, pid_t pid);
void process_set_remove(struct process_set *set, pid_t pid);

/* What has happened. Each adds the process if need be. The parent need not be in the set. */
void process_set_note_fork(struct process_set *set, pid_t pid, pid_t parent_pid);
void process_set_note_exec(struct process_set *set, pid_t pid);
/* `tid` is any live thread. */
void process_set_note_mmap(struct process_set *set, pid_t pid, pid_t tid,
                           const struct region *region);

/* Takes in all that /proc says is mapped now. */
struct read_result process_set_read_maps(struct process_set *set, struct followed_process *process);
/* The same if its time budget allows. Returns whether it did. */
bool process_set_reread_maps(struct process_set *set, struct followed_process *process);

/* Sends EVENT_JIT_MAP, once, if the process has code without a file and a map that names it. */
void process_set_find_jit_map(struct process_set *set, struct followed_process *process);
