#include "libcore/profile/naming/loaded_profile.h"

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/record/counter.h"

#define TIMEOUT_NS (300 * MILLISECOND_NS)
#define MAX_COPIED_BYTES (UINT64_C(1) << 30)

struct loaded_profile *loaded_profile_new(const struct loaded_profile_options *options)
{
    struct loaded_profile *loaded =
        NEW(struct loaded_profile, .options = options, .is_att = options->is_att,
            .symbolizer = symbolizer_new(&options->search), .reader.timeout_ns = TIMEOUT_NS);
    sample_log_init(&loaded->log);
    loaded->sources = (struct sources){&loaded->reader, &options->remappings};
    return loaded;
}

static void free_disassembly(void *disassembly)
{
    if (disassembly)
        vec_free(&((struct disassembly *)disassembly)->instructions);
    free(disassembly);
}

void loaded_profile_free(struct loaded_profile **pointer)
{
    struct loaded_profile *loaded = *pointer;
    profile_free(&loaded->profile);
    sample_log_free(&loaded->log);
    symbolizer_free(loaded->symbolizer);
    map_free(&loaded->module_numbers);
    map_free_with(&loaded->disassemblies, free_disassembly);
    map_free(&loaded->locations.numbers);
    reader_close(&loaded->reader);
    sources_free(&loaded->sources);
    free(loaded);
}

void loaded_profile_take(void *context, const struct event *event)
{
    struct loaded_profile *loaded = context;
    sample_log_take(&loaded->log, event);
    if (loaded->copy.take && event->kind != EVENT_END)
        event_send(loaded->copy, *event);
}

static bool has_build_id(const struct function *function)
{
    return function->module && *function->module->build_id;
}

/* The file at the recorded path is used only if it is of the same build. */
static struct frame frame_in(struct loaded_profile *loaded, const struct module *module,
                             uint64_t offset)
{
    uint64_t *number = &map_put(&loaded->module_numbers, (uintptr_t)module)->number;
    if (!*number) {
        struct module local = *module;
        struct image *image = image_open(
            *module->path == '/' ? reader_open(&loaded->reader, module->path, 0, MAX_COPIED_BYTES,
                                               &(struct read_result){0})
                                 : -1);
        local.fd =
            image && strcmp(image_build_id(image), module->build_id) == 0 ? image_fd(image) : -1;
        symbolizer_take(loaded->symbolizer, &(struct event){EVENT_MODULE, .module = &local});
        image_close(image);
        *number = loaded->module_numbers.count;
    }
    return (struct frame){.offset = offset, .module = (uint32_t)*number - 1};
}

static const struct source_location *
local_location(struct loaded_profile *loaded, const struct source_location *known, uint64_t offset)
{
    const struct namer namer = symbolizer_namer(loaded->symbolizer);
    const struct function *function = location_outermost(known)->function;
    if (!has_build_id(function) || (function->name && known->file))
        return NULL;
    const struct source_location *location =
        namer.name(namer.context, frame_in(loaded, function->module, offset));
    const bool has_name = location_outermost(location)->function->name;
    return (has_name && !function->name) ||
                   (location->file && !known->file && (has_name || !function->name))
               ? location
               : NULL;
}

struct naming_counts loaded_profile_add_names(struct loaded_profile *loaded)
{
    const struct event_sink sink = {loaded_profile_take, loaded};
    const struct sample_log *log = &loaded->log;
    struct naming_counts naming = {0};
    loaded->locations.count = (int64_t)log->stacks.locations.count;
    for (size_t i = 0, count = log->stacks.locations.count; i < count; i++) {
        const struct numbered_location known = log->stacks.locations.items[i];
        if (!known.frame.offset || known.frame.module == MODULE_PSEUDO)
            continue;
        const struct source_location *location =
            local_location(loaded, known.location, known.frame.offset);
        naming.unnamed += !location_outermost(location ?: known.location)->function->name;
        if (!location)
            continue;
        struct named_location named = location_sender_describe(&loaded->locations, sink, location);
        named.replaces = (int64_t)i + 1;
        location_sender_add(&loaded->locations, sink, &named);
        naming.improved++;
    }
    for (size_t i = 0, count = log->codes.count; i < count; i++) {
        const struct logged_code logged = log->codes.items[i];
        if (local_location(loaded, log->stacks.locations.items[logged.code.rows->location].location,
                           logged.start))
            disassembly_send(&loaded->locations, sink, symbolizer_namer(loaded->symbolizer),
                             frame_in(loaded, logged.function->module, logged.start), logged.code);
    }
    return naming;
}

