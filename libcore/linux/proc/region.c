#include "libcore/linux/proc/region.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "libcore/base/text.h"

_Static_assert(sizeof(struct memory_use) == sizeof(((struct memory_use *)0)->amounts),
               "every amount is in the array");

uint8_t protection_parse(const char *text)
{
    uint8_t protection = 0;
    for (unsigned bit = 0; bit < 3 && text[bit]; bit++)
        protection |= (text[bit] == "rwx"[bit]) << bit;
    return protection;
}

const char *region_type_name(enum region_type type)
{
    static const char *const names[REGION_TYPE_COUNT] = {
        [REGION_ANONYMOUS] = "anonymous",
        [REGION_NAMED] = "named",
        [REGION_TEXT] = "text",
        [REGION_RODATA] = "rodata",
        [REGION_RELRO] = "relro",
        [REGION_DATA] = "data",
        [REGION_BSS] = "bss",
        [REGION_HEAP] = "heap",
        [REGION_ARENA] = "malloc-arena",
        [REGION_LARGE_BLOCK] = "malloc-large",
        [REGION_STACK] = "stack",
        [REGION_GUARD] = "guard",
        [REGION_FILE] = "file",
        [REGION_SHARED] = "shared",
        [REGION_JIT] = "jit",
        [REGION_HUGETLB] = "hugetlb",
        [REGION_RESERVED] = "reserved",
        [REGION_KERNEL] = "kernel",
    };
    return names[type];
}

void memory_use_add(struct memory_use *sum, const struct memory_use *more)
{
    for (size_t i = 0; i < COUNT_OF(sum->amounts); i++)
        sum->amounts[i] += more->amounts[i];
}

struct memory_use memory_use_difference(const struct memory_use *now,
                                        const struct memory_use *before)
{
    struct memory_use difference;
    for (size_t i = 0; i < COUNT_OF(difference.amounts); i++)
        difference.amounts[i] = now->amounts[i] - before->amounts[i];
    return difference;
}

void region_map_free(struct region_map *map)
{
    vec_free(&map->regions);
    vec_free(&map->parts);
    vec_free(&map->loads);
    intern_free(&map->texts);
}

size_t region_map_index(const struct region_map *map, uint64_t address)
{
    return vec_partition(&map->regions, i, map->regions.items[i].end <= address);
}

struct region *region_map_find(const struct region_map *map, uint64_t address)
{
    const size_t index = region_map_index(map, address);
    return index < map->regions.count && map->regions.items[index].start <= address
               ? &map->regions.items[index]
               : NULL;
}

const char *region_map_text(struct region_map *map, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return intern_text(&map->texts, text);
}

bool region_is_blank(const struct region *region)
{
    const char *path = region->path;
    return !region->shared && !region->hugetlb && !region->is_device &&
           (!path || text_after(path, "[anon:") || strcmp(path, "/dev/zero") == 0);
}

bool region_can_be_matched(const struct region *region)
{
    return region_has_file(region) || text_after(region->path ?: "", "[anon_shmem:");
}

bool region_is_shared_anonymously(const struct region *region)
{
    const char *path = region->path ?: "";
    return region->shared && region->protection & PROTECT_WRITE &&
           (text_after(path, "/dev/zero") || text_after(path, "/memfd:") ||
            text_after(path, "/SYSV") || text_after(path, "[anon_shmem:"));
}
