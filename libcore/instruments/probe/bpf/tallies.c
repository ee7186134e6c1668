#include "libcore/instruments/probe/bpf/tallies.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "libcore/instruments/probe/bpf/probe_wire.h"

void tallies_free(struct tallies *tallies)
{
    intern_free(&tallies->keys);
    vec_free(&tallies->sent);
}

static void send_increase(struct tallies *tallies, size_t index, struct hit *hit,
                          struct hit_taker taker)
{
    while (tallies->sent.count <= index)
        vec_push(&tallies->sent, (struct tally_sums){0});
    struct tally_sums *sent = &tallies->sent.items[index];
    const struct tally_sums all = hit->sums;
    if (all.count == sent->count && all.sum == sent->sum)
        return;
    hit->is_count = true;
    hit->sums.count -= sent->count;
    hit->sums.sum -= sent->sum;
    *sent = all;
    taker.take(taker.context, hit, NULL);
}

void tallies_read_counts(struct tallies *tallies, int map, const struct arming *arming,
                         struct hit_taker taker)
{
    const size_t cpus = (size_t)MAX(libbpf_num_possible_cpus(), 1);
    AUTO_FREE uint64_t *counts = alloc_zeroed(cpus, sizeof *counts);
    for (uint32_t site = 0; site < arming->arms.count; site++) {
        struct hit hit = {.site = site};
        if (!arming->arms.items[site].is_armed || bpf_map_lookup_elem(map, &site, counts) < 0)
            continue;
        for (size_t i = 0; i < cpus; i++)
            hit.sums.count += counts[i];
        send_increase(tallies, site, &hit, taker);
    }
}

/* Its value is the least of them all. */
static void fill_hit(struct hit *hit, const struct tally_key *key, const struct site_plan *plan,
                     struct tally_sums sums)
{
    *hit = (struct hit){.sums = sums,
                        .site = key->site,
                        .task = key->task,
                        .pid = key->pid,
                        .tid = key->tid,
                        .missing = UINT32_MAX};
    memcpy(hit->process, key->process, sizeof hit->process);
    for (size_t i = 0; i <= TALLY_KEYS; i++) {
        const unsigned slot = plan->tallied_slots[i];
        if (!plan->tallied[i].kind)
            continue;
        *(slot == MISSING_RESULT ? &hit->result : &hit->values[slot]) =
            i < TALLY_KEYS ? key->values[i] : sums.min;
        hit->missing &= ~(1U << slot);
    }
}

void tallies_read(struct tallies *tallies, int map, const struct arming *arming,
                  struct hit_taker taker)
{
    const size_t key_size = TALLY_KEY_SIZE(arming->tallies_names);
    AUTO_FREE char *keys = alloc_bytes(MAX_TALLIES * key_size);
    AUTO_FREE struct tally_sums *sums = alloc_bytes(MAX_TALLIES * sizeof *sums);
    AUTO_FREE struct hit *hit = alloc_zeroed(1, HIT_SIZE(arming->shape));
    __u32 count = MAX_TALLIES;
    if (bpf_map_lookup_batch(map, NULL, &(__u64){0}, keys, sums, &count, NULL) < 0 &&
        errno != ENOENT)
        return;
    for (size_t i = 0; i < count; i++) {
        struct tally_key key = {0};
        memcpy(&key, keys + i * key_size, key_size);
        fill_hit(hit, &key, &arming->arms.items[key.site].plan, sums[i]);
        send_increase(tallies, intern(&tallies->keys, &key, key_size), hit, taker);
    }
}
