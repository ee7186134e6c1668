/* A profile for other programs: folded stacks and JSON. */

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/report/json.h"
#include "libcore/tables/call_graph.h"
#include "libcore/tables/sample_report.h"

/* A semicolon would start a new frame. */
static void write_folded_name(struct buffer *out, const char *name)
{
    AUTO_BUFFER struct buffer escaped = {0};
    text_escape(&escaped, name);
    for (size_t i = 0; i < escaped.size; i++) {
        if (escaped.data[i] == ';')
            buffer_add_text(out, "\\x3b");
        else
            buffer_add_char(out, escaped.data[i]);
    }
}

void sample_write_folded(struct buffer *out, const struct sample_report *report)
{
    AUTO_CALL_TREE struct call_tree tree =
        call_tree_build(report->profile, report->namer, &report->shape);
    AUTO_BUFFER struct buffer name = {0};
    node_list path = {0};
    vec_each (leaf, &tree.nodes) {
        if (!leaf->self)
            continue;
        for (call_tree_trace(&tree, leaf, &path); path.count; name.size = 0) {
            const struct call_node *node = path.items[--path.count];
            if (node->place)
                function_add_label(&name, node->place->function, report->has_long_names);
            else
                buffer_printf(&name, "%s-%d", node->group->first.name, node->group->first.tid);
            write_folded_name(out, buffer_text(&name));
            buffer_add_char(out, path.count ? ';' : ' ');
        }
        buffer_printf(out, "%" PRIu64 "\n", leaf->self);
    }
    vec_free(&path);
}

static void write_frame(struct buffer *out, const struct stack_step *step)
{
    const struct place *place = step->place;
    const struct module *module = place->function->module;
    const bool is_kernel = function_is_kernel(place->function);
    json_open(out, NULL, '{');
    json_value(out, "function", value_text(place->function->name), UNIT_TEXT);
    json_value(out, "module", value_text(module ? module->path : NULL), UNIT_TEXT);
    json_value(out, "offset", value_if(module && !is_kernel, value_unsigned(step->offset)),
               UNIT_ADDRESS);
    json_value(out, "file", value_text(place->file), UNIT_TEXT);
    json_value(out, "line", value_if(place->file, value_integer(place->line)), UNIT_ID);
    json_value(out, "guessed", value_flag(step->guessed), UNIT_TEXT);
    json_value(out, "inlined", value_flag(place->function->is_inlined), UNIT_TEXT);
    json_value(out, "kernel", value_flag(is_kernel), UNIT_TEXT);
    json_close(out, '}');
}

static void write_stacks(struct buffer *out, const struct sample_report *report)
{
    const struct profile *profile = report->profile;
    AUTO_PROJECTOR struct projector projector = {profile, report->namer, &report->shape.lens};
    json_open(out, "stacks", '[');
    vec_each (entry, &profile->entries) {
        if (!projector_apply(&projector, entry))
            continue;
        json_open(out, NULL, '{');
        json_value(out, "tid", value_integer(profile->threads.items[entry->thread].tid), UNIT_ID);
        json_value(out, "count", value_unsigned(entry->weight), UNIT_COUNT);
        json_value(out, "running_count", value_unsigned(entry->running_weight), UNIT_COUNT);
        json_open(out, "frames", '[');
        vec_each (step, &projector.steps)
            write_frame(out, step);
        json_close(out, ']');
        json_close(out, '}');
    }
    json_close(out, ']');
}

static void write_threads(struct buffer *out, const struct profile *profile)
{
    json_open(out, "threads", '[');
    vec_each (thread, &profile->threads) {
        json_open(out, NULL, '{');
        json_value(out, "tid", value_integer(thread->tid), UNIT_ID);
        json_value(out, "pid", value_integer(thread->pid), UNIT_ID);
        json_value(out, "name", value_text(thread->name), UNIT_TEXT);
        json_value(out, "samples", value_unsigned(thread->weight), UNIT_COUNT);
        json_value(out, "running_samples", value_unsigned(thread->running_weight), UNIT_COUNT);
        json_close(out, '}');
    }
    json_close(out, ']');
}

static void write_modules(struct buffer *out, const struct profile *profile)
{
    json_open(out, "modules", '[');
    vec_each (module, &profile->modules) {
        json_open(out, NULL, '{');
        json_value(out, "path", value_text(module->path), UNIT_TEXT);
        json_value(out, "load_address", value_unsigned(module->load_address), UNIT_ADDRESS);
        json_value(out, "build_id", value_text(*module->build_id ? module->build_id : NULL),
                   UNIT_TEXT);
        json_close(out, '}');
    }
    json_close(out, ']');
}

void sample_write_json(struct buffer *out, const struct sample_report *report)
{
    const struct profile *profile = report->profile;
    json_open(out, NULL, '{');
    json_value(out, "time", value_integer(profile->started_ns), UNIT_TIME);
    json_value(out, "pid", value_integer(report->process.id.pid), UNIT_ID);
    json_value(out, "name", value_text(report->process.name), UNIT_TEXT);
    json_value(out, "source", value_text(report->source), UNIT_TEXT);
    json_value(out, "interval_ns", value_integer(report->interval_ns), UNIT_DURATION);
    json_value(out, "elapsed_ns", value_integer(profile->elapsed_ns), UNIT_DURATION);
    json_value(out, "samples", value_unsigned(profile->ticks), UNIT_COUNT);
    json_value(out, "lost", value_unsigned(profile->lost), UNIT_COUNT);
    json_value(out, "exited", value_flag(report->target_exited), UNIT_TEXT);
    write_threads(out, profile);
    write_stacks(out, report);
    write_modules(out, profile);
    json_end_line(out);
}
