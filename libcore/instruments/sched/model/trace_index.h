#pragma once

/*
 * A trace index holds a whole trace as slices in the order of their starts. A slice is a state
 * interval, such as running, or an activity, such as a call. Trace records are only stored as they
 * come, so as not to disturb a live trace, and are paired at the end. Times count from the trace's
 * beginning. Threads, labels and stacks count from 1.
 */

#include <assert.h>

#include "libcore/base/buffer.h"
#include "libcore/base/clock.h"
#include "libcore/profile/named_stacks.h"

enum { MAX_TRACE_INDEX_RECORDS = 32000000, MAX_TRACE_INDEX_MIB = 2048 };

/* The first few are state intervals of a thread's life, and have the numbers of its states. */
enum slice_kind {
    SLICE_UNKNOWN = STATE_UNKNOWN,
    SLICE_RUNNING = STATE_RUNNING,
    SLICE_RUNNABLE = STATE_RUNNABLE,
    SLICE_BLOCKED = STATE_BLOCKED,
    SLICE_VOID = STATE_GONE, /* a placeholder that was not needed */
    SLICE_LOST = STATE_LOST,
    SLICE_CALL = THREAD_STATES,
    SLICE_FAULT,
    SLICE_SIGNPOST,
    SLICE_LOCK,
    SLICE_DISK,
    SLICE_INTERRUPT,
    SLICE_WAKE, /* of a thread that is not traced, or that has not blocked */
    SLICE_GAP,
    SLICE_KINDS,
};

/* How a thread came to be runnable, or to be blocked no more. */
enum release { RELEASE_UNSEEN, RELEASE_THREAD, RELEASE_INTERRUPT, RELEASE_PREEMPTION };

/*
 * kind       detail          other           label           value
 * running    ending          the next        the one before  -
 * runnable   release         waker or next   interrupt       -
 * blocked    ending          waker           interrupt       its call's number, from 1
 * call       -               -               name            result
 * fault      fault_kind      -               region          address
 * signpost   signpost_kind   ending thread   end's position  code
 * lock       lock_kind       releaser        futex's number  address or number
 * disk       disk_work       errno           device          bytes
 * interrupt  is a softirq    -               name            time of those inside it
 * wake       -               the woken       -               -
 */
struct slice {
    int64_t start_ns, end_ns;
    uint64_t value;
    uint32_t thread, other, label, stack;
    uint32_t record; /* where the one that has its arguments is stored, plus 1 */
    uint16_t cpu;
    uint8_t kind : 4;
    bool lacks_start : 1, lacks_end : 1; /* it goes on beyond the trace, or into a gap */
    bool is_woken : 1;                   /* for one that is blocked: the wake-up was seen */
    uint8_t detail;
};

typedef VEC(uint32_t) index_list;

/* A thread's or a CPU's slices, by their indexes. */
struct lane {
    index_list state_intervals; /* a thread's have no time between them */
    VEC(struct lane_sums) sums;
    index_list activities[SLICE_KINDS];
};

struct trace_index_thread {
    const char *name; /* empty if it is unknown, as the ids are 0 */
    pid_t pid, tid;
    bool is_traced, is_new, has_exited;
    uint32_t parent, leader; /* the second gives its process a name */
    uint64_t space;
    struct lane *lane; /* NULL unless it is traced */
};

struct label {
    const char *name;
    const char *arguments;        /* of a call, with commas between; or NULL */
    bool is_futex, is_futex_wait; /* the old call with its operations; the newer one */
};

struct stored_block {
    int64_t time_ns;
    size_t end;
};

/* It must not move once it has been initialised. */
struct trace_index {
    const char *source, *targets;
    struct buffer bytes, notices; /* a line for each notice */
    VEC(struct stored_block) blocks;
    uint64_t trace_record_count, lost, dropped;
    struct named_stacks stacks;
    index_list sample_stacks;
    struct map code_names;
    const char *problem; /* why it is not all there, or NULL */

    /* What trace_index_build() makes. The first thread and the first label stand for none. */
    int64_t started_ns; /* since 1970; 0 if tracing never began */
    int64_t length_ns;
    unsigned topics;
    VEC(struct slice) slices;
    VEC(struct trace_index_thread) threads;
    VEC(struct label) labels;
    VEC(struct lane) cpus;
    index_list gaps;
    struct slice trigger; /* a call or a delay; of kind SLICE_UNKNOWN if there was none */
};

void trace_index_init(struct trace_index *trace);
void trace_index_free(struct trace_index *trace);
void trace_index_take(struct trace_index *trace, const struct event *event);
/* Once, after the last event. */
void trace_index_build(struct trace_index *trace);

/* NULL if it has none. */
const char *trace_index_code_name(const struct trace_index *trace, uint64_t code);
/* Reads the trace record at a position such as a slice's `record`, without its time. False for 0.
 */
bool trace_index_record(const struct trace_index *trace, uint32_t position,
                        struct trace_record *record);

static inline const struct trace_index_thread *trace_index_thread(const struct trace_index *trace,
                                                                  uint32_t number)
{
    return &trace->threads.items[number];
}

/* NULL for none. */
static inline const char *trace_index_label(const struct trace_index *trace, uint32_t number)
{
    assert(number < trace->labels.count);
    return trace->labels.items[number].name;
}

/* The call that a thread is blocked in, or NULL. */
static inline const struct slice *trace_index_call_of(const struct trace_index *trace,
                                                      const struct slice *state)
{
    return state->kind == SLICE_BLOCKED && state->value ? &trace->slices.items[state->value - 1]
                                                        : NULL;
}

/* Whether it is a wait for a futex that a signal has cut short, whose sender released nothing. */
bool trace_index_is_interrupted_wait(const struct trace_index *trace, const struct slice *call);

static inline int64_t slice_length_ns(const struct slice *slice)
{
    return slice->end_ns - slice->start_ns;
}

static inline struct time_span slice_span(const struct slice *slice)
{
    return (struct time_span){slice->start_ns, slice->end_ns};
}

/* The one that it ends in. */
static inline uint32_t slice_last_thread(const struct slice *slice)
{
    return slice->kind == SLICE_SIGNPOST && slice->other ? slice->other : slice->thread;
}

static inline bool slice_kind_is_known_state(uint64_t kind)
{
    return kind == SLICE_RUNNING || kind == SLICE_RUNNABLE || kind == SLICE_BLOCKED;
}

static inline bool slice_is_state(const struct slice *slice)
{
    return slice_kind_is_known_state(slice->kind) || slice->kind == SLICE_UNKNOWN ||
           slice->kind == SLICE_LOST;
}

static inline bool slice_is_activity(const struct slice *slice)
{
    return slice->kind == SLICE_CALL || slice->kind == SLICE_FAULT ||
           slice->kind == SLICE_SIGNPOST || slice->kind == SLICE_LOCK ||
           slice->kind == SLICE_DISK || slice->kind == SLICE_INTERRUPT;
}

/* How much of it lies in a span. */
static inline int64_t slice_share_ns(const struct slice *slice, struct time_span span)
{
    return MAX(MIN(slice->end_ns, span.to_ns) - MAX(slice->start_ns, span.from_ns), 0);
}

/* One that has no length counts where it starts. */
static inline bool slice_touches(const struct slice *slice, struct time_span span)
{
    return slice->kind != SLICE_VOID && slice->start_ns < span.to_ns &&
           (slice->end_ns > span.from_ns || slice->start_ns >= span.from_ns);
}
