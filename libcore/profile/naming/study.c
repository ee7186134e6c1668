#include "libcore/profile/naming/study.h"

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/record/counter.h"

#define TIMEOUT_NS (300 * MILLISECOND_NS)
#define MAX_COPIED_BYTES (UINT64_C(1) << 30)

struct study *study_new(const struct study_options *options)
{
    struct study *study =
        NEW(struct study, .options = options, .is_att = options->is_att,
            .symbolizer = symbolizer_new(&options->search), .reader.timeout_ns = TIMEOUT_NS);
    sample_log_init(&study->log);
    study->sources = (struct sources){&study->reader, &options->remappings};
    return study;
}

static void free_routine(void *routine)
{
    if (routine)
        vec_free(&((struct routine *)routine)->instructions);
    free(routine);
}

void study_free(struct study *study)
{
    sample_log_free(&study->log);
    symbolizer_free(study->symbolizer);
    map_free(&study->module_numbers);
    map_free_with(&study->routines, free_routine);
    map_free(&study->places.numbers);
    reader_close(&study->reader);
    sources_free(&study->sources);
    free(study);
}

void study_free_indirect(struct study **study)
{
    study_free(*study);
}

void study_take(void *context, const struct event *event)
{
    struct study *study = context;
    sample_log_take(&study->log, event);
    if (study->copy.take && event->kind != EVENT_END)
        event_send(study->copy, *event);
}

static bool has_build_id(const struct function *function)
{
    return function->module && *function->module->build_id;
}

/* The file at the recorded path is used only if it is of the same build. */
static struct frame frame_in(struct study *study, const struct module *module, uint64_t offset)
{
    uint64_t *number = &map_put(&study->module_numbers, (uintptr_t)module)->number;
    if (!*number) {
        struct module local = *module;
        struct image *image = image_open(
            *module->path == '/' ? reader_open(&study->reader, module->path, 0, MAX_COPIED_BYTES,
                                               &(struct read_result){0})
                                 : -1);
        local.fd =
            image && strcmp(image_build_id(image), module->build_id) == 0 ? image_fd(image) : -1;
        symbolizer_take(study->symbolizer, &(struct event){EVENT_MODULE, .module = &local});
        image_close(image);
        *number = study->module_numbers.count;
    }
    return (struct frame){offset, (uint32_t)*number - 1};
}

static const struct place *local_place(struct study *study, const struct place *known,
                                       uint64_t offset)
{
    const struct namer namer = symbolizer_namer(study->symbolizer);
    const struct function *function = place_outermost(known)->function;
    if (!has_build_id(function) || (function->name && known->file))
        return NULL;
    const struct place *place =
        namer.name(namer.context, frame_in(study, function->module, offset));
    const bool has_name = place_outermost(place)->function->name;
    return (has_name && !function->name) ||
                   (place->file && !known->file && (has_name || !function->name))
               ? place
               : NULL;
}

struct naming study_add_names(struct study *study)
{
    const struct event_sink sink = {study_take, study};
    const struct sample_log *log = &study->log;
    struct naming naming = {0};
    study->places.count = (int64_t)log->stacks.places.count;
    for (size_t i = 0, count = log->stacks.places.count; i < count; i++) {
        const struct numbered_place known = log->stacks.places.items[i];
        if (!known.frame.offset || known.frame.module == MODULE_REMARK)
            continue;
        const struct place *place = local_place(study, known.place, known.frame.offset);
        naming.unnamed += !place_outermost(place ?: known.place)->function->name;
        if (!place)
            continue;
        struct named_place named = place_sender_describe(&study->places, sink, place);
        named.replaces = (int64_t)i + 1;
        place_sender_add(&study->places, sink, &named);
        naming.improved++;
    }
    for (size_t i = 0, count = log->codes.count; i < count; i++) {
        const struct logged_code logged = log->codes.items[i];
        if (local_place(study, log->stacks.places.items[logged.code.rows->place].place,
                        logged.start))
            routine_send(&study->places, sink, symbolizer_namer(study->symbolizer),
                         frame_in(study, logged.function->module, logged.start), logged.code);
    }
    return naming;
}

