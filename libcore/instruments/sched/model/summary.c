#include "libcore/instruments/sched/model/summary.h"

#include "libcore/base/text.h"
#include "libcore/base/vec_index.h"
#include "libcore/instruments/sched/model/lane.h"

struct totals {
    struct summary *summary;
    const struct excerpt *excerpt;
    struct map indexes[TALLY_KINDS];
    struct thread_tally *threads; /* by number */
};

struct excerpt excerpt_of(const struct trace_index *trace, const struct stack_filter *filter)
{
    const struct excerpt excerpt = {.trace = trace,
                                    .span = {0, trace->length_ns},
                                    .picked = alloc_zeroed(trace->threads.count, sizeof(bool))};
    excerpt.picked[0] = !filter->threads.count && !filter->processes.count;
    for (uint32_t i = 1; i < trace->threads.count; i++) {
        const struct trace_index_thread *thread = trace_index_thread(trace, i);
        struct profile_thread named = {.tid = thread->tid,
                                       .pid = thread->pid,
                                       .process_name =
                                           trace_index_thread(trace, thread->leader)->name};
        text_copy(named.name, sizeof named.name, thread->name);
        excerpt.picked[i] = thread->is_traced && stack_filter_shows_thread(filter, &named);
    }
    return excerpt;
}

void excerpt_free(struct excerpt *excerpt)
{
    free(excerpt->picked);
}

uint32_t excerpt_first_thread(const struct excerpt *excerpt)
{
    const struct trace_index *trace = excerpt->trace;
    for (uint32_t i = 1; i < trace->threads.count; i++) {
        const index_list *state_intervals =
            excerpt->picked[i] ? &trace_index_thread(trace, i)->lane->state_intervals : NULL;
        const size_t count =
            state_intervals ? lane_count_before(trace, state_intervals, excerpt->span.to_ns) : 0;
        if (count && slice_touches(lane_item(trace, state_intervals, count - 1), excerpt->span))
            return i;
    }
    return 0;
}

struct tally trace_index_gaps_in(const struct trace_index *trace, struct time_span span)
{
    struct tally gaps = {.trace = trace};
    for (size_t i = lane_count_before(trace, &trace->gaps, span.to_ns);
         i && slice_touches(lane_item(trace, &trace->gaps, i - 1), span); i--) {
        gaps.count++;
        gaps.total_ns += (uint64_t)slice_share_ns(lane_item(trace, &trace->gaps, i - 1), span);
    }
    return gaps;
}

void summary_free(struct summary *summary)
{
    vec_free(&summary->threads);
    for (size_t i = 0; i < TALLY_KINDS; i++)
        vec_free(&summary->tallies[i]);
    *summary = (struct summary){0};
}

static void keep_longer(const struct slice **longest, const struct slice *slice)
{
    if (!*longest || slice_length_ns(slice) > slice_length_ns(*longest))
        *longest = slice;
}

static struct tally *tally_of(struct totals *totals, enum tally_kind kind, uint64_t key)
{
    return vec_find_or_add(&totals->summary->tallies[kind], &totals->indexes[kind], key,
                           (struct tally){.trace = totals->excerpt->trace});
}

static struct tally *add_to(const struct totals *totals, struct tally *tally,
                            const struct slice *slice)
{
    tally->count++;
    tally->total_ns += (uint64_t)slice_share_ns(slice, totals->excerpt->span);
    keep_longer(&tally->longest, slice);
    return tally;
}

static struct tally *count_alike(struct totals *totals, enum tally_kind kind,
                                 const struct slice *slice)
{
    return add_to(totals, tally_of(totals, kind, (uint64_t)slice->label << 8 | slice->detail),
                  slice);
}

static void add_running(struct totals *totals, const struct slice *state)
{
    struct thread_tally *thread = &totals->threads[state->thread];
    if (state->lacks_end || state->end_ns > totals->excerpt->span.to_ns)
        return;
    thread->involuntary_switches += state->detail == ENDING_PREEMPTED;
    thread->voluntary_switches +=
        state->detail != ENDING_PREEMPTED && state->detail != ENDING_EXITED;
}

