#include "libcore/instruments/heap/atlas.h"

#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/target.h"
#include "libcore/symbol/demangle.h"
#include "libcore/symbol/symbols.h"

static void take_module(void *atlas, const struct event *event)
{
    symbolizer_take(((struct atlas *)atlas)->symbolizer, event);
}

struct atlas *atlas_new(pid_t pid)
{
    struct atlas *atlas = NEW(struct atlas, pid, pid, .symbolizer = symbolizer_new(NULL));
    code_tracker_init(&atlas->tracker, (struct event_sink){take_module, atlas});
    return atlas;
}

static void free_symbols(void *symbols)
{
    symbol_table_free(symbols);
    free(symbols);
}

void atlas_free(struct atlas *atlas)
{
    if (!atlas)
        return;
    map_free_with(&atlas->symbols, free_symbols);
    code_tracker_free(&atlas->tracker);
    symbolizer_free(atlas->symbolizer);
    vec_free(&atlas->images);
    intern_free(&atlas->texts);
    free(atlas);
}

static struct code_range add_code(struct atlas *atlas, const struct region *code)
{
    CLEANUP(code_map_free) struct code_map ranges = {0};
    code_tracker_add(&atlas->tracker, atlas->pid, atlas->tid, code, &ranges);
    return ranges.ranges.items[0];
}

uint32_t atlas_add_module(struct atlas *atlas, const struct region *code)
{
    return add_code(atlas, code).module->number;
}

void atlas_location(struct atlas *atlas, const struct region_map *map)
{
    atlas->images.count = 0;
    vec_each (region, &map->regions) {
        if (!(region->protection & PROTECT_EXECUTE) || !region_has_file(region))
            continue;
        const struct code_range code = add_code(atlas, region);
        const uint64_t start = code.load_address;
        if (code.module->image && (!atlas->images.count ||
                                   atlas->images.items[atlas->images.count - 1].range.end <= start))
            vec_push(&atlas->images,
                     (struct placed_image){{start, start + image_extent(code.module->image)},
                                           {region->start, region->end},
                                           code.module});
    }
}

bool atlas_refresh(struct atlas *atlas, const struct process_label *process, struct region_map *map,
                   struct error *error)
{
    struct read_result result = code_tracker_check_access(&atlas->tracker, atlas->pid);
    atlas->tid = proc_live_thread(atlas->pid);
    if (!result.error)
        result = maps_read(&atlas->tracker.reader, atlas->tid, "maps", map);
    if (result.error)
        return process_fail_read(process, "the memory", &result, error);
    if (!map->regions.count || !process_is_present(process->id))
        return process_fail_gone(process, error);
    atlas_location(atlas, map);
    return true;
}

const struct placed_image *atlas_find(const struct atlas *atlas, uint64_t address)
{
    const struct placed_image *images = atlas->images.items;
    const size_t index = vec_partition(&atlas->images, i, images[i].range.end <= address);
    return index < atlas->images.count && images[index].range.start <= address ? &images[index]
                                                                               : NULL;
}

const char *atlas_symbol(struct atlas *atlas, uint64_t address, uint64_t *offset)
{
    const struct placed_image *placed = atlas_find(atlas, address);
    if (!placed)
        return NULL;
    const struct image *image = placed->module->image;
    union map_value *table = map_put(&atlas->symbols, placed->module->number);
    if (!table->pointer) {
        table->pointer = NEW(struct symbol_table, .has_variables = true);
        symbol_table_add(table->pointer, image, image_base(image));
    }
    const struct symbol *symbol = symbol_table_find(table->pointer, address - placed->range.start);
    if (!symbol)
        return NULL;
    AUTO_FREE char *name = demangle(symbol->name);
    *offset = address - placed->range.start - symbol->offset;
    return intern_text(&atlas->texts, name);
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

size_t atlas_read(const struct atlas *atlas, const struct memory *memory, uint64_t address,
                  void *out, size_t size)
{
    const struct placed_image *placed = atlas_find(atlas, address);
    if (!placed)
        return 0;
    const uint64_t offset = address - placed->range.start;
    return is_writable(placed->module->image, offset) &&
                   memory->read(memory->context, address, out, size)
               ? size
               : image_read(placed->module->image, offset, out, size);
}
