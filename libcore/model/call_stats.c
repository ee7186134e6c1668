#include "libcore/model/call_stats.h"

void call_stats_free(struct call_stats *stats)
{
    vec_free(&stats->calls);
    vec_free(&stats->threads);
    map_free(&stats->index_by_name);
}

void call_stats_copy(struct call_stats *copy, const struct call_stats *stats)
{
    call_stats_free(copy);
    *copy = *stats;
    copy->index_by_name = (struct map){0};
    vec_detach(&copy->calls);
    vec_detach(&copy->threads);
}

static struct call_row *row_of(struct call_stats *stats, struct syscall_id id)
{
    const struct syscall_name name = syscall_name(id);
    union map_value *slot =
        map_put(&stats->index_by_name, hash_bytes(name.text, strlen(name.text)));
    if (slot->number == 0) {
        vec_push(&stats->calls, (struct call_row){.name = name});
        slot->number = stats->calls.count;
    }
    return &stats->calls.items[slot->number - 1];
}

static void add_totals(struct call_row *row, const struct call_totals *totals)
{
    row->count += totals->count;
    row->errors += totals->errors;
    row->cpu_ns += totals->cpu_ns;
    row->wait_ns += totals->wait_ns;
    row->max_ns = MAX(row->max_ns, totals->max_ns);
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        row->latency.buckets[i] += totals->latency.buckets[i];
        row->timed += totals->latency.buckets[i];
    }
}

/* The middle of a bucket can lie above all that is in it, and the maximum is exact. */
static uint64_t percentile(const struct call_row *row, unsigned percent)
{
    const uint64_t estimate = histogram_percentile(&row->latency, percent);
    const bool is_the_largest = (row->timed * percent + 99) / 100 == row->timed;
    return is_the_largest ? row->max_ns : MIN(estimate, row->max_ns);
}

void call_stats_update(struct call_stats *stats, const struct event *event)
{
    const struct call_census *census = event->census;
    vec_each (row, &stats->calls)
        *row = (struct call_row){.name = row->name, .recent_count = row->count};
    for (size_t i = 0; i < census->total_count; i++)
        add_totals(row_of(stats, census->totals[i].id), &census->totals[i]);

    stats->time_ns = event->time_ns;
    stats->count = stats->errors = stats->recent_count = stats->cpu_ns = stats->wait_ns = 0;
    vec_each (row, &stats->calls) {
        row->recent_count = row->count - MIN(row->recent_count, row->count);
        row->p50_ns = percentile(row, 50);
        row->p99_ns = percentile(row, 99);
        stats->count += row->count;
        stats->errors += row->errors;
        stats->recent_count += row->recent_count;
        stats->cpu_ns += row->cpu_ns;
        stats->wait_ns += row->wait_ns;
    }

    stats->threads.count = 0;
    for (size_t i = 0; i < census->thread_count; i++)
        vec_push(&stats->threads,
                 (struct thread_row){census->threads[i], syscall_name(census->threads[i].id)});
}
