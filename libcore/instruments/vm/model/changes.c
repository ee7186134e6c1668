#include "libcore/instruments/vm/model/changes.h"

/* On its way through jq, a saved path loses its bytes that are not UTF-8. */
static bool is_same_file(const struct region *old, const struct region *new)
{
    const char *left = region_has_file(old) ? old->path : "",
               *right = region_has_file(new) ? new->path : "";
    if (!strstr(left, "\uFFFD"))
        return strcmp(left, right) == 0;
    for (;; left++, right++) {
        while (*left & 0x80)
            left++;
        while (*right & 0x80)
            right++;
        if (*left != *right || !*left)
            return *left == *right;
    }
}

static bool are_related(const struct region *old, const struct region *new)
{
    const bool keeps_its_place = old->start == new->start && old->end == new->end;
    return old->start < new->end &&new->start < old->end &&
           (keeps_its_place || !old->protection == !new->protection) && is_same_file(old, new);
}

/* Regions before and after that overlap. Freeing one block splits a mapping, and a new one joins
 * two. */
struct overlap {
    struct side {
        const struct region *largest; /* NULL if there is none */
        uint64_t start, end;
        struct memory_use use;
    } before, after;
};

typedef VEC(struct overlap) overlap_list;

static void join(struct side *side, const struct region *region)
{
    side->start = side->largest ? side->start : region->start;
    side->end = region->end;
    if (!side->largest || region->use.virtual_bytes > side->largest->use.virtual_bytes)
        side->largest = region;
    memory_use_add(&side->use, &region->use);
}

/* One side's place in the sweep. */
struct cursor {
    const struct region_map *map;
    size_t index, overlap; /* the second counts from 1, and is 0 while the region overlaps none */
};

static const struct region *region_at(const struct cursor *cursor)
{
    return cursor->index < cursor->map->regions.count ? &cursor->map->regions.items[cursor->index]
                                                      : NULL;
}

static size_t add_overlap(overlap_list *overlaps)
{
    vec_push(overlaps, (struct overlap){0});
    return overlaps->count;
}

static struct overlap *pass(struct cursor *cursor, overlap_list *overlaps)
{
    const size_t number = cursor->overlap ?: add_overlap(overlaps);
    cursor->index++;
    cursor->overlap = 0;
    return &overlaps->items[number - 1];
}

static overlap_list find_overlaps(const struct region_map *before, const struct region_map *after)
{
    overlap_list overlaps = {0};
    struct cursor then = {.map = before}, now = {after};
    for (const struct region *old, *new;
         (old = region_at(&then), new = region_at(&now), old || new);) {
        if (old && new &&are_related(old, new))
            then.overlap = now.overlap = then.overlap ?: now.overlap ?: add_overlap(&overlaps);
        if (old && (!new || old->end <= new->end))
            join(&pass(&then, &overlaps)->before, old);
        if (new && (!old || new->end <= old->end))
            join(&pass(&now, &overlaps)->after, new);
    }
    return overlaps;
}

static uint64_t magnitude_of(uint64_t difference)
{
    return (int64_t)difference < 0 ? -difference : difference;
}

static void add_change(change_list *changes, const struct overlap *overlap)
{
    const struct side *shown = overlap->after.largest ? &overlap->after : &overlap->before;
    struct region_change change = {
        .region = shown->largest,
        .start = shown->start,
        .end = shown->end,
        .resident_bytes = overlap->after.use.resident_bytes,
        .difference = memory_use_difference(&overlap->after.use, &overlap->before.use)};
    const uint64_t measures[] = {memory_in_use(&change.difference), change.difference.virtual_bytes,
                                 change.difference.dirty_bytes + change.difference.swapped_bytes};
    for (size_t i = 0; i < COUNT_OF(measures); i++) {
        if (magnitude_of(measures[i]) > change.magnitude) {
            change.magnitude = magnitude_of(measures[i]);
            change.kind = (int64_t)measures[i] < 0 ? CHANGE_SHRANK : CHANGE_GREW;
        }
    }
    change.kind = !overlap->before.largest  ? CHANGE_APPEARED
                  : !overlap->after.largest ? CHANGE_WENT
                                            : change.kind;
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
    return COMPARE(is_address_space(a), is_address_space(b)) ?: COMPARE(b->magnitude, a->magnitude) ?: COMPARE(a->start, b->start) ?: COMPARE(b->kind, a->kind);
}

change_list regions_compare(const struct region_map *before, const struct region_map *after)
{
    AUTO_VEC overlap_list overlaps = find_overlaps(before, after);
    change_list changes = {0};
    vec_each (overlap, &overlaps)
        add_change(&changes, overlap);
    vec_sort(&changes, compare_changes);
    return changes;
}
