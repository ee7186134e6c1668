#include "libcore/instruments/sched/model/critical_path.h"

#include <assert.h>

#include "libcore/base/vec_index.h"
#include "libcore/instruments/sched/model/lane.h"

#define LONGEST_COMPLETION_NS MILLISECOND_NS

enum { MAX_DEPTH = 4096, MAX_SHOWN_DEPTH = 24, REQUESTS_LOOKED_AT = 64 };

/* A thread that is charged for the time back to `from_ns`, when the one below it began to wait. */
struct path_frame {
    uint32_t thread, node;
    int64_t from_ns;
};

/* `frames` is the stack of who waits for whom at `now_ns`, which goes backwards. */
struct walk {
    const struct trace_index *trace;
    struct critical_path *path;
    struct map step_index, chain_index;
    VEC(struct path_frame) frames;
    int64_t now_ns;
};

static struct tally new_step(const struct walk *walk, uint32_t thread, uint32_t parent)
{
    return (struct tally){.trace = walk->trace,
                          .parent = parent,
                          .thread = thread,
                          .whole_ns =
                              (uint64_t)(walk->path->span.to_ns - walk->path->span.from_ns)};
}

static bool follow(struct walk *walk, uint32_t thread, int64_t from_ns)
{
    tally_list *chain = &walk->path->chain;
    const size_t depth = MIN(walk->frames.count, (size_t)MAX_SHOWN_DEPTH);
    const uint32_t parent = depth ? walk->frames.items[depth - 1].node : 0;
    if (!trace_index_thread(walk->trace, thread)->lane || walk->frames.count == MAX_DEPTH)
        return false;
    const struct tally *node = vec_find_or_add(chain, &walk->chain_index, hash_mix(parent, thread),
                                               new_step(walk, thread, parent));
    vec_push(&walk->frames, (struct path_frame){.thread = thread,
                                                .node = (uint32_t)(node - chain->items) + 1,
                                                .from_ns = from_ns});
    return true;
}

static uint64_t cause_key(const struct walk *walk, const struct slice *cause)
{
    const struct slice *call = cause ? trace_index_call_of(walk->trace, cause) : NULL;
    const uint64_t kind = cause ? cause->kind : SLICE_UNKNOWN;
    if (kind == SLICE_DISK)
        return hash_mix(hash_mix(kind, cause->label), cause->detail);
    if (kind != SLICE_BLOCKED)
        return kind;
    return hash_mix(hash_mix(hash_mix(kind, call ? call->label : 0), cause->label), cause->other);
}

static void add_time(struct tally *step, const struct slice *cause, int64_t length_ns)
{
    if (!step->count++ || (uint64_t)length_ns > step->amount) {
        step->amount = (uint64_t)length_ns;
        step->longest = cause;
    }
    step->total_ns += (uint64_t)length_ns;
}

static void charge(struct walk *walk, const struct path_frame *frame, const struct slice *cause,
                   int64_t from_ns)
{
    assert(from_ns >= frame->from_ns && from_ns < walk->now_ns); /* so the walk ends */
    const uint64_t key = hash_mix(hash_mix(UINT64_MAX, frame->thread), cause_key(walk, cause));
    add_time(vec_find_or_add(&walk->path->steps, &walk->step_index, key,
                             new_step(walk, frame->thread, 0)),
             cause, walk->now_ns - from_ns);
    add_time(vec_find_or_add(&walk->path->chain, &walk->chain_index, hash_mix(key, frame->node),
                             new_step(walk, frame->thread, frame->node)),
             cause, walk->now_ns - from_ns);
    walk->now_ns = from_ns;
}

/* Of the thread's own requests, the last to be completed while it was blocked. A light sleep that
 * went on long after that was for something else. */
