#include "libcore/unwind/code_module.h"

#include "libcore/base/text.h"

/* Code without a file is one module at address 0, so that its offsets are addresses. */
static const char *path_of(const struct region *region)
{
    return region->path ?: "[anonymous]";
}

void code_module_free(struct code_module *module)
{
    map_free_with(&module->rules, cfi_rule_free);
    map_free(&module->epilogues);
    image_close(module->image);
    free((char *)module->module.path);
    free(module);
}

bool code_module_is_of(const struct code_module *module, const struct region *region)
{
    return module->inode == region->inode && module->device == region->device &&
           strcmp(module->module.path, path_of(region)) == 0;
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

struct code_module *code_module_new(uint32_t number, const struct region *region, int fd)
{
    struct image *image = image_open(fd);
    if (image && !image_code_offset(image, region->file_offset, &(uint64_t){0})) {
        image_close(image);
        image = NULL;
    }
    const uint64_t load_address = load_address_of(region, image);
    struct code_module *module = NEW(struct code_module, .number = number, .image = image,
                                     .device = region->device, .inode = region->inode);
    module->module = (struct module){
        .path = alloc_text(path_of(region)),
        .load_address = load_address,
        .end_address = image ? load_address + image_extent(image) : region->end,
        .fd = image ? image_fd(image) : -1,
        .debug_fd = -1,
    };
    text_copy(module->module.build_id, BUILD_ID_TEXT_SIZE, image ? image_build_id(image) : "");
    return module;
}

struct code_range code_module_range(struct code_module *module, const struct region *region)
{
    return (struct code_range){.start = region->start,
                               .end = region->end,
                               .load_address = load_address_of(region, module->image),
                               .module = module,
                               .may_be_jit = !module->image &&
                                             !text_after(module->module.path, "[vsyscall]")};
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
