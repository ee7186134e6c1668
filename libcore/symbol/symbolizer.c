#include "libcore/symbol/symbolizer.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/symbol/demangle.h"
#include "libcore/symbol/go_table.h"
#include "libcore/symbol/lines.h"
#include "libcore/symbol/name_list.h"
#include "libcore/symbol/symbols.h"

struct named_module {
    struct module module;
    bool loaded, has_read_symbols;
    struct image *image, *debug_image;
    struct symbol_table symbols;
    struct line_table *lines;
    struct map locations, functions; /* by offset */
    struct map named_functions;      /* by hash: those that have only a name */
};

struct jit_map {
    int fd;
    struct name_list names;
};

struct symbolizer {
    struct debug_search search;
    VEC(struct named_module *) modules;
    struct named_module kernel, labelled;
    struct name_list kernel_names;
    struct map jit_maps; /* by pid */
    VEC(const char *) labels;
    struct map runtimes; /* a named_module for each, by its interned name */
    VEC(const struct source_location *) runtime_locations;
    struct intern_pool texts;
    VEC(void *) kept; /* locations and functions */
};

struct symbolizer *symbolizer_new(const struct debug_search *search)
{
    struct symbolizer *symbolizer = alloc_zeroed(1, sizeof *symbolizer);
    if (search)
        symbolizer->search = *search;
    symbolizer->labelled.module = (struct module){.fd = -1, .debug_fd = -1};
    symbolizer->kernel.module =
        (struct module){.path = "[kernel]", .fd = -1, .debug_fd = -1, .is_kernel = true};
    return symbolizer;
}

static void close_module(struct named_module *module)
{
    map_free(&module->locations);
    map_free(&module->functions);
    map_free(&module->named_functions);
    line_table_close(module->lines);
    symbol_table_free(&module->symbols);
    image_close(module->image);
    image_close(module->debug_image);
    close_fd(&module->module.fd);
    close_fd(&module->module.debug_fd);
}

static void free_module(void *module)
{
    close_module(module);
    free(module);
}

static void free_jit_map(void *pointer)
{
    struct jit_map *map = pointer;
    if (map) {
        close_fd(&map->fd);
        name_list_free(&map->names);
    }
    free(map);
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    vec_each (module, &symbolizer->modules)
        free_module(*module);
    map_free_with(&symbolizer->runtimes, free_module);
    vec_free(&symbolizer->runtime_locations);
    close_module(&symbolizer->kernel);
    close_module(&symbolizer->labelled);
    vec_free_all(&symbolizer->kept);
    vec_free(&symbolizer->modules);
    vec_free(&symbolizer->labels);
    name_list_free(&symbolizer->kernel_names);
    map_free_with(&symbolizer->jit_maps, free_jit_map);
    intern_free(&symbolizer->texts);
    free(symbolizer);
}

static struct source_location *new_location(struct symbolizer *symbolizer,
                                            const struct function *function)
{
    return *vec_push(&symbolizer->kept, NEW(struct source_location, .function = function));
}

/* A label has no module, and no file. */
static void add_runtime_location(struct symbolizer *symbolizer, const struct named_location *named)
{
    const char *path = intern_text(&symbolizer->texts, named->module);
    const char *name = intern_text(&symbolizer->texts, named->function);
    const char *file = intern_text(&symbolizer->texts, named->file);
    union map_value *slot = map_put(&symbolizer->runtimes, (uintptr_t)path);
    if (!slot->pointer)
        slot->pointer =
            NEW(struct named_module, .module = {.path = path, .fd = -1, .debug_fd = -1});
    struct named_module *module = slot->pointer;
    slot =
        map_put(&module->named_functions, hash_mix(hash_mix(0, (uintptr_t)name), (uintptr_t)file));
    if (!slot->pointer)
        slot->pointer = *vec_push(
            &symbolizer->kept, NEW(struct function, .name = name, .short_name = name,
                                   .module = path ? &module->module : NULL, .runtime_file = file));
    struct source_location *location = new_location(symbolizer, slot->pointer);
    location->file = file && *file ? file : NULL;
    location->line = (unsigned)named->line;
    vec_push(&symbolizer->runtime_locations, location);
}

