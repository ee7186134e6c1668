#include "libcore/model/regions/changes.h"

/* A heap keeps its start as it grows, a stack its end, and a merged mapping perhaps neither. */
enum kinship { SAME_START, SAME_END, OVERLAP, KINSHIPS };

/* A saved path may have lost its bytes that were not UTF-8, so only ASCII is compared. */
static bool is_same_file(const struct region *a, const struct region *b)
{
    const char *left = region_has_file(a) ? a->path : "",
               *right = region_has_file(b) ? b->path : "";
    for (;; left++, right++) {
        while (*left & 0x80)
            left++;
        while (*right & 0x80)
            right++;
        if (*left != *right || !*left)
            return *left == *right;
    }
}

static bool are_akin(const struct region *old, const struct region *new, enum kinship kinship)
{
    const bool keeps_its_place = old->start == new->start && old->end == new->end;
    return old->start < new->end &&new->start < old->end &&
           (kinship != SAME_START || old->start == new->start) &&
           (kinship != SAME_END || old->end == new->end) &&
           (keeps_its_place || !old->protection == !new->protection) && is_same_file(old, new);
}

struct pairing {
    const struct region_map *before, *after;
    const struct region **earlier; /* for each region after */
    bool *lives_on;                /* for each region before */
};

static void pair_up(const struct pairing *pairing, enum kinship kinship)
{
    const struct region_map *before = pairing->before, *after = pairing->after;
    for (size_t i = 0, j = 0; i < before->regions.count && j < after->regions.count;) {
        const struct region *old = &before->regions.items[i], *new = &after->regions.items[j];
        if (!pairing->lives_on[i] && !pairing->earlier[j] && are_akin(old, new, kinship)) {
            pairing->lives_on[i] = true;
            pairing->earlier[j] = old;
        }
        i += old->end <= new->end;
        j += new->end <= old->end;
    }
}

static uint64_t magnitude_of(uint64_t difference)
{
    return (int64_t)difference < 0 ? -difference : difference;
}

static void add_change(change_list *changes, const struct region *old, const struct region *new)
{
    static const struct memory_use none;
    struct region_change change = {
        .region = new ?: old,
        .difference = memory_use_difference(new ? &new->use : &none, old ? &old->use : &none)};
    const uint64_t measures[] = {memory_in_use(&change.difference), change.difference.virtual_bytes,
                                 change.difference.dirty_bytes + change.difference.swapped_bytes};
    for (size_t i = 0; i < COUNT_OF(measures); i++) {
        if (magnitude_of(measures[i]) > change.magnitude) {
            change.magnitude = magnitude_of(measures[i]);
            change.kind = (int64_t)measures[i] < 0 ? CHANGE_SHRANK : CHANGE_GREW;
        }
    }
    change.kind = !old ? CHANGE_APPEARED : !new ? CHANGE_WENT : change.kind;
    if (change.magnitude)
        vec_push(changes, change);
}

static bool is_address_space(const struct region_change *change)
{
    return !change->region->protection && !memory_in_use(&change->difference);
}

static int compare_changes(const void *left, const void *right)
{
    const struct region_change *a = left, *b = right;
    return COMPARE(is_address_space(a), is_address_space(b)) ?: COMPARE(b->magnitude, a->magnitude) ?: COMPARE(a->region->start, b->region->start) ?: COMPARE(b->kind, a->kind);
}

change_list regions_compare(const struct region_map *before, const struct region_map *after)
{
    AUTO_FREE const struct region **earlier =
        alloc_zeroed(after->regions.count, sizeof(const struct region *));
    AUTO_FREE bool *lives_on = alloc_zeroed(before->regions.count, sizeof *lives_on);
    for (enum kinship kinship = 0; kinship < KINSHIPS; kinship++)
        pair_up(&(struct pairing){before, after, earlier, lives_on}, kinship);

    change_list changes = {0};
    for (size_t i = 0; i < before->regions.count; i++)
        if (!lives_on[i])
            add_change(&changes, &before->regions.items[i], NULL);
    for (size_t i = 0; i < after->regions.count; i++)
        add_change(&changes, earlier[i], &after->regions.items[i]);
    vec_sort(&changes, compare_changes);
    return changes;
}