static void rank_delay(struct totals *totals, const struct slice *delay)
{
    tally_list *worst = &totals->summary->tallies[TALLY_DELAYS];
    const uint64_t length_ns = (uint64_t)slice_length_ns(delay);
    if (worst->count == MAX_WORST_DELAYS && length_ns <= worst->items[worst->count - 1].total_ns)
        return;
    if (worst->count < MAX_WORST_DELAYS)
        vec_push(worst, (struct tally){0});
    size_t index = worst->count - 1;
    for (; index && worst->items[index - 1].total_ns < length_ns; index--)
        worst->items[index] = worst->items[index - 1];
    worst->items[index] = (struct tally){
        .trace = totals->excerpt->trace, .longest = delay, .count = 1, .total_ns = length_ns};
}

/* One that lacks an end may be the worst of all, but its length is no measurement. */
static void add_runnable(struct totals *totals, const struct slice *delay)
{
    struct summary *summary = totals->summary;
    const uint64_t length_ns = (uint64_t)slice_length_ns(delay);
    const uint64_t microseconds = length_ns / MICROSECOND_NS;
    rank_delay(totals, delay);
    keep_longer(&totals->threads[delay->thread].worst_delay, delay);
    if (delay->lacks_start || delay->lacks_end)
        return;
    struct delay_bin *bin =
        &summary->bins[MIN(microseconds ? 64 - __builtin_clzll(microseconds) : 0, DELAY_BINS - 1)];
    bin->preempted += delay->detail == RELEASE_PREEMPTION;
    bin->woken += delay->detail != RELEASE_PREEMPTION;
    keep_longer(&bin->longest, delay);
    add_to(totals, &summary->delays, delay)->amount += length_ns;
    summary->histogram.buckets[histogram_bucket(length_ns)]++;
}

static void add_blocked(struct totals *totals, const struct slice *state)
{
    const struct slice *call = trace_index_call_of(totals->excerpt->trace, state);
    if (call && slice_touches(call, totals->excerpt->span)) {
        struct tally *tally = tally_of(totals, TALLY_CALLS, (uint64_t)call->label << 8);
        tally->amount += (uint64_t)slice_share_ns(state, totals->excerpt->span);
        keep_longer(&tally->longest, call);
    }
}

static void add_call(struct totals *totals, const struct slice *call)
{
    totals->threads[call->thread].calls++;
    count_alike(totals, TALLY_CALLS, call)->failures += syscall_errno((int64_t)call->value) != 0;
}

static void add_fault(struct totals *totals, const struct slice *fault)
{
    totals->threads[fault->thread].faults++;
    count_alike(totals, TALLY_FAULTS, fault);
}

static void add_interrupt(struct totals *totals, const struct slice *interrupt)
{
    const uint64_t share_ns = (uint64_t)slice_share_ns(interrupt, totals->excerpt->span);
    count_alike(totals, TALLY_INTERRUPTS, interrupt)->total_ns -= MIN(interrupt->value, share_ns);
}

static void add_disk(struct totals *totals, const struct slice *request)
{
    struct tally *tally = count_alike(totals, TALLY_DISKS, request);
    tally->amount += request->value;
    tally->failures += request->other != 0;
}

/* A lock of the kernel's is the same for all processes, and whether it is read or written. */
static void add_lock(struct totals *totals, const struct slice *wait)
{
    const tally_list *locks = &totals->summary->tallies[TALLY_LOCKS];
    const uint64_t key =
        !lock_is_futex(wait->detail) ? hash_mix(0, wait->value) : hash_mix(wait->label + 1U, 0);
    const struct tally *lock = add_to(totals, tally_of(totals, TALLY_LOCKS, key), wait);
    const uint32_t parent = (uint32_t)(lock - locks->items) + 1;
    const uint64_t waiter =
        hash_mix(hash_mix(hash_mix(key, wait->thread), wait->other), wait->stack);
    add_to(totals, tally_of(totals, TALLY_LOCKS, waiter), wait)->parent = parent;
}

static void add_signpost(struct totals *totals, const struct slice *signpost)
{
    const bool is_cut = signpost->lacks_start || signpost->lacks_end;
    struct tally *tally =
        add_to(totals,
               tally_of(totals, TALLY_SIGNPOSTS,
                        signpost->value << 1 | (signpost->detail != SIGNPOST_POINT)),
               signpost);
    tally->failures += is_cut;
    tally->amount += is_cut ? 0 : (uint64_t)slice_length_ns(signpost);
}

