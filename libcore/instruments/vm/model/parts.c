/*
 * Lays the parts that were found (stacks, malloc's memory, bss) over the mappings.
 *
 * The kernel merges blank mappings that lie side by side, and splits one whose protection differs.
 * So a part may cover several regions, and a region may hold several parts. A region takes the type
 * that fills more than half of it, and its detail names the rest.
 */

#include <inttypes.h>

#include "libcore/base/buffer.h"
#include "libcore/instruments/vm/model/classify.h"

/* What the parts of one type amount to in one region. */
struct share {
    struct region_part first;
    size_t count;
    uint64_t bytes;
    struct buffer others; /* the details of further stacks */
};

static int compare_parts(const void *left, const void *right)
{
    const struct region_part *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(b->end, a->end) ?: COMPARE(a->tid, b->tid);
}

/* Of two that overlap the outer stands: a stack may lie in a block from malloc, or in a bss. */
void parts_remove_overlaps(part_list *parts)
{
    uint64_t end = 0;
    size_t kept = 0;
    vec_sort(parts, compare_parts);
    vec_each (part, parts) {
        if (part->start < end && part->type != REGION_STACK)
            continue;
        part->end = part->start < end ? part->start : part->end;
        end = MAX(end, part->end);
        parts->items[kept++] = *part;
    }
    parts->count = kept;
}

/* Cuts a part down to a region. False if nothing is left, or the region cannot hold such a part. */
static bool clip(struct region_map *map, const struct region *region, struct region_part *part)
{
    const bool is_point = part->start == part->end;
    part->start = MAX(part->start, region->start);
    part->end = MIN(part->end, region->end);
    if (is_point ? part->start != part->end : part->start >= part->end)
        return false;
    if (!region_is_blank(region))
        return region->type != REGION_STACK &&
               (part->type == REGION_STACK ||
                (part->type == REGION_BSS && region->type == REGION_HEAP));
    if (region->protection)
        return region->type != REGION_JIT || part->type != REGION_LARGE_BLOCK;
    if (part->type == REGION_ARENA)
        *part = (struct region_part){.start = part->start,
                                     .end = part->end,
                                     .type = REGION_RESERVED,
                                     .detail = region_map_text(map, "room for %s", part->detail)};
    else if (part->type == REGION_STACK)
        part->type = REGION_GUARD;
    return part->type == REGION_RESERVED || part->type == REGION_GUARD;
}

static void describe(struct buffer *out, const struct share *share)
{
    static const struct {
        const char *one, *several;
    } words[REGION_TYPE_COUNT] = {
        [REGION_BSS] = {"the bss of ", "bss segments"},
        [REGION_ARENA] = {"", "heaps of malloc's arenas"},
        [REGION_LARGE_BLOCK] = {"malloc's ", "blocks from malloc"},
        [REGION_STACK] = {"the stack of "},
        [REGION_GUARD] = {"the guard of ", "threads' guards"},
        [REGION_RESERVED] = {"", "rooms for arenas"},
    };
    if (share->others.size)
        buffer_printf(out, "the stacks of %s%s", share->first.detail, share->others.data);
    else if (share->count == 1)
        buffer_printf(out, "%s%s", words[share->first.type].one, share->first.detail);
    else
        buffer_printf(out, "%zu %s", share->count, words[share->first.type].several);
}

static void write_detail(struct region_map *map, struct region *region, const struct share *shares,
                         const struct share *main)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t rest_bytes = region->end - region->start;
    if (main && main->count == 1)
        buffer_add_text(&text, main->first.detail);
    else if (main)
        describe(&text, main);
    if (region->detail)
        buffer_printf(&text, "%s%s", main ? " " : "", region->detail);

    const char *lead = text.size ? "; also holds " : "holds ";
    for (const struct share *share = shares; share < shares + REGION_TYPE_COUNT; share++) {
        rest_bytes -= share->bytes;
        if (!share->count || share == main)
            continue;
        buffer_add_text(&text, lead);
        describe(&text, share);
        lead = ", ";
    }
    if (main && rest_bytes >= 1024)
        buffer_printf(&text, "%s%" PRIu64 "K unknown", lead, rest_bytes / 1024);
    region->detail = intern_text(&map->texts, buffer_text(&text));
}

static void settle(struct region_map *map, struct region *region, const struct share *shares)
{
    const uint64_t size = region->end - region->start;
    const struct share *main = NULL;
    for (const struct share *share = shares; share < shares + REGION_TYPE_COUNT; share++)
        if (share->bytes > size / 2 && region_is_blank(region))
            main = share;
    write_detail(map, region, shares, main);
    if (main) {
        region->type = main->first.type;
        region->tid = main->count == 1 ? main->first.tid : 0;
        region->image = region->type == REGION_BSS ? main->first.detail : NULL;
    }
    if (main && main->bytes == size && map->parts.count == region->first_part + 1)
        map->parts.count--;
    region->part_count = (uint32_t)map->parts.count - region->first_part;
}

/* `parts` are those that start before its end, from the first that may reach it. */
static void apply(struct region_map *map, struct region *region, const struct region_part *parts,
                  size_t count)
{
    struct share shares[REGION_TYPE_COUNT] = {0};
    bool has_parts = false;
    region->first_part = (uint32_t)map->parts.count;
    for (size_t i = 0; i < count; i++) {
        struct region_part part = parts[i];
        if (!clip(map, region, &part))
            continue;
        struct share *share = &shares[part.type];
        if (share->count && part.type == REGION_STACK)
            buffer_printf(&share->others, ", %s", part.detail);
        share->first = share->count++ ? share->first : part;
        share->bytes += part.end - part.start;
        if (part.end > part.start)
            vec_push(&map->parts, part);
        has_parts = true;
    }
    if (has_parts)
        settle(map, region, shares);
    buffer_free(&shares[REGION_STACK].others);
}

void regions_apply_parts(struct region_map *map, part_list *parts)
{
    size_t first = 0, end = 0;
    parts_remove_overlaps(parts);
    vec_each (region, &map->regions) {
        while (end < parts->count && parts->items[end].start < region->end)
            end++;
        if (first < end)
            apply(map, region, parts->items + first, end - first);
        while (first < end && parts->items[first].end <= region->end)
            first++;
    }
}
