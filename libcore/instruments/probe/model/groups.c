#include "libcore/instruments/probe/model/groups.h"

#include <assert.h>

void grouping_free(struct grouping *grouping)
{
    vec_each (group, &grouping->groups) {
        vec_free(&(*group)->bins.counts);
        free((struct field_value *)(*group)->keys);
        free(*group);
    }
    vec_free(&grouping->groups);
    intern_free(&grouping->identities);
    buffer_free(&grouping->scratch);
}

static int bin_of(int64_t value)
{
    const uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;
    const int bits = size ? 64 - __builtin_clzll(size) : 0;
    return value < 0 ? -bits : bits;
}

int64_t bin_least(int bin)
{
    return bin > 0      ? INT64_C(1) << (bin - 1)
           : bin == -64 ? INT64_MIN
                        : (int64_t)(1 - (UINT64_C(1) << -bin));
}

int64_t bin_most(int bin)
{
    return bin == 63 ? INT64_MAX : bin_least(bin + 1) - 1;
}

static void add_to_bins(struct value_bins *bins, int bin, uint64_t count)
{
    const size_t added = bins->counts.count ? (size_t)MAX(bins->first - bin, 0) : 0;
    if (added) {
        vec_reserve(&bins->counts, bins->counts.count + added);
        memmove(bins->counts.items + added, bins->counts.items,
                bins->counts.count * sizeof(uint64_t));
        memset(bins->counts.items, 0, added * sizeof(uint64_t));
        bins->counts.count += added;
    }
    if (added || !bins->counts.count)
        bins->first = bin;
    while (bins->counts.count <= (size_t)(bin - bins->first))
        vec_push(&bins->counts, 0);
    bins->counts.items[bin - bins->first] += count;
}

/* Its identity has each key's kind, and then its number or its text. */
static struct group *find_group(struct grouping *grouping, const struct paired_hit *paired)
{
    struct buffer *identity = &grouping->scratch;
    struct field_value keys[MAX_KEYS];
    size_t offsets[MAX_KEYS] = {0};
    assert(grouping->keys.count <= MAX_KEYS);
    identity->size = 0;
    for (size_t i = 0; i < grouping->keys.count; i++) {
        const struct field_value key = keys[i] = field_read(&grouping->keys.items[i], paired);
        buffer_add_char(identity, (char)key.kind);
        offsets[i] = identity->size;
        if (key.kind == FIELD_VALUE_TEXT)
            buffer_add(identity, key.text, strlen(key.text) + 1);
        else
            buffer_add(identity, &key.number, sizeof key.number);
    }
    const char *bytes = buffer_text(identity);
    if (grouping->groups.count == MAX_GROUPS &&
        !intern_has(&grouping->identities, bytes, identity->size))
        return NULL;
    const uint32_t index = intern(&grouping->identities, bytes, identity->size);
    if (index < grouping->groups.count)
        return grouping->groups.items[index];
    for (size_t i = 0; i < grouping->keys.count; i++)
        keys[i].text = (const char *)grouping->identities.entries.items[index].bytes + offsets[i];
    return *vec_push(&grouping->groups,
                     NEW(struct group, .grouping = grouping,
                         .keys = alloc_copy(keys, grouping->keys.count * sizeof *keys),
                         .min = INT64_MAX, .max = INT64_MIN));
}

void grouping_take(struct grouping *grouping, const struct paired_hit *paired)
{
    const struct aggregate_sums *sums = paired->hit->is_count ? &paired->hit->sums : NULL;
    const uint64_t count = sums ? sums->count : 1;
    struct group *group = find_group(grouping, paired);
    grouping->total += count;
    *(group ? &group->count : &grouping->ungrouped) += count;
    const struct field_value value =
        group && grouping->value ? field_read(grouping->value, paired) : (struct field_value){0};
    if (value.kind != FIELD_VALUE_NUMBER)
        return;
    group->valued += count;
    group->sum += sums ? (int64_t)sums->sum : value.number;
    group->min = MIN(group->min, value.number);
    group->max = MAX(group->max, sums ? (int64_t)sums->max : value.number);
    if (grouping->has_histograms)
        add_to_bins(&group->bins, bin_of(value.number), count);
}
