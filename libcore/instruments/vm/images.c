/*
 * The segments of each program and library. Its headers are nearly always in the process's
 * memory, where they can be had in one go, and also when the file is deleted or its mount is dead.
 */

#include "libcore/base/vec_index.h"
#include "libcore/instruments/vm/scan_steps.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/symbol/image.h"

enum { HEADERS_IN_MEMORY = 4096, HEADERS_IN_FILE = 65536 };

/* Takes over the descriptor. */
static bool add_image(struct region_evidence *evidence, const struct region *code, int fd)
{
    struct image *image = image_open(fd);
    const bool is_sound = image && image_layout(image)->count;
    if (is_sound)
        vec_push(&evidence->images, (struct mapped_image){.device = code->device,
                                                          .inode = code->inode,
                                                          .layout = *image_layout(image)});
    image_close(image);
    return is_sound;
}

/* A library of nothing but data has no code, but still more than one segment. */
static bool may_be_of_image(const struct region_map *map, const struct region *region)
{
    return region->protection & PROTECT_EXECUTE ||
           (region > map->regions.items && !region->shared && region[-1].inode == region->inode &&
            region[-1].protection != region->protection);
}

/* Or 0. */
static uint64_t address_of_headers(const struct region_map *map, const struct region *code)
{
    const struct region *first = code;
    while (first->file_offset && first > map->regions.items && first[-1].inode == code->inode)
        first--;
    return first->file_offset || first->is_device ? 0 : first->start;
}

void region_scan_find_images(struct page_reader *pages, const struct region_map *map,
                             struct region_evidence *evidence)
{
    AUTO_MAP struct map seen = {0};
    AUTO_VEC VEC(const struct region *) codes = {0};
    AUTO_VEC VEC(uint64_t) addresses = {0};
    vec_each (region, &map->regions) {
        if (!region_has_file(region) || !may_be_of_image(map, region))
            continue;
        const struct region **code =
            vec_find_or_add(&codes, &seen, hash_mix(region->device, region->inode), region);
        *code = region->protection & PROTECT_EXECUTE ? region : *code;
        if (addresses.count < codes.count)
            vec_push(&addresses, address_of_headers(map, region));
    }
    AUTO_FREE char *headers = alloc_resize(NULL, codes.count, HEADERS_IN_MEMORY);
    pages_read_if_resident(pages, addresses.items, codes.count, HEADERS_IN_MEMORY, headers);

    /* No file is tried after one that does not answer. */
    struct read_result result = {.blocked = pages->failure.blocked};
    for (size_t i = 0; i < codes.count; i++)
        if (!add_image(evidence, codes.items[i],
                       fd_of_bytes(headers + i * HEADERS_IN_MEMORY, HEADERS_IN_MEMORY)) &&
            !result.blocked && codes.items[i]->protection & PROTECT_EXECUTE)
            add_image(evidence, codes.items[i],
                      maps_open_file(pages->reader, pages->tid, codes.items[i], HEADERS_IN_FILE,
                                     &result));
}
