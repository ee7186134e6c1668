#include "libcore/symbol/code_map.h"

#include "libcore/base/text.h"

/* Code without a file is one module at address 0, so that its offsets are addresses. */
static const char *path_of(const struct region *region)
{
    return region->path ?: "[anonymous]";
}

void code_map_free(struct code_map *map)
{
    vec_each (slot, &map->modules) {
        map_free_with(&(*slot)->rules, cfi_rule_free);
        map_free(&(*slot)->epilogues);
        image_close((*slot)->image);
        free((char *)(*slot)->module.path);
        free(*slot);
    }
    vec_free(&map->modules);
    vec_free(&map->ranges);
}

struct code_module *code_map_find_module(const struct code_map *map, const struct region *region)
{
    vec_each (module, &map->modules)
        if ((*module)->inode == region->inode && (*module)->device == region->device &&
            strcmp((*module)->module.path, path_of(region)) == 0)
            return *module;
    return NULL;
}

static uint64_t load_address_of(const struct region *region, const struct image *image)
{
    uint64_t offset;
    if (image && image_code_offset(image, region->file_offset, &offset))
        return region->start - offset;
    if (region_has_file(region))
        return region->start - region->file_offset;
    return 0;
}

struct code_module *code_map_add_module(struct code_map *map, const struct region *region, int fd)
{
    struct image *image = image_open(fd);
    if (image && !image_code_offset(image, region->file_offset, &(uint64_t){0})) {
        image_close(image);
        image = NULL;
    }
    const uint64_t load_address = load_address_of(region, image);
    struct code_module *module =
        NEW(struct code_module, .number = (uint32_t)map->modules.count, .image = image,
            .device = region->device, .inode = region->inode);
    module->module = (struct module){
        .path = alloc_text(path_of(region)),
        .load_address = load_address,
        .end_address = image ? load_address + image_extent(image) : region->end,
        .fd = image ? image_fd(image) : -1,
        .debug_fd = -1,
    };
    text_copy(module->module.build_id, BUILD_ID_TEXT_SIZE, image ? image_build_id(image) : "");
    return *vec_push(&map->modules, module);
}

/* The index of the first range that ends after an address. */
static size_t first_ending_after(const struct code_map *map, uint64_t address)
{
    return vec_partition(&map->ranges, i, map->ranges.items[i].end <= address);
}

void code_map_add_range(struct code_map *map, const struct region *region,
                        struct code_module *module)
{
    vec_reserve(&map->ranges, map->ranges.count + 2);
    struct code_range *ranges = map->ranges.items;
    const size_t first = first_ending_after(map, region->start);
    size_t end = first;
    while (end < map->ranges.count && ranges[end].start < region->end)
        end++;

    /* The ranges from `first` to `end` give way to the new one and what sticks out beside it. */
    struct code_range pieces[3];
    size_t count = 0;
    if (first < end && ranges[first].start < region->start) {
        pieces[count] = ranges[first];
        pieces[count++].end = region->start;
    }
    pieces[count++] = (struct code_range){region->start, region->end,
                                          load_address_of(region, module->image), module};
    if (first < end && ranges[end - 1].end > region->end) {
        pieces[count] = ranges[end - 1];
        pieces[count++].start = region->end;
    }
    memmove(&ranges[first + count], &ranges[end], (map->ranges.count - end) * sizeof *ranges);
    memcpy(&ranges[first], pieces, count * sizeof *ranges);
    map->ranges.count += count - (end - first);
}

void code_map_forget_ranges(struct code_map *map)
{
    map->ranges.count = 0;
}

const struct code_range *code_map_find(const struct code_map *map, uint64_t address)
{
    const size_t index = first_ending_after(map, address);
    return index < map->ranges.count && map->ranges.items[index].start <= address
               ? &map->ranges.items[index]
               : NULL;
}

bool code_map_is_compat(const struct code_map *map, uint64_t address)
{
    const struct code_range *range = code_map_find(map, address);
    return range && range->module->image &&
           image_layout(range->module->image)->word_size == sizeof(uint32_t);
}

enum epilogue code_map_epilogue(const struct code_map *map, const struct code_range *range,
                                uint64_t address)
{
    if (range->module->image || !map->fileless.read)
        return EPILOGUE_NONE;
    union map_value *known = map_put(&range->module->epilogues, address);
    uint8_t code[EPILOGUE_SIZE];
    if (!known->number)
        known->number = 1 + (map->fileless.read(map->fileless.context, address, code, sizeof code)
                                 ? arch_epilogue(code)
                                 : EPILOGUE_NONE);
    return (enum epilogue)(known->number - 1);
}

const struct cfi_rule *code_range_rule(const struct code_range *range, uint64_t address,
                                       const struct abi *abi)
{
    struct code_module *module = range->module;
    const uint64_t offset = address - range->load_address;
    if (!module->image)
        return NULL;
    const union map_value *known = map_find(&module->rules, offset);
    if (known)
        return known->pointer;
    struct cfi_rule *rule = cfi_rule_find(module->image, offset, abi);
    map_put(&module->rules, offset)->pointer = rule;
    return rule;
}
