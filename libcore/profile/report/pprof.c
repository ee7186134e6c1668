/* A profile as the protocol buffer that pprof reads. The numbers are those of its profile.proto. */

#include "libcore/base/text.h"
#include "libcore/base/varint.h"
#include "libcore/base/vec_index.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/profile/report/report.h"

enum {
    SAMPLE_TYPE = 1,
    SAMPLE,
    MAPPING,
    LOCATION,
    FUNCTION,
    STRING,
    TIME = 9,
    DURATION,
    PERIOD_TYPE,
    PERIOD
};

struct mapping {
    const struct module *module;
    uint64_t size;
};

struct pprof_writer {
    struct buffer *out;
    struct intern_pool strings;
    struct map locations, functions, mapping_index; /* ids count from 1 */
    VEC(struct mapping) mappings;
};

static void add_number(struct buffer *out, unsigned field, uint64_t number)
{
    varint_add(out, field << 3);
    varint_add(out, number);
}

static void add_bytes(struct buffer *out, unsigned field, const void *bytes, size_t size)
{
    varint_add(out, field << 3 | 2);
    varint_add(out, size);
    buffer_add(out, bytes, size);
}

/* Fields 1, 2 and so on of a message that has only numbers. */
#define add_numbers(out, ...)                                                                      \
    add_each(out, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

static void add_each(struct buffer *out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (numbers[i])
            add_number(out, (unsigned)i + 1, numbers[i]);
}

static void end_message(struct buffer *out, unsigned field, struct buffer *message)
{
    add_bytes(out, field, message->data, message->size);
    message->size = 0;
}

/* Names end up on a terminal, and the reader takes them as they are. */
static uint64_t string(struct pprof_writer *writer, const char *text)
{
    AUTO_BUFFER struct buffer safe = {0};
    text_escape(&safe, text ?: "");
    return intern(&writer->strings, safe.data, safe.size);
}

static uint64_t function_id(struct pprof_writer *writer, const struct source_location *location)
{
    uint64_t *id = &map_put(&writer->functions,
                            hash_mix((uintptr_t)location->function, (uintptr_t)location->file))
                        ->number;
    AUTO_BUFFER struct buffer name = {0};
    AUTO_BUFFER struct buffer message = {0};
    if (*id)
        return *id;
    *id = writer->functions.count;
    location_add_label(&name, location, true);
    const uint64_t label = string(writer, location->function->name ?: buffer_text(&name));
    add_numbers(&message, *id, label, 0, string(writer, location->file));
    end_message(writer->out, FUNCTION, &message);
    return *id;
}

static uint64_t location_id(struct pprof_writer *writer, const struct stack_step *step)
{
    enum { LINE = 4 };
    const struct module *module = step->location->function->module;
    uint64_t *id =
        &map_put(&writer->locations, hash_mix((uintptr_t)step->location, step->offset))->number;
    AUTO_BUFFER struct buffer line = {0};
    AUTO_BUFFER struct buffer message = {0};
    if (*id)
        return *id;
    *id = writer->locations.count;
    struct mapping *mapping = module ? vec_find_or_add(&writer->mappings, &writer->mapping_index,
                                                       (uintptr_t)module, (struct mapping){module})
                                     : NULL;
    if (mapping)
        mapping->size = MAX(mapping->size, step->offset + 1);
    add_numbers(&message, *id, mapping ? (uint64_t)(mapping - writer->mappings.items) + 1 : 0,
                mapping ? module->load_address + step->offset : 0);
    add_numbers(&line, function_id(writer, step->location), step->location->line);
    end_message(&message, LINE, &line);
    end_message(writer->out, LOCATION, &message);
    return *id;
}

static void add_sample(struct pprof_writer *writer, const struct prof_report *report,
                       const struct stack_cursor *cursor)
{
    enum { LOCATION_ID = 1, VALUE, LABEL };
    const struct profile_entry *entry = cursor->entry;
    const struct profile_thread *thread = &cursor->profile->threads.items[entry->thread];
    AUTO_BUFFER struct buffer message = {0};
    AUTO_BUFFER struct buffer part = {0};
    for (size_t i = cursor->steps.count; i-- > 0;)
        varint_add(&part, location_id(writer, &cursor->steps.items[i]));
    end_message(&message, LOCATION_ID, &part);
    varint_add(&part, entry->count);
    if (report->log->setup.event)
        varint_add(
            &part,
            (uint64_t)value_rounded(cost_amount(&report->log->setup, entry->weight)).integer);
    end_message(&message, VALUE, &part);
    add_numbers(&part, string(writer, "thread"), string(writer, thread->name));
    end_message(&message, LABEL, &part);
    add_numbers(&part, string(writer, "tid"), 0, (uint64_t)thread->tid);
    end_message(&message, LABEL, &part);
    add_numbers(&part, string(writer, "pid"), 0, (uint64_t)thread->pid);
    end_message(&message, LABEL, &part);
    end_message(writer->out, SAMPLE, &message);
}

static void add_types(struct pprof_writer *writer, const struct sampling_setup *setup)
{
    AUTO_BUFFER struct buffer message = {0};
    add_numbers(&message, string(writer, "samples"), string(writer, "count"));
    end_message(writer->out, SAMPLE_TYPE, &message);
    if (!setup->event)
        return;
    add_numbers(
        &message,
        string(writer, setup->unit_ns ? (setup->has_all_states ? "wall" : "cpu") : setup->event),
        string(writer, setup->unit_ns      ? "nanoseconds"
                       : setup->unit_bytes ? "bytes"
                                           : "count"));
    add_bytes(writer->out, SAMPLE_TYPE, message.data, message.size);
    end_message(writer->out, PERIOD_TYPE, &message);
    add_number(writer->out, PERIOD, (uint64_t)setup->unit_ns);
}

/* pprof takes the first mapping for the program. */
static void add_program(struct pprof_writer *writer, const struct sample_log *log)
{
    vec_each (numbered, &log->stacks.locations) {
        const struct module *module = numbered->location->function->module;
        if (module && *module->path == '/' && !strstr(text_base_name(module->path), ".so")) {
            (void)vec_find_or_add(&writer->mappings, &writer->mapping_index, (uintptr_t)module,
                                  (struct mapping){module});
            return;
        }
    }
}

void prof_write_pprof(struct buffer *out, const struct prof_report *report)
{
    const struct profile *profile = report->source.profile;
    AUTO_STACK_CURSOR struct stack_cursor cursor = {
        .profile = profile, .namer = report->source.namer, .filter = report->source.filter};
    AUTO_BUFFER struct buffer message = {0};
    struct pprof_writer writer = {out};
    string(&writer, "");
    add_types(&writer, &report->log->setup);
    add_program(&writer, report->log);
    while (stack_cursor_next(&cursor))
        add_sample(&writer, report, &cursor);
    /* The four flags say that a mapping has its names and lines, so pprof opens no file. */
    vec_each (mapping, &writer.mappings) {
        const struct module *module = mapping->module;
        add_numbers(&message, (uint64_t)(mapping - writer.mappings.items) + 1, module->load_address,
                    module->load_address + mapping->size, 0, string(&writer, module->path),
                    string(&writer, module->build_id), true, true, true, true);
        end_message(out, MAPPING, &message);
    }
    vec_each (text, &writer.strings.entries)
        add_bytes(out, STRING, text->bytes, text->size);
    add_number(out, TIME, (uint64_t)profile->started_ns);
    add_number(out, DURATION, (uint64_t)profile->elapsed_ns);
    intern_free(&writer.strings);
    map_free(&writer.locations);
    map_free(&writer.functions);
    map_free(&writer.mapping_index);
    vec_free(&writer.mappings);
}