/* The one that ran longest, if traced threads had the CPU for half of the time. */
static uint32_t find_traced_competitor(const struct trace_index *trace, const struct slice *delay)
{
    const index_list *list = &trace->cpus.items[delay->cpu].state_intervals;
    const struct time_span span = slice_span(delay);
    AUTO_MAP struct map shares = {0};
    uint64_t most_ns = 0;
    int64_t total_ns = 0;
    uint32_t competitor = 0;
    for (size_t i = lane_count_before(trace, list, span.to_ns);
         i && lane_item(trace, list, i - 1)->end_ns > span.from_ns; i--) {
        const struct slice *state = lane_item(trace, list, i - 1);
        uint64_t *share_ns = &map_put(&shares, state->thread)->number;
        total_ns += slice_share_ns(state, span);
        *share_ns += (uint64_t)slice_share_ns(state, span);
        competitor = *share_ns > most_ns ? state->thread : competitor;
        most_ns = MAX(most_ns, *share_ns);
    }
    return 2 * total_ns >= slice_length_ns(delay) ? competitor : 0;
}

/* An untraced thread is only seen when it takes a CPU from a traced one, or gives it one. */
uint32_t delay_competitor(const struct trace_index *trace, const struct slice *delay)
{
    const bool is_preempted = delay->detail == RELEASE_PREEMPTION;
    if (delay->lacks_end && !is_preempted)
        return UINT32_MAX;
    const uint32_t competitor = find_traced_competitor(trace, delay)
                                    ?: is_preempted ? delay->other
                                                    : 0;
    const struct slice *next = lane_state_interval_at(
        trace, trace_index_thread(trace, delay->thread)->lane, delay->end_ns);
    return competitor
               ?: next && next->kind == SLICE_RUNNING && !next->lacks_start ? next->label
                                                                            : UINT32_MAX;
}

static void finish(const struct totals *totals)
{
    struct summary *summary = totals->summary;
    const struct trace_index *trace = totals->excerpt->trace;
    uint64_t most = 0;
    for (uint32_t i = 1; i < trace->threads.count; i++) {
        totals->threads[i].trace = trace;
        totals->threads[i].thread = i;
        if (totals->threads[i].lifetime_ns)
            vec_push(&summary->threads, totals->threads[i]);
    }
    vec_each (delay, &summary->tallies[TALLY_DELAYS])
        delay->thread = delay_competitor(trace, delay->longest);
    for (size_t i = 0; i < DELAY_BINS; i++)
        most = MAX(most, summary->bins[i].woken + summary->bins[i].preempted);
    for (size_t i = 0; i < DELAY_BINS; i++) {
        summary->bins[i].from_ns = i ? MICROSECOND_NS << (i - 1) : 0;
        summary->bins[i].to_ns = MICROSECOND_NS << i;
        summary->bins[i].most = most;
    }
}

void summary_build(struct summary *summary, const struct excerpt *excerpt)
{
    static void (*const adders[SLICE_KINDS])(struct totals *, const struct slice *) = {
        [SLICE_RUNNING] = add_running,   [SLICE_RUNNABLE] = add_runnable,
        [SLICE_BLOCKED] = add_blocked,   [SLICE_CALL] = add_call,
        [SLICE_FAULT] = add_fault,       [SLICE_INTERRUPT] = add_interrupt,
        [SLICE_DISK] = add_disk,         [SLICE_LOCK] = add_lock,
        [SLICE_SIGNPOST] = add_signpost,
    };
    const struct trace_index *trace = excerpt->trace;
    struct totals totals = {.summary = summary,
                            .excerpt = excerpt,
                            .threads = alloc_zeroed(trace->threads.count, sizeof *totals.threads)};
    *summary = (struct summary){0};
    vec_each (slice, &trace->slices) {
        if (slice->start_ns >= excerpt->span.to_ns)
            break;
        if (!excerpt_has(excerpt, slice))
            continue;
        if (slice_is_state(slice)) {
            const int64_t share_ns = slice_share_ns(slice, excerpt->span);
            totals.threads[slice->thread].state_ns[slice->kind] += share_ns;
            totals.threads[slice->thread].lifetime_ns += share_ns;
        }
        if (adders[slice->kind])
            adders[slice->kind](&totals, slice);
    }
    finish(&totals);
    for (size_t i = 0; i < TALLY_KINDS; i++)
        map_free(&totals.indexes[i]);
    free(totals.threads);
}
