#pragma once

/*
 * The state of trace_index_build(), which pairs trace records into slices in one pass.
 *
 * A record that begins something appends a slice, so slices are in the order of their starts. The
 * thread or CPU keeps its number, which is its index plus 1, until a record ends it. A slice whose
 * end is lost in a gap or lies after the trace is cut there, and gets `lacks_end`.
 *
 * Some things are learnt late, but inserting a slice would change the numbers. So a thread starts
 * with a SLICE_UNKNOWN, which its first record gives a kind, and a SLICE_VOID as a placeholder for
 * a call that it may be in already. A slice that turns out to be wrong becomes SLICE_VOID.
 */

#include "libcore/instruments/sched/model/trace_index.h"

struct thread_now {
    uint32_t state, call, fault, lock;
    uint32_t released_lock; /* the futex that it was woken from in this call */
    bool has_returned;      /* from some call */
    uint32_t earlier_call;  /* the placeholder for a call that began before its first record */
    uint32_t stacks[STACK_SITES]; /* each for the next slice of its kind */
    /* A wake-up that came before the thread had left its CPU. */
    bool has_early_wake;
    uint32_t early_waker, early_label;
};

enum { MAX_NESTED_INTERRUPTS = 4 };

struct cpu_now {
    uint32_t interrupts[MAX_NESTED_INTERRUPTS];
    unsigned depth;
};

struct begun_interval {
    uint32_t number;
    uint64_t space;
};

struct futex {
    uint32_t same;     /* union-find: the index of a futex that is the same memory, or its own */
    uint32_t unlocker; /* the last thread to call FUTEX_UNLOCK_PI, and when */
    int64_t unlocked_ns;
    bool is_plain; /* some wait for it did not look like a wait for a mutex */
};

struct builder {
    struct trace_index *trace;
    int64_t now_ns;
    uint32_t position; /* of the trace record in the stored bytes, plus 1 */
    bool has_begun;
    uint32_t gap;
    int64_t resumed_ns; /* when the latest gap ended */
    size_t next_sample;
    VEC(struct thread_now) threads;
    VEC(struct cpu_now) cpus;
    index_list live_threads;
    VEC(struct begun_interval) begun_intervals;
    VEC(struct futex) futexes;
    struct map futex_index; /* by address space and address */
    struct map departures;  /* by address space, the latest time at which a thread left it */
    struct map thread_numbers, label_numbers, leaders;
    struct map disks, intervals; /* that are open */
    struct map outer_intervals;  /* by signpost, the open one that it hides */
};

static inline struct slice *builder_slice(const struct builder *builder, uint32_t number)
{
    return number ? &builder->trace->slices.items[number - 1] : NULL;
}

/* It starts now, and is open. Pointers to earlier ones are stale afterwards. */
uint32_t builder_open(struct builder *builder, struct slice slice);
/* Ends it now, if there is one, and sets the number to 0. */
struct slice *builder_close(const struct builder *builder, uint32_t *number);
/* The same for one whose end was not seen. */
void builder_cut(const struct builder *builder, uint32_t *number);
uint32_t builder_thread(const struct builder *builder, uint64_t number);
uint32_t builder_label(const struct builder *builder, uint64_t number);

/* state_intervals.c */

/* Starts a traced thread's life, or takes it up again after a gap. */
void state_intervals_begin(struct builder *builder, uint32_t thread);
/* Starts its SLICE_LOST. A thread that was lost already has ended in the previous gap. */
void state_intervals_lose(struct builder *builder, uint32_t thread);
/* Notes that the record's thread is running, and returns it; 0 unless it is traced and alive. */
uint32_t builder_running_thread(struct builder *builder, const struct trace_record *record);
void state_intervals_take_state(struct builder *builder, const struct trace_record *record);
void state_intervals_take_switch(struct builder *builder, const struct trace_record *record);
void state_intervals_take_wake(struct builder *builder, const struct trace_record *record);

/* activities.c */

uint32_t activities_open(struct builder *builder, const struct trace_record *record,
                         uint32_t thread, struct slice activity);
void activities_take_enter(struct builder *builder, const struct trace_record *record);
void activities_take_in_call(struct builder *builder, const struct trace_record *record);
void activities_take_exit(struct builder *builder, const struct trace_record *record);
void activities_take_fault(struct builder *builder, const struct trace_record *record);
void activities_take_page_in(struct builder *builder, const struct trace_record *record);
void activities_take_interrupt(struct builder *builder, const struct trace_record *record);
void activities_take_interrupt_end(struct builder *builder, const struct trace_record *record);
void activities_take_disk(struct builder *builder, const struct trace_record *record);
void activities_take_disk_end(struct builder *builder, const struct trace_record *record);
void activities_take_stack(struct builder *builder, const struct trace_record *record);
/* Ends what a thread has open; or what is open apart from threads. */
void activities_cut_thread(struct builder *builder, uint32_t thread);
void activities_cut_rest(struct builder *builder);

/* locks.c */

void locks_take(struct builder *builder, const struct trace_record *record);
void locks_take_end(struct builder *builder, const struct trace_record *record);
/* A thread has begun a call; or has ended it. */
void locks_enter(struct builder *builder, uint32_t thread, const struct trace_record *entry);
void locks_return(struct builder *builder, uint32_t thread, const struct slice *call);
/* A thread has just blocked, perhaps on a lock; or has been woken, perhaps from one. */
void locks_block(struct builder *builder, uint32_t thread);
void locks_release(struct builder *builder, uint32_t thread, uint32_t waker);
/* At the end, when it is known what each futex is. */
void locks_settle(struct builder *builder);

/* signposts.c */

void signposts_take(struct builder *builder, const struct trace_record *record);
/* A thread ends, or takes another address space. */
void signposts_leave(struct builder *builder, uint32_t thread);
void signposts_cut(struct builder *builder);
