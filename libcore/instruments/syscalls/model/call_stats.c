#include "libcore/instruments/syscalls/model/call_stats.h"

#include "libcore/base/clock.h"
#include "libcore/instruments/syscalls/model/call_tally.h"

#define IDLE_NS SECOND_NS

static void free_sums(struct syscall_totals_sums *sums)
{
    vec_free(&sums->calls);
    map_free(&sums->calls_by_thread);
}

void call_stats_free(struct call_stats *stats)
{
    vec_free(&stats->calls);
    vec_free(&stats->threads);
    intern_free(&stats->texts);
    intern_free(&stats->names);
    free_sums(&stats->latest);
    free_sums(&stats->base);
    *stats = (struct call_stats){0};
}

static void keep_texts(struct intern_pool *pool, struct thread_call *thread)
{
    const char **texts[] = {&thread->name, &thread->call, &thread->path, &thread->endpoints};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = intern_text(pool, *texts[i]);
}

void call_stats_copy(struct call_stats *copy, const struct call_stats *stats)
{
    call_stats_free(copy);
    *copy = *stats;
    copy->latest = copy->base = (struct syscall_totals_sums){0};
    copy->names = copy->texts = (struct intern_pool){0};
    vec_detach(&copy->calls);
    vec_detach(&copy->threads);
    vec_each (row, &copy->threads)
        keep_texts(&copy->texts, &row->thread);
}

static void subtract_base(struct call_totals *sum, const struct call_totals *base)
{
    sum->count = growth(base->count, sum->count);
    sum->cpu_ns = growth(base->cpu_ns, sum->cpu_ns);
    sum->wait_ns = growth(base->wait_ns, sum->wait_ns);
    for (size_t i = 0; i < ERRNO_SLOTS; i++)
        sum->failures[i] = growth(base->failures[i], sum->failures[i]);
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum->latency.buckets[i] = growth(base->latency.buckets[i], sum->latency.buckets[i]);
    if (sum->max_ns == base->max_ns)
        sum->max_ns = MIN(histogram_percentile(&sum->latency, 100), sum->max_ns);
}

/* The middle of a bucket can lie above all that is in it, and the maximum is exact. */
static uint64_t percentile(const struct call_row *row, unsigned percent)
{
    const uint64_t estimate = histogram_percentile(&row->sum.latency, percent);
    const bool is_the_largest = (row->timed * percent + 99) / 100 == row->timed;
    return is_the_largest ? row->sum.max_ns : MIN(estimate, row->sum.max_ns);
}

static void derive_row(struct call_stats *stats, size_t index)
{
    struct call_row *row = &stats->calls.items[index];
    const uint64_t before = row->sum.count;
    *row = (struct call_row){.sum = stats->latest.calls.items[index]};
    if (index < stats->base.calls.count)
        subtract_base(&row->sum, &stats->base.calls.items[index]);
    for (size_t i = 0; i < ERRNO_SLOTS; i++)
        row->errors += row->sum.failures[i];
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        row->timed += row->sum.latency.buckets[i];
    row->recent_count = growth(before, row->sum.count);
    row->p50_ns = percentile(row, 50);
    row->p99_ns = percentile(row, 99);
    stats->count += row->sum.count;
    stats->errors += row->errors;
    stats->cpu_ns += row->sum.cpu_ns;
    stats->wait_ns += row->sum.wait_ns;
}

static int64_t since_base(int64_t base, int64_t now)
{
    return now < 0 ? -1 : (int64_t)growth((uint64_t)MAX(base, 0), (uint64_t)now);
}

static void derive(struct call_stats *stats)
{
    const struct thread_usage *base = &stats->base.usage, *now = &stats->latest.usage;
    stats->count = stats->errors = stats->cpu_ns = stats->wait_ns = 0;
    for (size_t i = 0; i < stats->calls.count; i++)
        derive_row(stats, i);
    stats->elapsed_ns = since_base(stats->base.elapsed_ns, stats->latest.elapsed_ns);
    stats->usage = (struct thread_usage){
        .switches = since_base(base->switches, now->switches),
        .preemptions = since_base(base->preemptions, now->preemptions),
        .faults = since_base(base->faults, now->faults),
        .major_faults = since_base(base->major_faults, now->major_faults),
        .cpu_ns = since_base(base->cpu_ns, now->cpu_ns),
        .system_ns = since_base(base->system_ns, now->system_ns),
        .alive_ns = since_base(base->alive_ns, now->alive_ns),
    };
}

/* The 32-bit and 64-bit calls of one name share a row. */
static void add_totals(struct call_stats *stats, const struct call_totals *totals)
{
    if (stats->calls.count == MAX_CALL_KINDS)
        return;
    const uint32_t index = intern(&stats->names, totals->name, strlen(totals->name));
    if (index == stats->calls.count) {
        vec_push(&stats->calls, (struct call_row){0});
        vec_push(&stats->latest.calls,
                 (struct call_totals){.name = stats->names.entries.items[index].bytes,
                                      .idles = totals->idles});
    }
    call_totals_merge(&stats->latest.calls.items[index], totals);
}

static void update_threads(struct call_stats *stats, const struct syscall_totals *syscall_totals)
{
    const int64_t interval_ns = since_base(stats->latest.elapsed_ns, syscall_totals->elapsed_ns);
    AUTO_MAP struct map earlier = stats->latest.calls_by_thread;
    stats->latest.calls_by_thread = (struct map){0};
    stats->threads.count = 0;
    intern_free(&stats->texts);
    for (size_t i = 0; i < syscall_totals->thread_count; i++) {
        struct thread_row *row =
            vec_push(&stats->threads, (struct thread_row){.thread = syscall_totals->threads[i]});
        struct thread_call *thread = &row->thread;
        const uint64_t key = (uint64_t)thread->tid;
        const union map_value *before = map_find(&earlier, key);
        const union map_value *base = map_find(&stats->base.calls_by_thread, key);
        map_put(&stats->latest.calls_by_thread, key)->number = thread->calls;
        row->is_idle = thread->idles && thread->calls == (before ? before->number : 0) &&
                       thread->waited_ns >= MIN(interval_ns, IDLE_NS) / 2;
        thread->calls = growth(base ? base->number : 0, thread->calls);
        keep_texts(&stats->texts, thread);
    }
}

void call_stats_update(struct call_stats *stats, const struct syscall_totals *syscall_totals)
{
    update_threads(stats, syscall_totals);
    vec_each (sum, &stats->latest.calls)
        *sum = (struct call_totals){.name = sum->name, .idles = sum->idles};
    for (size_t i = 0; i < syscall_totals->total_count; i++)
        add_totals(stats, &syscall_totals->totals[i]);
    stats->time_ns = syscall_totals->time_ns;
    stats->latest.elapsed_ns = syscall_totals->elapsed_ns;
    stats->latest.usage = syscall_totals->usage;
    derive(stats);
}

void call_stats_reset(struct call_stats *stats)
{
    free_sums(&stats->base);
    stats->base = stats->latest;
    stats->base.calls_by_thread = (struct map){0};
    vec_detach(&stats->base.calls);
    map_each (slot, &stats->latest.calls_by_thread)
        *map_put(&stats->base.calls_by_thread, slot->key) = slot->value;
    vec_each (row, &stats->threads)
        row->thread.calls = 0;
    derive(stats);
}
