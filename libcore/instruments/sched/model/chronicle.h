#pragma once

/*
 * All of a trace: what each thread did and waited for, as incidents in the order of their starts.
 * Moments are only stored as they come, so that a live trace is not disturbed, and are read at the
 * end. Times count from the trace's beginning. Threads, labels and stacks count from 1.
 */

#include "libcore/base/buffer.h"
#include "libcore/base/clock.h"
#include "libcore/profile/named_stacks.h"

enum { MAX_CHRONICLE_MOMENTS = 32000000, MAX_CHRONICLE_MIB = 2048 };

/* The first few are stretches of a thread's life, and have the numbers of its states. */
enum incident_kind {
    INCIDENT_UNKNOWN = STATE_UNKNOWN,
    INCIDENT_RUNNING = STATE_RUNNING,
    INCIDENT_RUNNABLE = STATE_RUNNABLE,
    INCIDENT_BLOCKED = STATE_BLOCKED,
    INCIDENT_VOID = STATE_GONE, /* a place that was kept and not needed */
    INCIDENT_LOST = STATE_LOST,
    INCIDENT_CALL,
    INCIDENT_FAULT,
    INCIDENT_SIGNPOST,
    INCIDENT_LOCK,
    INCIDENT_DISK,
    INCIDENT_INTERRUPT,
    INCIDENT_WAKE, /* of a thread that is not traced, or that has not blocked */
    INCIDENT_GAP,
    INCIDENT_KINDS,
};

enum { FIRST_MARK = INCIDENT_CALL, MARK_KINDS = INCIDENT_INTERRUPT - FIRST_MARK + 1 };

/* How a thread came to be runnable, or to be blocked no more. */
enum release { RELEASE_UNSEEN, RELEASE_THREAD, RELEASE_INTERRUPT, RELEASE_PREEMPTION };

/*
 * kind       detail          other           label           value
 * running    ending          the next        the one before  -
 * runnable   release         waker or next   interrupt       -
 * blocked    ending          waker           interrupt       its call's number, from 1
 * call       -               -               name            result
 * fault      fault_kind      -               region          address
 * signpost   signpost_kind   ending thread   its end's moment code
 * lock       lock_kind       releaser        futex's number  address or number
 * disk       disk_work       errno           device          bytes
 * interrupt  is a softirq    -               name            time of those inside it
 * wake       -               the woken       -               -
 */
struct incident {
    int64_t start_ns, end_ns;
    uint64_t value;
    uint32_t thread, other, label, stack;
    uint32_t moment; /* where the one that has its arguments is stored, plus 1 */
    uint16_t cpu;
    uint8_t kind : 4;
    bool lacks_start : 1, lacks_end : 1; /* it goes on beyond the trace, or into a gap */
    bool is_woken : 1;                   /* for one that is blocked: the wake-up was seen */
    uint8_t detail;
};

typedef VEC(uint32_t) index_list;

/* A thread's or a CPU's incidents, by their indexes. */
struct lane {
    index_list stretches; /* a thread's have no time between them */
    VEC(struct lane_sums) sums;
    index_list marks[MARK_KINDS];
};

struct chronicle_thread {
    const char *name; /* empty if it is unknown, as the ids are 0 */
    pid_t pid, tid;
    bool is_traced, is_newborn, has_exited;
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
struct chronicle {
    const char *source, *targets;
    struct buffer bytes, notices; /* a line for each notice */
    VEC(struct stored_block) blocks;
    uint64_t moment_count, lost, dropped;
    struct named_stacks stacks;
    index_list sample_stacks;
    struct map code_names;
    const char *fault; /* why it is not all there, or NULL */

    /* What chronicle_build() makes. The first thread and the first label stand for none. */
    int64_t started_ns; /* since 1970; 0 if tracing never began */
    int64_t length_ns;
    unsigned topics;
    bool is_whole_system;
    VEC(struct incident) incidents;
    VEC(struct chronicle_thread) threads;
    VEC(struct label) labels;
    VEC(struct lane) cpus;
    index_list gaps;
    struct incident trigger; /* a call or a delay; of kind INCIDENT_UNKNOWN if there was none */
};

void chronicle_init(struct chronicle *chronicle);
void chronicle_free(struct chronicle *chronicle);
void chronicle_take(struct chronicle *chronicle, const struct event *event);
/* Once, after the last event. */
void chronicle_build(struct chronicle *chronicle);

void chronicle_name_code(struct chronicle *chronicle, uint64_t code, const char *name);
/* NULL if it has none. */
const char *chronicle_code_name(const struct chronicle *chronicle, uint64_t code);
/* The moment with an incident's arguments or values, without its time. False if there is none. */
bool chronicle_moment(const struct chronicle *chronicle, const struct incident *incident,
                      struct moment *moment);

static inline const struct chronicle_thread *chronicle_thread(const struct chronicle *chronicle,
                                                              uint32_t number)
{
    return &chronicle->threads.items[number];
}

/* NULL for none. */
static inline const char *chronicle_label(const struct chronicle *chronicle, uint32_t number)
{
    return chronicle->labels.items[number].name;
}

/* The call that a thread is blocked in, or NULL. */
static inline const struct incident *chronicle_call_of(const struct chronicle *chronicle,
                                                       const struct incident *stretch)
{
    return stretch->kind == INCIDENT_BLOCKED && stretch->value
               ? &chronicle->incidents.items[stretch->value - 1]
               : NULL;
}

/* Whether it is a wait for a futex that a signal has cut short, whose sender released nothing. */
bool chronicle_is_interrupted_wait(const struct chronicle *chronicle, const struct incident *call);

static inline int64_t incident_length_ns(const struct incident *incident)
{
    return incident->end_ns - incident->start_ns;
}

static inline struct time_span incident_span(const struct incident *incident)
{
    return (struct time_span){incident->start_ns, incident->end_ns};
}

/* The one that it ends in. */
static inline uint32_t incident_last_thread(const struct incident *incident)
{
    return incident->kind == INCIDENT_SIGNPOST && incident->other ? incident->other
                                                                  : incident->thread;
}

static inline bool incident_is_stretch(const struct incident *incident)
{
    return incident->kind < INCIDENT_CALL && incident->kind != INCIDENT_VOID;
}

static inline bool incident_is_mark(const struct incident *incident)
{
    return incident->kind >= INCIDENT_CALL && incident->kind <= INCIDENT_INTERRUPT;
}

/* How much of it lies in a span. */
static inline int64_t incident_share_ns(const struct incident *incident, struct time_span span)
{
    return MAX(MIN(incident->end_ns, span.to_ns) - MAX(incident->start_ns, span.from_ns), 0);
}

/* One that has no length counts where it starts. */
static inline bool incident_touches(const struct incident *incident, struct time_span span)
{
    return incident->kind != INCIDENT_VOID && incident->start_ns < span.to_ns &&
           (incident->end_ns > span.from_ns || incident->start_ns >= span.from_ns);
}