void symbolizer_take(struct symbolizer *symbolizer, const struct event *event)
{
    if (event->kind == EVENT_MODULE) {
        struct named_module *copy = NEW(struct named_module, *event->module);
        copy->module.path = intern_text(&symbolizer->texts, event->module->path);
        copy->module.fd = copy_fd(event->module->fd);
        copy->module.debug_fd = copy_fd(event->module->debug_fd);
        vec_push(&symbolizer->modules, copy);
    } else if (event->kind == EVENT_LABEL) {
        vec_push(&symbolizer->labels, intern_text(&symbolizer->texts, event->text));
    } else if (event->kind == EVENT_RUNTIME_LOCATION) {
        add_runtime_location(symbolizer, event->location);
    } else if (event->kind == EVENT_JIT_MAP) {
        union map_value *slot = map_put(&symbolizer->jit_maps, (uint64_t)event->pid);
        free_jit_map(slot->pointer);
        slot->pointer = NEW(struct jit_map, .fd = copy_fd(event->fd));
    }
}

/* That takes long in a large program, and Go's functions are named without it. */
static void read_symbols(const struct symbolizer *symbolizer, struct named_module *module)
{
    const char *build_id = module->module.build_id;
    if (!module->image || module->has_read_symbols)
        return;
    module->has_read_symbols = true;
    const uint64_t base = image_base(module->image);
    symbol_table_add(&module->symbols, module->image, base);
    module->lines = line_table_open(module->image);
    if (!module->lines)
        module->debug_image = image_open(take_fd(&module->module.debug_fd))
                                  ?: debug_files_find(&symbolizer->search, build_id)
                                         ?: debug_files_open_mini(module->image);
    if (module->debug_image) {
        symbol_table_add(&module->symbols, module->debug_image, base);
        if (!symbolizer->search.skips_libc_lines || !module_is_libc(&module->module))
            module->lines = line_table_open(module->debug_image);
    }
}

/* Where the file itself is not to be had, one of the same build stands in. */
static struct named_module *loaded_module(const struct symbolizer *symbolizer, uint32_t number)
{
    struct named_module *module = symbolizer->modules.items[number];
    if (!module->loaded)
        module->image = image_open(take_fd(&module->module.fd))
                            ?: debug_files_find(&symbolizer->search, module->module.build_id);
    module->loaded = true;
    return module;
}

static struct go_table *go_table_of(const struct named_module *module)
{
    return module->image ? image_go_table(module->image) : NULL;
}

static struct function *new_function(struct symbolizer *symbolizer,
                                     const struct named_module *module, const char *symbol,
                                     uint64_t offset)
{
    struct function *function = NEW(
        struct function, .module = module->module.path ? &module->module : NULL, .offset = offset);
    if (symbol) {
        AUTO_FREE char *name = demangle(symbol);
        AUTO_FREE char *short_name = shorten_templates(name);
        function->name = intern_text(&symbolizer->texts, name);
        function->short_name = intern_text(&symbolizer->texts, short_name);
    }
    return *vec_push(&symbolizer->kept, function);
}

static struct function *function_named(struct symbolizer *symbolizer, struct named_module *module,
                                       const char *name, bool is_inlined)
{
    union map_value *slot = map_put(&module->named_functions, hash_bytes(name, strlen(name)));
    if (!slot->pointer) {
        struct function *function = slot->pointer = new_function(symbolizer, module, name, 0);
        function->is_inlined = is_inlined;
    }
    return slot->pointer;
}

