#include "libcore/instruments/heap/module_map.h"

#include "libcore/symbol/demangle.h"
#include "libcore/symbol/symbols.h"

static void take_module(void *module_map, const struct event *event)
{
    symbolizer_take(((struct module_map *)module_map)->symbolizer, event);
}

struct module_map *module_map_new(pid_t pid)
{
    struct module_map *module_map =
        NEW(struct module_map, .pid = pid, .tid = pid, .symbolizer = symbolizer_new(NULL));
    module_cache_init(&module_map->modules, (struct event_sink){take_module, module_map});
    return module_map;
}

static void free_symbols(void *symbols)
{
    symbol_table_free(symbols);
    free(symbols);
}

void module_map_free(struct module_map *module_map)
{
    if (!module_map)
        return;
    map_free_with(&module_map->symbols, free_symbols);
    module_cache_free(&module_map->modules);
    symbolizer_free(module_map->symbolizer);
    vec_free(&module_map->images);
    intern_free(&module_map->texts);
    free(module_map);
}

struct code_range module_map_load(struct module_map *module_map, const struct region *code)
{
    return module_cache_load(&module_map->modules, module_map->pid, module_map->tid, code);
}

void module_map_set_regions(struct module_map *module_map, const struct region_map *map)
{
    module_map->images.count = 0;
    vec_each (region, &map->regions) {
        if (!(region->protection & PROTECT_EXECUTE) || !region_has_file(region))
            continue;
        const struct code_range code = module_map_load(module_map, region);
        const uint64_t start = code.load_address;
        if (code.module->image &&
            (!module_map->images.count ||
             module_map->images.items[module_map->images.count - 1].range.end <= start))
            vec_push(
                &module_map->images,
                (struct placed_image){.range = {start, start + image_extent(code.module->image)},
                                      .code = {region->start, region->end},
                                      .module = code.module});
    }
}

const struct placed_image *module_map_find(const struct module_map *module_map, uint64_t address)
{
    const struct placed_image *images = module_map->images.items;
    const size_t index = vec_partition(&module_map->images, i, images[i].range.end <= address);
    return index < module_map->images.count && images[index].range.start <= address ? &images[index]
                                                                                    : NULL;
}

const char *module_map_symbol(struct module_map *module_map, uint64_t address, uint64_t *offset)
{
    const struct placed_image *placed = module_map_find(module_map, address);
    if (!placed)
        return NULL;
    const struct image *image = placed->module->image;
    union map_value *table = map_put(&module_map->symbols, placed->module->number);
    if (!table->pointer) {
        table->pointer = NEW(struct symbol_table, .has_variables = true);
        symbol_table_add(table->pointer, image, image_base(image));
    }
    const struct symbol *symbol = symbol_table_find(table->pointer, address - placed->range.start);
    if (!symbol)
        return NULL;
    AUTO_FREE char *name = demangle(symbol->name);
    *offset = address - placed->range.start - symbol->offset;
    return intern_text(&module_map->texts, name);
}

static bool is_writable(const struct image *image, uint64_t offset)
{
    const struct image_layout *layout = image_layout(image);
    for (const struct segment *segment = layout->segments;
         segment < layout->segments + layout->count; segment++)
        if (image_base(image) + offset - segment->address < segment->memory_size)
            return segment->protection & PROTECT_WRITE;
    return false;
}

size_t module_map_read(const struct module_map *module_map, const struct memory *memory,
                       uint64_t address, void *out, size_t size)
{
    const struct placed_image *placed = module_map_find(module_map, address);
    if (!placed)
        return 0;
    const uint64_t offset = address - placed->range.start;
    return is_writable(placed->module->image, offset) &&
                   memory->read(memory->context, address, out, size)
               ? size
               : image_read(placed->module->image, offset, out, size);
}
