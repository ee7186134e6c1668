#pragma once

/*
 * Attaches probes in the kernel and in user code with BPF, and reads their hits. A helper process
 * holds the probes (see bpf/probe_attacher.h), and lets go when we close or die.
 */

#include "libcore/base/error.h"
#include "libcore/instruments/probe/model/probe.h"
#include "libcore/linux/copy_plan/wire.h"
#include "libcore/linux/perf/record.h"

/* One site, with all that it takes to attach it. */
struct attach_point {
    enum provider provider;
    bool is_enabled, is_return, is_own, needs_loaded_file;
    uint32_t file;
    uint64_t file_offset, semaphore, number;
    char function[128]; /* cut if it is a user's */
    struct site_plan plan;
    int failure; /* why the kernel would not have it, as an errno */
};

struct attach_plan {
    VEC(struct attach_point) points; /* by site */
    VEC(int) files;
    pid_list targets, family; /* `family` adds their descendants; both empty for all */
    pid_t launched;
    struct hit_shape shape;
    struct probe_options options; /* without its `set`, which the source may outlive */
    bool with_frames;             /* user functions' hits have the registers that pairing needs */
};

static inline bool attach_plan_has_user_probes(const struct attach_plan *attach)
{
    return vec_any(point, &attach->points, provider_is_users(point->provider));
}

/* Whether uprobes are attached to each target, and not to every process. */
static inline bool attach_plan_is_of_targets_only(const struct attach_plan *attach)
{
    return attach->targets.count && !attach->options.attaches_everywhere &&
           attach_plan_has_user_probes(attach);
}

/* Whether a target needs perf events of its own, which it loses in a privileged exec. */
static inline bool attach_plan_needs_own_perf_events(const struct attach_plan *attach)
{
    return attach->targets.count &&
           (attach->options.with_stacks ||
            vec_any(point, &attach->points, point->provider == PROVIDER_PROFILE));
}

struct hit_sink {
    /* The stack is NULL, or a sample with one. */
    void (*take)(void *context, const struct hit *hit, const struct perf_record *stack);
    void *context;
};

struct probing;

bool probing_is_allowed(struct error *error);
/* Reads the kernel's BTF early, to save time later. It can serve as a callback. */
void probing_prepare(void *context);
/*
 * It borrows the plan. No hit counts until probing_switch(). A kprobe that is refused only gets its
 * `failure` set.
 */
struct probing *probing_open(struct attach_plan *attach, struct hit_sink sink, struct error *error);
/* Waits a moment for the probes to go. */
void probing_close(struct probing *probing);
void probing_switch(struct probing *probing, bool is_on);
/* From now on, the stacks of the process and its forks come with `heap_copies`. */
void probing_add_copy_plan(struct probing *probing, pid_t pid, const struct copy_plan *plan);

/* Reads hits from the ring. Returns whether it has emptied it. */
bool probing_read(struct probing *probing);
/* At the end: the entries whose texts were to be read at returns that have not come. */
void probing_read_unfinished(struct probing *probing);
/* What the kernel has counted or summed up since the last time. */
void probing_read_aggregates(struct probing *probing);

struct probing_status {
    uint64_t lost;
    bool has_forked;  /* a target has started a process */
    bool is_detached; /* the helper has been killed */
};

enum probing_gap_kind {
    GAP_IN_PERF_EVENTS, /* an exec has changed its privileges; the timer runs again */
    GAP_IN_USER_CODE,   /* the thread that it was attached by has gone; it is attached again */
    GAP_IN_NEW_FILES,   /* the same, where only what it loads from now on is not attached */
};

/* The kernel has dropped some of a process's probes. */
struct probing_gap {
    pid_t pid;
    enum probing_gap_kind kind;
    int failure; /* why they could not be attached again, as an errno */
};

typedef VEC(struct probing_gap) gap_list;

/* Adds the gaps since the last call. With `is_last`, one may come twice. */
void probing_take_gaps(struct probing *probing, bool is_last, gap_list *gaps);

struct probing_status probing_status(const struct probing *probing);