/* The size is 0 if neither a symbol nor the unwind tables cover the offset. */
static struct code_extent find_function(const struct symbolizer *symbolizer,
                                        struct named_module *module, uint64_t offset,
                                        const char **name)
{
    struct go_function go;
    if (go_table_of(module) && go_table_find_function(go_table_of(module), offset, &go)) {
        *name = go.name;
        return go.extent;
    }
    read_symbols(symbolizer, module);
    const struct symbol *symbol = symbol_table_find(&module->symbols, offset);
    *name = symbol ? symbol->name : NULL;
    if (symbol)
        return (struct code_extent){symbol->offset, symbol->size};
    const struct code_extent *extent =
        module->image ? image_function_at(module->image, offset) : NULL;
    /* The tables may take in more than a symbol does, and that rest is not the symbol's. */
    return extent && !symbol_table_find(&module->symbols, extent->start)
               ? *extent
               : (struct code_extent){offset};
}

static struct function *function_at(struct symbolizer *symbolizer, struct named_module *module,
                                    uint64_t offset)
{
    const char *name;
    const uint64_t start = find_function(symbolizer, module, offset, &name).start;
    union map_value *slot = map_put(&module->functions, start);
    return slot->pointer ?: (slot->pointer = new_function(symbolizer, module, name, start));
}

/* Equal paths get equal pointers, whichever unit names them. */
static const char *path_of(struct symbolizer *symbolizer, const struct source_line *line)
{
    AUTO_BUFFER struct buffer path = {0};
    if (!line->file)
        return NULL;
    if (*line->file != '/' && line->directory && *line->directory == '/')
        buffer_printf(&path, "%s/", line->directory);
    buffer_add_text(&path, line->file);
    return intern_text(&symbolizer->texts, buffer_text(&path));
}

static struct source_location *location_in_file(struct symbolizer *symbolizer,
                                                struct named_module *module, uint64_t offset)
{
    struct source_line lines[MAX_INLINED] = {0};
    size_t count =
        go_table_of(module) ? go_table_find_lines(go_table_of(module), offset, lines) : 0;
    const bool is_go = count;
    if (!is_go)
        read_symbols(symbolizer, module);
    if (!is_go && module->lines)
        count = line_table_find(module->lines, image_base(module->image) + offset, lines);
    struct source_location *location = NULL;
    for (size_t i = 0; i < MAX(count, 1U); i++) {
        const struct source_location *outer = location;
        struct function *function = i ? function_named(symbolizer, module, lines[i].function, true)
                                      : function_at(symbolizer, module, offset);
        location = new_location(symbolizer, function);
        location->file = path_of(symbolizer, &lines[i]);
        location->line = lines[i].line;
        location->outer = outer;
        if (is_go && !function->runtime_file)
            function->runtime_file = location->file ?: "";
    }
    return location;
}

static struct source_location *location_in_module(struct symbolizer *symbolizer,
                                                  struct named_module *module, uint64_t offset)
{
    const struct jit_map *map =
        module->image ? NULL : map_get(&symbolizer->jit_maps, (uint64_t)module->module.pid);
    const char *name =
        map ? name_list_find(&map->names, module->module.load_address + offset) : NULL;
    return name ? new_location(symbolizer, function_named(symbolizer, module, name, false))
                : location_in_file(symbolizer, module, offset);
}

/* Kernel addresses are secret, so an address without a name is not shown. */
static const char *kernel_name(struct symbolizer *symbolizer, uint64_t address)
{
    if (!symbolizer->kernel.loaded) {
        AUTO_CLOSE int fd = shortage_check(open("/proc/kallsyms", O_RDONLY | O_CLOEXEC));
        name_list_read(&symbolizer->kernel_names, fd, true);
        symbolizer->kernel.loaded = true;
    }
    return name_list_find(&symbolizer->kernel_names, address) ?: "[unknown]";
}