static const struct slice *find_request(const struct trace_index *trace,
                                        const struct slice *blocked)
{
    const index_list *list =
        &trace_index_thread(trace, blocked->thread)->lane->activities[SLICE_DISK];
    const size_t count = lane_count_before(trace, list, blocked->start_ns + 1);
    const struct slice *last = NULL;
    for (size_t i = count; i && count - i < REQUESTS_LOOKED_AT; i--) {
        const struct slice *request = lane_item(trace, list, i - 1);
        if (request->end_ns > (last ? last->end_ns : blocked->start_ns) &&
            request->end_ns <= blocked->end_ns && !request->lacks_end)
            last = request;
    }
    const bool is_unrelated = last && blocked->detail != ENDING_UNINTERRUPTIBLE &&
                              blocked->end_ns - last->end_ns > LONGEST_COMPLETION_NS;
    return is_unrelated ? NULL : last;
}

static void explain_block(struct walk *walk, const struct path_frame *frame,
                          const struct slice *blocked, int64_t from_ns)
{
    const bool may_wait_for_disk = blocked->detail == ENDING_UNINTERRUPTIBLE || !blocked->other;
    const struct slice *request = may_wait_for_disk ? find_request(walk->trace, blocked) : NULL;
    if (request && walk->now_ns <= request->end_ns) {
        charge(walk, frame, request, from_ns);
        return;
    }
    from_ns = request ? MAX(from_ns, request->end_ns) : from_ns;
    if (blocked->other == frame->thread ||
        trace_index_is_interrupted_wait(walk->trace, trace_index_call_of(walk->trace, blocked)) ||
        !follow(walk, blocked->other, from_ns))
        charge(walk, frame, blocked, from_ns);
}

static struct time_span lifetime_of(const struct trace_index *trace, uint32_t thread)
{
    const index_list *list = &trace_index_thread(trace, thread)->lane->state_intervals;
    return list->count ? (struct time_span){lane_item(trace, list, 0)->start_ns,
                                            lane_item(trace, list, list->count - 1)->end_ns}
                       : (struct time_span){0};
}

static void take_step(struct walk *walk, struct path_frame frame)
{
    const struct trace_index_thread *thread = trace_index_thread(walk->trace, frame.thread);
    const struct slice *state = lane_state_interval_at(walk->trace, thread->lane, walk->now_ns - 1);
    if (state && state->kind == SLICE_BLOCKED)
        explain_block(walk, &frame, state, MAX(state->start_ns, frame.from_ns));
    else if (state)
        charge(walk, &frame, state, MAX(state->start_ns, frame.from_ns));
    else if (walk->now_ns > lifetime_of(walk->trace, frame.thread).from_ns ||
             !follow(walk, thread->parent, frame.from_ns))
        charge(walk, &frame, NULL, frame.from_ns);
}

void critical_path_find(struct critical_path *path, const struct trace_index *trace,
                        uint32_t thread, struct time_span span)
{
    *path = (struct critical_path){.thread = thread};
    if (!trace_index_thread(trace, thread)->lane)
        return;
    const struct time_span life = lifetime_of(trace, thread);
    const bool has_parent =
        trace_index_thread(trace, trace_index_thread(trace, thread)->parent)->lane;
    path->span.from_ns = has_parent ? span.from_ns : MAX(span.from_ns, life.from_ns);
    path->span.to_ns = MAX(MIN(span.to_ns, life.to_ns), path->span.from_ns);
    struct walk walk = {.trace = trace, .path = path, .now_ns = path->span.to_ns};
    for (follow(&walk, thread, path->span.from_ns); walk.frames.count;) {
        const struct path_frame frame = walk.frames.items[walk.frames.count - 1];
        if (walk.now_ns > frame.from_ns)
            take_step(&walk, frame);
        else
            walk.frames.count--;
    }
    for (size_t i = path->chain.count; i-- > 1;)
        path->chain.items[path->chain.items[i].parent - 1].total_ns +=
            path->chain.items[i].total_ns;
    map_free(&walk.step_index);
    map_free(&walk.chain_index);
    vec_free(&walk.frames);
}

void critical_path_free(struct critical_path *path)
{
    vec_free(&path->steps);
    vec_free(&path->chain);
}
