#include "libcore/instruments/probe/bpf/aggregates.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "libcore/instruments/probe/bpf/probe_wire.h"

void aggregates_free(struct aggregates *aggregates)
{
    intern_free(&aggregates->keys);
    vec_free(&aggregates->sent);
}

static void send_increase(struct aggregates *aggregates, size_t index, struct hit *hit,
                          struct hit_sink sink)
{
    while (aggregates->sent.count <= index)
        vec_push(&aggregates->sent, (struct aggregate_sums){0});
    struct aggregate_sums *sent = &aggregates->sent.items[index];
    const struct aggregate_sums all = hit->sums;
    if (all.count == sent->count && all.sum == sent->sum)
        return;
    hit->is_count = true;
    hit->sums.count -= sent->count;
    hit->sums.sum -= sent->sum;
    *sent = all;
    sink.take(sink.context, hit, NULL);
}

static void read_counts(struct aggregates *aggregates, int map, const struct attach_plan *attach,
                        struct hit_sink sink)
{
    const size_t cpus = (size_t)MAX(libbpf_num_possible_cpus(), 1);
    AUTO_FREE uint64_t *counts = alloc_zeroed(cpus, sizeof *counts);
    for (uint32_t site = 0; site < attach->points.count; site++) {
        struct hit hit = {.site = site};
        if (!attach->points.items[site].is_enabled || bpf_map_lookup_elem(map, &site, counts) < 0)
            continue;
        for (size_t i = 0; i < cpus; i++)
            hit.sums.count += counts[i];
        send_increase(aggregates, site, &hit, sink);
    }
}

/* Makes a hit that stands for an aggregate. It holds the aggregate's minimum as its value. */
static void fill_hit(struct hit *hit, const struct aggregate_key *key, const struct site_plan *plan,
                     struct aggregate_sums sums)
{
    *hit = (struct hit){.sums = sums,
                        .site = key->site,
                        .task = key->task,
                        .pid = key->pid,
                        .tid = key->tid,
                        .missing = UINT32_MAX};
    memcpy(hit->process, key->process, sizeof hit->process);
    for (size_t i = 0; i <= AGGREGATE_KEYS; i++) {
        const unsigned slot = plan->aggregated_slots[i];
        if (!plan->aggregated[i].kind)
            continue;
        *(slot == MISSING_RESULT ? &hit->result : &hit->values[slot]) =
            i < AGGREGATE_KEYS ? key->values[i] : sums.min;
        hit->missing &= ~(1U << slot);
    }
}

void aggregates_read(struct aggregates *aggregates, const struct skeleton *programs,
                     const struct attach_plan *attach, struct hit_sink sink)
{
    if (attach->options.counts_only)
        read_counts(aggregates, skeleton_map(programs, "counts"), attach, sink);
    if (attach->options.counts_only || !attach->options.aggregates)
        return;
    const int map = skeleton_map(programs, "aggregates");
    const size_t key_size = AGGREGATE_KEY_SIZE(attach->options.aggregates_names);
    AUTO_FREE char *keys = alloc_bytes(MAX_AGGREGATES * key_size);
    AUTO_FREE struct aggregate_sums *sums = alloc_bytes(MAX_AGGREGATES * sizeof *sums);
    AUTO_FREE struct hit *hit = alloc_zeroed(1, HIT_SIZE(attach->shape));
    __u32 count = MAX_AGGREGATES;
    if (bpf_map_lookup_batch(map, NULL, &(__u64){0}, keys, sums, &count, NULL) < 0 &&
        errno != ENOENT)
        return;
    for (size_t i = 0; i < count; i++) {
        struct aggregate_key key = {0};
        memcpy(&key, keys + i * key_size, key_size);
        fill_hit(hit, &key, &attach->points.items[key.site].plan, sums[i]);
        send_increase(aggregates, intern(&aggregates->keys, &key, key_size), hit, sink);
    }
}
