/* The section and symbol of an address. */

#include "libcore/instruments/vm/scan_steps.h"
#include "libcore/symbol/debug_files.h"
#include "libcore/symbol/demangle.h"
#include "libcore/symbol/symbols.h"
#include "libcore/unwind/module_cache.h"

static void name_address(void *context, const struct event *event)
{
    struct region_scan *scan = context;
    struct address_facts *facts = &scan->address;
    if (event->kind == EVENT_NOTICE)
        vec_push(&scan->warnings, "a file does not answer, so the address may lack its symbol");
    struct image *image =
        event->kind == EVENT_MODULE ? image_open(copy_fd(event->module->fd)) : NULL;
    if (!image)
        return;
    struct image *debug =
        image_open(copy_fd(event->module->debug_fd)) ?: debug_files_open_mini(image);
    CLEANUP(symbol_table_free) struct symbol_table symbols = {.has_variables = true};
    symbol_table_add(&symbols, image, image_base(image));
    if (debug)
        symbol_table_add(&symbols, debug, image_base(image));

    const uint64_t offset = facts->linked_address - image_base(image);
    const char *section = image_section_at(image, offset);
    const struct symbol *symbol = symbol_table_find(&symbols, offset);
    facts->section = section ? intern_text(&scan->map.texts, section) : NULL;
    if (symbol) {
        AUTO_FREE char *name = demangle(symbol->name);
        facts->symbol = intern_text(&scan->map.texts, name);
        facts->symbol_offset = offset - symbol->offset;
    }
    image_close(debug);
    image_close(image);
}

/* The code of the image that an address belongs to, or NULL. */
static const struct region *find_code(const struct region_map *map, uint64_t address,
                                      uint64_t *bias)
{
    const struct region *region = region_map_find(map, address);
    if (region->type == REGION_KERNEL && strcmp(region->path, "[vdso]") == 0) {
        *bias = region->start;
        return region;
    }
    const size_t index = vec_partition(&map->loads, i, map->loads.items[i].end <= address);
    const struct image_load *load = index < map->loads.count ? &map->loads.items[index] : NULL;
    if (!load || address < load->start)
        return NULL;
    *bias = load->bias;
    for (const struct region *code = region_map_find(map, load->start);
         code < map->regions.items + map->regions.count && code->start < load->end; code++)
        if (code->type == REGION_TEXT)
            return code;
    return NULL;
}

void region_scan_locate(struct page_reader *pages, struct region_scan *scan)
{
    const uint64_t address = scan->options.address;
    struct address_facts *facts = &scan->address;
    uint64_t bias = 0;
    uint8_t state = PAGE_UNTOUCHED;
    const struct region *region = region_map_find(&scan->map, address);
    if (!region)
        return;
    /* Only the process's memory may have been denied, which this does not need. */
    pages->failure.error = pages->failure.blocked;
    facts->has_page_state = pages_read_states(pages, address, 1, &state);
    facts->page_state = state;
    if (facts->has_page_state && state == PAGE_UNTOUCHED && region_hides_swapped_pages(region))
        vec_push(&scan->warnings, "the page may be in swap, where shared memory looks untouched");

    const struct region *code = find_code(&scan->map, address, &bias);
    if (!code)
        return;
    CLEANUP(module_cache_free) struct module_cache modules;
    facts->image = code->path;
    facts->linked_address = address - bias;
    module_cache_init(&modules, (struct event_sink){name_address, scan});
    module_cache_load(&modules, scan->process.id.pid, pages->tid, code);
}
