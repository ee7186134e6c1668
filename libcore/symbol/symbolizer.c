#include "libcore/symbol/symbolizer.h"

#include <fcntl.h>

#include "libcore/base/buffer.h"
#include "libcore/symbol/demangle.h"
#include "libcore/symbol/lines.h"
#include "libcore/symbol/symbols.h"

#define DEBUG_DIRECTORY "/usr/lib/debug/.build-id"

struct named_module {
    struct module module;
    bool loaded;
    struct image *image, *debug_image;
    struct symbol_table symbols;
    struct line_table *lines;
    struct map places, functions; /* by offset */
};

struct symbolizer {
    VEC(struct named_module *) modules;
};

struct symbolizer *symbolizer_new(void)
{
    return alloc_zeroed(1, sizeof(struct symbolizer));
}

static void free_function(void *pointer)
{
    struct function *function = pointer;
    free((char *)function->name);
    free(function);
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    vec_each (slot, &symbolizer->modules) {
        struct named_module *module = *slot;
        map_free_with(&module->places, free);
        map_free_with(&module->functions, free_function);
        line_table_close(module->lines);
        symbol_table_free(&module->symbols);
        image_close(module->image);
        image_close(module->debug_image);
        close_fd(&module->module.fd);
        free((char *)module->module.path);
        free(module);
    }
    vec_free(&symbolizer->modules);
    free(symbolizer);
}

void symbolizer_add_module(struct symbolizer *symbolizer, const struct module *module)
{
    struct named_module *copy = NEW(struct named_module, .module = *module);
    copy->module.path = alloc_text(module->path);
    copy->module.fd = module->fd < 0 ? -1 : fcntl(module->fd, F_DUPFD_CLOEXEC, 0);
    vec_push(&symbolizer->modules, copy);
}

static struct image *open_debug_file(const char *build_id)
{
    if (strlen(build_id) <= 2)
        return NULL;
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, DEBUG_DIRECTORY "/%.2s/%s.debug", build_id, build_id + 2);
    struct image *image = image_open(open(buffer_text(&path), O_RDONLY | O_CLOEXEC));
    if (image && strcmp(image_build_id(image), build_id) != 0) {
        image_close(image);
        return NULL;
    }
    return image;
}

static void load(struct named_module *module)
{
    module->loaded = true;
    module->image = image_open(take_fd(&module->module.fd));
    if (!module->image)
        return;
    const uint64_t base = image_base(module->image);
    symbol_table_add(&module->symbols, module->image, base);
    module->lines = line_table_open(module->image);
    module->debug_image = module->lines ? NULL : open_debug_file(module->module.build_id);
    if (module->debug_image) {
        symbol_table_add(&module->symbols, module->debug_image, base);
        module->lines = line_table_open(module->debug_image);
    }
}

static const struct function *function_at(struct named_module *module, uint64_t offset)
{
    const struct symbol *symbol = symbol_table_find(&module->symbols, offset);
    uint64_t start = symbol ? symbol->offset : offset;
    /* The tables may take in more than a symbol does, and that rest is not the symbol's. */
    if (!symbol && module->image && image_function_start(module->image, offset, &start) &&
        symbol_table_find(&module->symbols, start))
        start = offset;

    union map_value *slot = map_put(&module->functions, start);
    if (!slot->pointer)
        slot->pointer = NEW(struct function, .name = symbol ? demangle(symbol->name) : NULL,
                            .module = &module->module, .offset = start);
    return slot->pointer;
}

static const struct place *place_of_remark(uint64_t remark)
{
    static const struct function functions[REMARK_COUNT] = {
        [REMARK_CUT] = {"[stack cut]"},
        [REMARK_RUNNING_UNSEEN] = {"[running, stack not seen]"},
        [REMARK_BLOCKED_UNSEEN] = {"[blocked, stack not seen]"},
    };
    static const struct place places[REMARK_COUNT] = {
        {.function = &functions[0]}, {.function = &functions[1]}, {.function = &functions[2]}};
    return &places[remark];
}

static const struct place *name_frame(void *context, struct frame frame)
{
    struct symbolizer *symbolizer = context;
    if (frame.module == MODULE_REMARK)
        return place_of_remark(frame.offset);
    struct named_module *module = symbolizer->modules.items[frame.module];
    if (!module->loaded)
        load(module);

    union map_value *slot = map_put(&module->places, frame.offset);
    if (!slot->pointer) {
        struct place *place = NEW(struct place, .function = function_at(module, frame.offset));
        if (module->lines)
            place->file = line_table_find(module->lines, image_base(module->image) + frame.offset,
                                          &place->line);
        slot->pointer = place;
    }
    return slot->pointer;
}

struct namer symbolizer_namer(struct symbolizer *symbolizer)
{
    return (struct namer){name_frame, symbolizer};
}
