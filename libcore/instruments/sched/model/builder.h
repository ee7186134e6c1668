#pragma once

/* What the parts of trace_index_build() share. Open slices are known by their indexes plus 1. */

#include "libcore/instruments/sched/model/trace_index.h"

struct thread_now {
    uint32_t state, call, fault, lock;
    uint32_t released_lock;       /* the futex that it was woken from in this call */
    bool has_returned;            /* from some call */
    uint32_t earlier_call;        /* the place for a call that began before its first event */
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

struct unlocking {
    uint32_t thread;
    int64_t time_ns;
};

struct futex {
    uint32_t same;             /* the index of one that it has turned out to be, or its own */
    struct unlocking unlocked; /* the latest through the kernel */
    bool is_plain;             /* it has been waited for as no mutex is */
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
/* Puts it into a gap. */
void state_intervals_lose(struct builder *builder, uint32_t thread);
/* The trace record's thread, which it shows to be running; 0 unless that is traced and alive. */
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