static const struct source_location *name_frame(void *context, struct frame frame)
{
    struct symbolizer *symbolizer = context;
    if (frame.module == MODULE_PSEUDO)
        return location_of_pseudo((enum pseudo_frame)frame.offset);
    if (frame.module == MODULE_RUNTIME)
        return symbolizer->runtime_locations.items[frame.offset];
    const bool is_file = frame.module < symbolizer->modules.count;
    struct named_module *module = is_file ? loaded_module(symbolizer, frame.module)
                                  : frame.module == MODULE_LABEL ? &symbolizer->labelled
                                                                 : &symbolizer->kernel;

    /* Kernel labels and kernel addresses share a map: no label's number is that high. */
    union map_value *slot = map_put(&module->locations, frame.offset);
    if (slot->pointer || is_file)
        return slot->pointer
                   ?: (slot->pointer = location_in_module(symbolizer, module, frame.offset));
    const char *name = frame.module == MODULE_KERNEL ? kernel_name(symbolizer, frame.offset)
                                                     : symbolizer->labels.items[frame.offset];
    return slot->pointer =
               new_location(symbolizer, function_named(symbolizer, module, name, false));
}

void symbolizer_read_libc(struct symbolizer *symbolizer)
{
    for (uint32_t number = 0; number < symbolizer->modules.count; number++)
        if (module_is_libc(&symbolizer->modules.items[number]->module))
            read_symbols(symbolizer, loaded_module(symbolizer, number));
}

static void forget_renamed(struct symbolizer *symbolizer, struct named_module *module,
                           const struct jit_map *map)
{
    map_each (slot, &module->locations) {
        const struct source_location *location = slot->value.pointer;
        const char *name = name_list_find(&map->names, module->module.load_address + slot->key);
        if (location && name &&
            location->function != function_named(symbolizer, module, name, false))
            slot->value.pointer = NULL;
    }
}

void symbolizer_refresh(struct symbolizer *symbolizer)
{
    map_each (slot, &symbolizer->jit_maps) {
        struct jit_map *map = slot->value.pointer;
        if (!name_list_read(&map->names, map->fd, false))
            continue;
        vec_each (module, &symbolizer->modules)
            if (!(*module)->image && (uint64_t)(*module)->module.pid == slot->key)
                forget_renamed(symbolizer, *module, map);
    }
}

struct namer symbolizer_namer(struct symbolizer *symbolizer)
{
    return (struct namer){name_frame, symbolizer};
}

bool symbolizer_read_function(struct symbolizer *symbolizer, struct frame *frame,
                              struct function_code *code, struct buffer *bytes)
{
    struct named_module *module = loaded_module(symbolizer, frame->module);
    struct stat status;
    const char *name;
    const struct code_extent extent = find_function(symbolizer, module, frame->offset, &name);
    if (!module->image || !image_machine(module->image) || extent.size > MAX_FUNCTION_SIZE ||
        fstat(image_fd(module->image), &status) < 0)
        return false;
    bytes->size = 0;
    bytes->size =
        image_read(module->image, extent.start, buffer_reserve(bytes, extent.size), extent.size);
    *frame = (struct frame){.offset = extent.start, .module = frame->module};
    *code = (struct function_code){
        .machine = image_machine(module->image),
        .modified_ns = CLAMP(status.st_mtime, 0, INT64_MAX / SECOND_NS - 1) * SECOND_NS +
                       status.st_mtim.tv_nsec,
        .bytes = bytes->data,
        .size = bytes->size};
    return bytes->size;
}

void symbolizer_list_functions(struct symbolizer *symbolizer, uint32_t number,
                               extent_list *functions)
{
    struct named_module *module = loaded_module(symbolizer, number);
    read_symbols(symbolizer, module);
    if (go_table_of(module))
        go_table_list_functions(go_table_of(module), functions);
    vec_each (symbol, &module->symbols.symbols)
        vec_push(functions, (struct code_extent){symbol->offset, symbol->size});
    if (module->image)
        vec_each (extent, image_functions(module->image))
            vec_push(functions, *extent);
}