static const struct disassembly *find_disassembly(struct loaded_profile *loaded,
                                                  const struct function *function, bool reads_files)
{
    const struct logged_code *logged = sample_log_code(&loaded->log, function);
    const bool is_att = loaded->is_att;
    struct disassembly disassembly = {0};
    const bool has_file =
        has_build_id(function) || map_find(&loaded->module_numbers, (uintptr_t)function->module);
    const bool has_only_lines = function->runtime_file && !function_has_offsets(function);
    if (!logged && !(reads_files && (has_file || has_only_lines)))
        return NULL;
    union map_value *slot = map_put(&loaded->disassemblies, (uintptr_t)function | is_att);
    if (!slot->pointer && has_only_lines)
        slot->pointer = NEW(struct disassembly, .function = function);
    if (!slot->pointer &&
        (logged
             ? disassembly_of_log(&disassembly, &loaded->log, logged, is_att)
             : disassembly_read(&disassembly, loaded->symbolizer,
                                frame_in(loaded, function->module, function->offset), is_att, 0))) {
        disassembly.function = function;
        slot->pointer = alloc_copy(&disassembly, sizeof disassembly);
    }
    return slot->pointer;
}

static const struct disassembly *find_logged_disassembly(void *loaded,
                                                         const struct function *function)
{
    return find_disassembly(loaded, function, false);
}

struct profile_source loaded_profile_source(struct loaded_profile *loaded,
                                            const struct profile *profile,
                                            const struct stack_filter *filter)
{
    return (struct profile_source){.profile = profile,
                                   .setup = &loaded->log.setup,
                                   .namer = loaded->log.stacks.list.namer,
                                   .filter = filter,
                                   .find_disassembly = find_logged_disassembly,
                                   .context = loaded};
}

struct prof_report loaded_profile_select(struct loaded_profile *loaded,
                                         const struct stack_filter *filter, bool splits_cpus)
{
    loaded->profile = sample_log_profile(&loaded->log, filter->range, splits_cpus);
    return (struct prof_report){.log = &loaded->log,
                                .source = loaded_profile_source(loaded, &loaded->profile, filter)};
}

const char *loaded_profile_skid_notice(const struct loaded_profile *loaded,
                                       const struct profile_source *source)
{
    const struct sampling_setup *setup = &loaded->log.setup;
    const struct counter *counter =
        setup->event ? counter_find(setup->event, &(struct error){0}) : NULL;
    const bool is_by_interrupt =
        counter ? counter_is_hardware(counter) || counter->unit == COUNTS_NANOSECONDS
                : setup->unit_ns && !setup->is_exact;
    return is_by_interrupt && source->profile->weight
               ? "a sample mostly lands on the instruction after the slow one"
               : NULL;
}

bool loaded_profile_annotate(struct loaded_profile *loaded, const struct profile_source *source,
                             const struct function *function, struct annotation *annotation,
                             struct buffer *notes, struct error *error)
{
    const struct disassembly *disassembly = find_disassembly(loaded, function, true);
    if (!disassembly)
        return fail(error, ERROR_FAILED, "there is no code of %.200s: %s",
                    function->short_name ?: "that function",
                    function_is_kernel(function) ? "the kernel's is not recorded"
                    : has_build_id(function)
                        ? "it was not hot; give a file of the same build with --symbols"
                        : "it is not recorded, and has no file with a build id");
    annotation_build(annotation, disassembly, source);
    sources_fill(&loaded->sources, annotation, notes);
    return true;
}

bool loaded_profile_open_program(struct loaded_profile *loaded, const char *path,
                                 extent_list *functions, struct error *error)
{
    struct image *image = image_open_path(path);
    struct module module = {path, .fd = image ? image_fd(image) : -1, .debug_fd = -1};
    text_copy(module.build_id, sizeof module.build_id, image ? image_build_id(image) : "");
    const bool has_code = image && image_machine(image) && image_layout(image)->count;
    symbolizer_take(loaded->symbolizer, &(struct event){EVENT_MODULE, .module = &module});
    image_close(image);
    if (!has_code)
        return fail(error, ERROR_FAILED,
                    "%s has no code that can be read; give a program or a library", path);
    symbolizer_list_functions(loaded->symbolizer, 0, functions);
    vec_sort(functions, code_extent_compare);
    size_t kept = 0;
    vec_each (function, functions)
        if (!kept || function->start - functions->items[kept - 1].start >=
                         MAX(functions->items[kept - 1].size, 1))
            functions->items[kept++] = *function;
    functions->count = kept;
    return true;
}

const struct function *loaded_profile_find_function(struct loaded_profile *loaded,
                                                    const extent_list *functions,
                                                    const pattern_list *patterns)
{
    const struct namer namer = symbolizer_namer(loaded->symbolizer);
    vec_each (extent, functions) {
        const struct function *function =
            location_outermost(namer.name(namer.context, (struct frame){.offset = extent->start}))
                ->function;
        map_put(&loaded->module_numbers, (uintptr_t)function->module)->number = 1;
        if (patterns_match_function(patterns, function))
            return function;
    }
    return NULL;
}
