#include "libcore/model/region_types.h"

#include "libcore/base/buffer.h"
#include "libcore/base/text.h"

void region_evidence_free(struct region_evidence *evidence)
{
    vec_free(&evidence->images);
    vec_free(&evidence->threads);
}

const char *region_type_name(enum region_type type)
{
    static const char *const names[REGION_TYPE_COUNT] = {
        [REGION_ANONYMOUS] = "anonymous", [REGION_TEXT] = "text",
        [REGION_RODATA] = "rodata",       [REGION_RELRO] = "relro",
        [REGION_DATA] = "data",           [REGION_BSS] = "bss",
        [REGION_HEAP] = "heap",           [REGION_STACK] = "stack",
        [REGION_GUARD] = "guard",         [REGION_FILE] = "file",
        [REGION_SHARED] = "shared",       [REGION_JIT] = "jit",
        [REGION_HUGETLB] = "hugetlb",     [REGION_RESERVED] = "reserved",
        [REGION_KERNEL] = "kernel",
    };
    return names[type];
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; text && *prefixes; prefixes++)
        if (text_after(text, *prefixes))
            return true;
    return false;
}

/* What the kernel's own words for a region say. */
static enum region_type evident_type(const struct region *region)
{
    static const char *const shared_memory[] = {"/dev/shm/", "/dev/zero",    "/SYSV",
                                                "/memfd:",   "[anon_shmem:", NULL};
    static const char *const kernel[] = {"[vdso", "[vvar", "[vsyscall", "[uprobes", NULL};
    const char *path = region->path ?: "";
    if (region->hugetlb)
        return REGION_HUGETLB;
    if (strcmp(path, "[heap]") == 0)
        return REGION_HEAP;
    if (strcmp(path, "[stack]") == 0)
        return REGION_STACK;
    if (starts_with_any(path, kernel))
        return REGION_KERNEL;
    if (region->shared && starts_with_any(path, shared_memory))
        return REGION_SHARED;
    if (region->inode || region_has_file(region))
        return REGION_FILE;
    if (region->protection & PROTECT_EXECUTE)
        return REGION_JIT;
    return region->protection ? REGION_ANONYMOUS : REGION_RESERVED;
}

static uint64_t page_start(uint64_t address, uint64_t page_size)
{
    return address & ~(page_size - 1);
}

static uint64_t page_end(uint64_t address, uint64_t page_size)
{
    return page_start(address + page_size - 1, page_size);
}

/* A loaded copy of an image: its addresses in the process are the linked ones plus `bias`. */
struct load {
    const struct mapped_image *image;
    uint64_t bias, page_size;
    const char *path;
    uint64_t end;
};

static bool maps_image(const struct region *region, const struct mapped_image *image)
{
    return region->inode == image->inode && region->device == image->device && !region->shared;
}

static bool maps_segment(const struct load *load, const struct region *region,
                         const struct segment *segment)
{
    const uint64_t linked = region->start - load->bias;
    return linked >= page_start(segment->address, load->page_size) &&
           linked < segment->address + segment->file_size &&
           linked - segment->address == region->file_offset - segment->file_offset;
}

/* A program may also map an ELF file just to read it, so every segment has to be in its place. */
static bool begin_load(const struct region_map *map, const struct region *first, struct load *load)
{
    const struct image_layout *layout = &load->image->layout;
    load->bias = first->start - page_start(layout->segments[0].address, load->page_size);
    load->path = first->path;
    load->end = 0;
    for (const struct segment *segment = layout->segments;
         segment < layout->segments + layout->count; segment++) {
        const struct region *region = region_map_find(map, load->bias + segment->address);
        const bool in_place =
            region && maps_image(region, load->image) &&
            (!(segment->protection & PROTECT_EXECUTE) || region->protection & PROTECT_EXECUTE);
        if (segment->file_size && !in_place)
            return false;
        const uint64_t end = load->bias + segment->address + segment->memory_size;
        load->end = MAX(load->end, page_end(end, load->page_size));
    }
    return maps_segment(load, first, &layout->segments[0]);
}

static enum region_type file_part_type(const struct load *load, const struct region *region)
{
    const struct image_layout *layout = &load->image->layout;
    if (!region->protection)
        return REGION_RESERVED;
    for (size_t i = layout->count; i-- > 0;) {
        const struct segment *segment = &layout->segments[i];
        if (!maps_segment(load, region, segment))
            continue;
        if (segment->protection & PROTECT_EXECUTE)
            return REGION_TEXT;
        if (!(segment->protection & PROTECT_WRITE))
            return REGION_RODATA;
        const uint64_t linked = region->start - load->bias;
        const bool in_relro = linked >= page_start(layout->relro_start, load->page_size) &&
                              linked < layout->relro_end;
        return in_relro && !(region->protection & PROTECT_WRITE) ? REGION_RELRO : REGION_DATA;
    }
    return REGION_FILE;
}