static const struct routine *find_routine(struct study *study, const struct function *function,
                                          bool reads_files)
{
    const struct logged_code *logged = sample_log_code(&study->log, function);
    const bool is_att = study->is_att;
    struct routine routine = {0};
    const bool has_file =
        has_build_id(function) || map_find(&study->module_numbers, (uintptr_t)function->module);
    if (!logged && !(reads_files && has_file))
        return NULL;
    union map_value *slot = map_put(&study->routines, (uintptr_t)function | is_att);
    if (!slot->pointer &&
        (logged ? routine_of_log(&routine, &study->log, logged, is_att)
                : routine_read(&routine, study->symbolizer,
                               frame_in(study, function->module, function->offset), is_att, 0))) {
        routine.function = function;
        slot->pointer = alloc_copy(&routine, sizeof routine);
    }
    return slot->pointer;
}

static const struct routine *find_logged_routine(void *study, const struct function *function)
{
    return find_routine(study, function, false);
}

struct breakdown_source study_source(struct study *study, const struct profile *profile,
                                     const struct lens *lens)
{
    return (struct breakdown_source){profile, &study->log.setup,   study->log.stacks.list.namer,
                                     lens,    find_logged_routine, study};
}

const char *study_skid_notice(const struct study *study, const struct breakdown_source *source)
{
    const struct sampling_setup *setup = &study->log.setup;
    const struct counter *counter =
        setup->event ? counter_find(setup->event, &(struct error){0}) : NULL;
    const bool is_by_interrupt =
        counter ? counter_is_hardware(counter) || counter->unit == COUNTS_NANOSECONDS
                : setup->unit_ns && !setup->is_exact;
    return is_by_interrupt && source->profile->weight
               ? "a sample mostly lands on the instruction after the slow one"
               : NULL;
}

bool study_annotate(struct study *study, const struct breakdown_source *source,
                    const struct function *function, struct annotation *annotation,
                    struct buffer *notes, struct error *error)
{
    const struct routine *routine = find_routine(study, function, true);
    if (!routine)
        return fail(error, ERROR_FAILED, "there is no code of %.200s: %s",
                    function->short_name ?: "that function",
                    function_is_kernel(function) ? "the kernel's is not recorded"
                    : has_build_id(function)
                        ? "it was not hot; give a file of the same build with --symbols"
                        : "it is not recorded, and has no file with a build id");
    annotation_build(annotation, routine, source);
    sources_fill(&study->sources, annotation, notes);
    return true;
}

static int compare_extents(const void *left, const void *right)
{
    return COMPARE(((const struct code_extent *)left)->start,
                   ((const struct code_extent *)right)->start);
}

bool study_open_program(struct study *study, const char *path, extent_list *functions,
                        struct error *error)
{
    struct image *image = image_open_path(path);
    struct module module = {path, .fd = image ? image_fd(image) : -1, .debug_fd = -1};
    text_copy(module.build_id, sizeof module.build_id, image ? image_build_id(image) : "");
    const bool has_code = image && image_machine(image) && image_layout(image)->count;
    symbolizer_take(study->symbolizer, &(struct event){EVENT_MODULE, .module = &module});
    image_close(image);
    if (!has_code)
        return fail(error, ERROR_FAILED,
                    "%s has no code that can be read; give a program or a library", path);
    symbolizer_list_functions(study->symbolizer, 0, functions);
    vec_sort(functions, compare_extents);
    size_t kept = 0;
    vec_each (function, functions)
        if (!kept || function->start - functions->items[kept - 1].start >=
                         MAX(functions->items[kept - 1].size, 1))
            functions->items[kept++] = *function;
    functions->count = kept;
    return true;
}

const struct function *study_find_function(struct study *study, const extent_list *functions,
                                           const pattern_list *patterns)
{
    const struct namer namer = symbolizer_namer(study->symbolizer);
    vec_each (extent, functions) {
        const struct function *function =
            place_outermost(namer.name(namer.context, (struct frame){extent->start}))->function;
        map_put(&study->module_numbers, (uintptr_t)function->module)->number = 1;
        if (patterns_match_function(patterns, function))
            return function;
    }
    return NULL;
}
