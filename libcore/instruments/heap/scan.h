#pragma once

/* Pauses a process to copy its memory, and finds its blocks in the copy, on a worker's thread. */

#include "libcore/base/job.h"
#include "libcore/instruments/heap/alloc_log_reader.h"
#include "libcore/instruments/heap/model/graph.h"
#include "libcore/instruments/heap/pause/pause.h"

struct scan_options {
    bool finds_leaks, traces;
    uint64_t address;         /* to trace */
    uint64_t main_end;        /* as in ALLOC_LOG_EXITING, or 0 */
    bool keeps_unused_stacks; /* as roots: they may be those of its parent's threads */
};

/* A pointer on the way from a block back to what keeps it alive. */
struct trace_step {
    uint32_t depth; /* 0 if it points to the block itself; a deeper one points to the step before */
    struct reference reference;
    const char *location; /* in words, if it is in no block */
    uint64_t skipped;     /* steps that are left out before it */
    bool is_leaked;       /* the block that it is in */
};

struct heap_trace {
    uint32_t block; /* that the address is in, or NO_BLOCK */
    size_t reference_count;
    VEC(struct trace_step) steps;
};

struct heap_scan {
    struct error error; /* if it has a kind, nothing else is of use */
    struct process_label process;
    int64_t time_ns;
    unsigned glibc_version;          /* the minor one; 0 if its arenas were not read */
    struct memory_snapshot snapshot; /* its pause is that of all the tries */
    struct heap heap;
    const struct stack_list *stacks; /* NULL unless it runs under mallocdebug */
    bool is_corrupt;                 /* malloc's heap under the log; a warning says where */
    bool is_second_copy;             /* its findings are those that an earlier copy had too */
    bool are_leaks_unsure;           /* some registers are unknown; a warning says why */
    struct heap_coverage coverage;
    VEC(const char *) warnings;
    struct heap_graph graph; /* only with `finds_leaks` */
    struct heap_trace trace;

    struct alloc_log_reader *reader;
    bool has_raised_oom_score; /* this process is the first to be killed while the scan lives */
};

void heap_scan_free(void *scan);
#define ADD_WARNING(scan, ...)                                                                     \
    vec_push(&(scan)->warnings, region_map_text(&(scan)->snapshot.map, __VA_ARGS__))

/* Carries a tool's note into each of its scans, and their failure back, also through a view. */
struct scan_context {
    char note[256];       /* for each report, unless it is empty */
    struct error failure; /* of the latest scan, unless that found the process gone */
};

/* The context may be NULL. */
void scan_context_apply(struct scan_context *context, struct heap_scan *scan);

/* Each job_ask(), with no request, brings one scan. */
struct job *heap_scanner_start(struct loop *loop, const struct process_label *process,
                               struct scan_options options,
                               void (*receive)(void *owner, void *scan), void *owner);

/* The steps of a scan, which have files of their own. */
bool scan_take_snapshot(struct heap_scan *scan, const struct placed_image *libc,
                        struct pause_options options);
/* Appends the data of its epoll descriptors and the values of its timers. */
void kernel_pointers_read(pid_t tid, kernel_pointer_list *pointers);
void scan_add_notes(struct heap_scan *scan);
void scan_trace(struct heap_scan *scan, uint64_t address);
