/* Lays the ELF headers of programs and libraries over their mappings. */

#include "libcore/instruments/vm/model/classify.h"

struct load {
    const struct mapped_image *image;
    uint64_t page_size;
    struct image_load place;
};

static bool maps_image(const struct region *region, const struct mapped_image *image)
{
    return region->inode == image->inode && region->device == image->device && !region->shared;
}

static bool maps_segment(const struct load *load, const struct region *region,
                         const struct segment *segment)
{
    const uint64_t linked = region->start - load->place.bias;
    return linked >= page_start(segment->address, load->page_size) &&
           linked < segment->address + segment->file_size &&
           linked - segment->address == region->file_offset - segment->file_offset;
}

/* A program may also map an ELF file just to read it, so every segment has to be in its place. */
static bool begin_load(const struct region_map *map, const struct region *first, struct load *load)
{
    const struct image_layout *layout = &load->image->layout;
    const uint64_t bias = first->start - page_start(layout->segments[0].address, load->page_size);
    load->place = (struct image_load){.start = first->start, .end = first->end, .bias = bias};
    for (const struct segment *segment = layout->segments;
         segment < layout->segments + layout->count; segment++) {
        const struct region *region = region_map_find(map, bias + segment->address);
        const bool in_place =
            region && maps_image(region, load->image) &&
            (!(segment->protection & PROTECT_EXECUTE) || region->protection & PROTECT_EXECUTE);
        if (segment->file_size && !in_place)
            return false;
        const uint64_t end = bias + segment->address + segment->memory_size;
        load->place.end = MAX(load->place.end, page_end(end, load->page_size));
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
        const uint64_t linked = region->start - load->place.bias;
        const bool in_relro = linked >= page_start(layout->relro_start, load->page_size) &&
                              linked < layout->relro_end;
        return in_relro && !(region->protection & PROTECT_WRITE) ? REGION_RELRO : REGION_DATA;
    }
    return REGION_FILE;
}

/* The kernel puts others' mappings into the holes between a program's segments. */
static void add_bss(const struct load *load, const char *path, part_list *parts)
{
    const struct image_layout *layout = &load->image->layout;
    for (const struct segment *segment = layout->segments;
         segment < layout->segments + layout->count; segment++) {
        const uint64_t address = load->place.bias + segment->address;
        const uint64_t start = segment->file_size
                                   ? page_end(address + segment->file_size, load->page_size)
                                   : page_start(address, load->page_size);
        const uint64_t end = page_end(address + segment->memory_size, load->page_size);
        if (start < end)
            vec_push(parts, (struct region_part){
                                .start = start, .end = end, .type = REGION_BSS, .detail = path});
    }
}

void regions_locate_images(struct region_map *map, struct region_evidence *evidence)
{
    AUTO_MAP struct map images = {0};
    vec_each (image, &evidence->images)
        map_put(&images, hash_mix(image->device, image->inode))->pointer = image;

    struct load load = {0};
    vec_each (region, &map->regions) {
        if (!region->inode)
            continue;
        if (region->start >= load.place.end) {
            struct load next = {.image = map_get(&images, hash_mix(region->device, region->inode)),
                                .page_size = evidence->shape.page_size};
            if (!next.image || !begin_load(map, region, &next))
                continue;
            load = next;
            vec_push(&map->loads, load.place);
            add_bss(&load, region->path, &evidence->parts);
        }
        if (load.image && maps_image(region, load.image)) {
            region->type = file_part_type(&load, region);
            region->image = region->path;
        }
    }
}