static void set_detail(struct region_map *map, struct region *region, const char *before,
                       const char *after)
{
    AUTO_BUFFER struct buffer detail = {0};
    buffer_printf(&detail, "%s%s", before, after);
    region->detail = intern_text(&map->texts, buffer_text(&detail));
}

static void classify_part(struct region_map *map, const struct load *load, struct region *region)
{
    if (maps_image(region, load->image)) {
        region->type = file_part_type(load, region);
    } else if (region->type == REGION_ANONYMOUS && !region->path) {
        /* The kernel merges a bss with an anonymous neighbour, and then the whole is not bss. */
        const bool is_only_bss = region->end <= load->end;
        region->type = is_only_bss ? REGION_BSS : REGION_ANONYMOUS;
        set_detail(map, region, is_only_bss ? "" : "starts with the bss of ", load->path);
    }
}

static void classify_images(struct region_map *map, const struct region_evidence *evidence)
{
    AUTO_MAP struct map images = {0};
    vec_each (image, &evidence->images)
        map_put(&images, hash_mix(image->device, image->inode))->pointer = image;

    struct load load = {.page_size = evidence->page_size};
    vec_each (region, &map->regions) {
        if (region->start >= load.end) {
            load.image = map_get(&images, hash_mix(region->device, region->inode));
            if (!load.image || !begin_load(map, region, &load)) {
                load.end = 0;
                continue;
            }
        }
        classify_part(map, &load, region);
    }
}

/* glibc and musl put a few inaccessible pages just below each thread's stack. */
static struct region *guard_below(const struct region_map *map, struct region *stack)
{
    enum { MAX_GUARD_BYTES = 1 << 20 };
    struct region *below = stack == map->regions.items ? NULL : stack - 1;
    return below && below->end == stack->start && below->type == REGION_RESERVED && !below->inode &&
                   below->use.virtual_bytes <= MAX_GUARD_BYTES
               ? below
               : NULL;
}

static void classify_stack(struct region_map *map, const struct thread_stack *thread, pid_t pid)
{
    struct region *stack = region_map_find(map, thread->sp);
    if (thread->tid == pid && (!stack || stack->type != REGION_STACK))
        for (size_t i = 0; i < map->regions.count; i++)
            if (map->regions.items[i].type == REGION_STACK && !map->regions.items[i].tid)
                stack = &map->regions.items[i];
    if (!stack || stack->tid || (stack->type != REGION_STACK && stack->type != REGION_ANONYMOUS))
        return;

    AUTO_BUFFER struct buffer label = {0};
    buffer_printf(&label, "thread %d (%s)", thread->tid, thread->name);
    /* Without a guard it may be a heap in which a runtime keeps many stacks, as Go's does. */
    struct region *guard = stack->type == REGION_STACK ? NULL : guard_below(map, stack);
    if (!guard && stack->type != REGION_STACK) {
        set_detail(map, stack, "holds the stack of ", buffer_text(&label));
        return;
    }
    stack->type = REGION_STACK;
    stack->tid = thread->tid;
    set_detail(map, stack, "", buffer_text(&label));
    if (guard) {
        guard->type = REGION_GUARD;
        guard->tid = thread->tid;
        guard->detail = stack->detail;
    }
}

void regions_classify(struct region_map *map, const struct region_evidence *evidence)
{
    vec_each (region, &map->regions) {
        region->type = evident_type(region);
        region->detail = region->path;
        if (region->deleted)
            set_detail(map, region, region->path, " (deleted)");
    }
    classify_images(map, evidence);
    vec_each (thread, &evidence->threads)
        classify_stack(map, thread, evidence->pid);
}

static void add_to_total(struct region_total *total, const struct region *region)
{
    total->count++;
    /* That page is the kernel's, at one address in every process, and not counted in VmSize. */
    if (region->type != REGION_KERNEL || strcmp(region->path, "[vsyscall]") != 0)
        total->use.virtual_bytes += region->use.virtual_bytes;
    total->use.resident_bytes += region->use.resident_bytes;
    total->use.dirty_bytes += region->use.dirty_bytes;
    total->use.swapped_bytes += region->use.swapped_bytes;
    total->use.pss_bytes += region->use.pss_bytes;
    total->use.hugetlb_bytes += region->use.hugetlb_bytes;
}

struct region_summary regions_summarize(const struct region_map *map)
{
    struct region_summary summary = {.total.label = "TOTAL"};
    for (enum region_type type = 0; type < REGION_TYPE_COUNT; type++)
        summary.by_type[type].label = region_type_name(type);
    vec_each (region, &map->regions) {
        add_to_total(&summary.by_type[region->type], region);
        add_to_total(&summary.total, region);
    }
    return summary;
}
