#include "libcore/instruments/vm/model/classify.h"

#include <inttypes.h>

#include "libcore/base/text.h"

void region_evidence_free(struct region_evidence *evidence)
{
    vec_free(&evidence->images);
    vec_free(&evidence->threads);
    vec_free(&evidence->parts);
}

/* What the kernel's own words for a region say. Most of these files never had a name to lose. */
static const struct label {
    const char *prefix;
    enum region_type type;
    bool is_nameless;
    const char *subtype, *words;
} labels[] = {
    {"[heap]", REGION_HEAP},
    {"[stack]", REGION_STACK},
    {"[vdso", REGION_KERNEL},
    {"[vvar", REGION_KERNEL},
    {"[vsyscall", REGION_KERNEL},
    {"[uprobes", REGION_KERNEL},
    {"[anon_shmem:", REGION_SHARED, false, "anonymous"},
    {"/dev/zero", REGION_SHARED, true, "anonymous", "anonymous shared memory "},
    {"/dev/shm/", REGION_SHARED, false, "posix", "POSIX shared memory "},
    {"/SYSV", REGION_SHARED, true, "sysv", "System V shared memory "},
    {"/memfd:", REGION_SHARED, true, "memfd"},
    {"/anon_hugepage", REGION_HUGETLB, true},
};

static const struct label *label_of(const struct region *region)
{
    static const struct label plain_file = {"", REGION_FILE};
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        if (text_after(region->path ?: "", labels[i].prefix) &&
            (region->deleted || !labels[i].is_nameless))
            return &labels[i];
    return &plain_file;
}

static void read_label(struct region_map *map, struct region *region)
{
    const struct label *label = label_of(region);
    const bool is_private_copy = label->type == REGION_SHARED && !region->shared;
    region->type = region->hugetlb ? REGION_HUGETLB : is_private_copy ? REGION_FILE : label->type;
    region->subtype = label->subtype;
    region->deleted &= !label->is_nameless;
    if (label->subtype && strcmp(label->subtype, "sysv") == 0)
        region->detail =
            region_map_text(map, "%s%s, id %" PRIu64, label->words, region->path, region->inode);
    else if (region->path && (label->words || region->deleted))
        region->detail = region_map_text(map, "%s%s%s", label->words ?: "", region->path,
                                         region->deleted ? " (deleted)" : "");
}

static enum region_type blank_type(const struct region *region)
{
    if (region->protection & PROTECT_EXECUTE)
        return REGION_JIT;
    if (!region->protection)
        return REGION_RESERVED;
    return region->path && *region->path == '[' ? REGION_NAMED : REGION_ANONYMOUS;
}

/*
 * Without its bounds, only the guard that C libraries put below a stack tells it from a heap in
 * which a runtime keeps many, as Go's does.
 */
static struct stack_bounds bounds_by_guard(const struct region_map *map,
                                           const struct thread_stack *thread,
                                           const part_list *known, uint64_t page_size)
{
    enum { MAX_GUARD_BYTES = 1 << 20 };
    const uint64_t inside = thread->inside;
    const struct region *stack = region_map_find(map, inside);
    const struct region *below = stack ? region_map_find(map, stack->start - 1) : NULL;
    const size_t next = vec_partition(known, i, known->items[i].start <= inside);
    if (!below || !region_is_blank(stack) || !region_is_blank(below) || below->protection ||
        below->use.virtual_bytes > MAX_GUARD_BYTES ||
        (next && known->items[next - 1].end > stack->start))
        return (struct stack_bounds){.start = inside, .guard_end = inside, .end = inside};
    const uint64_t end = thread->is_descriptor ? page_end(inside, page_size)
                         : next < known->count ? known->items[next].start
                                               : UINT64_MAX;
    return (struct stack_bounds){
        .start = below->start, .guard_end = below->end, .end = MIN(end, stack->end)};
}

/* The kernel labels only one piece of it, if mprotect() has split it. */
static void mark_main_stack(struct region_map *map, pid_t tid, const char *detail)
{
    struct region *regions = map->regions.items;
    size_t first = 0;
    while (first < map->regions.count && regions[first].type != REGION_STACK)
        first++;
    for (; first < map->regions.count && first && regions[first - 1].grows_down &&
           regions[first - 1].end == regions[first].start;)
        first--;
    for (size_t i = first; i < map->regions.count &&
                           (i == first || regions[i].type == REGION_STACK ||
                            (regions[i].grows_down && regions[i].start == regions[i - 1].end));
         i++) {
        regions[i].type = REGION_STACK;
        regions[i].tid = tid;
        regions[i].detail = detail;
    }
}

static void add_stack_parts(struct region_map *map, const struct thread_stack *thread,
                            const struct region_evidence *evidence, part_list *parts)
{
    const char *detail = region_map_text(map, "thread %d (%s)", thread->tid, thread->name);
    const bool is_main = thread->tid == evidence->pid;
    if (is_main)
        mark_main_stack(map, thread->tid, detail);
    /* After a fork by another thread, the main one has that thread's stack. */
    if (!thread->bounds.end && (is_main || !thread->inside))
        return;
    const struct stack_bounds bounds =
        thread->bounds.end
            ? thread->bounds
            : bounds_by_guard(map, thread, &evidence->parts, evidence->shape.page_size);
    if (bounds.guard_end > bounds.start)
        vec_push(parts, (struct region_part){.start = bounds.start,
                                             .end = bounds.guard_end,
                                             .type = REGION_GUARD,
                                             .tid = thread->tid,
                                             .detail = detail});
    vec_push(parts, (struct region_part){.start = bounds.guard_end,
                                         .end = bounds.end,
                                         .type = REGION_STACK,
                                         .tid = thread->tid,
                                         .detail = detail});
}

void regions_classify(struct region_map *map, struct region_evidence *evidence)
{
    vec_each (region, &map->regions) {
        region->detail = region->path;
        if (region_is_blank(region))
            region->type = blank_type(region);
        else
            read_label(map, region);
    }
    regions_locate_images(map, evidence);
    AUTO_VEC part_list stacks = {0};
    parts_remove_overlaps(&evidence->parts);
    vec_each (thread, &evidence->threads)
        add_stack_parts(map, thread, evidence, &stacks);
    vec_each (part, &stacks)
        vec_push(&evidence->parts, *part);
    regions_apply_parts(map, &evidence->parts);
}
