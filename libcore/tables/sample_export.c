/* A profile for other programs: folded stacks and JSON. */

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/model/call_tree.h"
#include "libcore/report/json.h"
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

static void write_folded_node(struct buffer *out, const struct call_node *node)
{
    const struct function *function = node->place ? node->place->function : NULL;
    if (!function) {
        write_folded_name(out, node->thread->name);
        buffer_printf(out, "-%d", node->thread->tid);
    } else if (function->name) {
        write_folded_name(out, function->name);
    } else {
        buffer_add_text(out, "???@");
        write_folded_name(out, text_base_name(function->module->path));
        buffer_printf(out, "+0x%" PRIx64, function->offset);
    }
}

void sample_write_folded(struct buffer *out, const struct sample_report *report)
{
    AUTO_CALL_TREE struct call_tree tree = call_tree_build(report->profile, report->namer);
    VEC(uint32_t) path = {0};
    vec_each (node, &tree.nodes) {
        if (!node->self)
            continue;
        for (uint32_t index = (uint32_t)(node - tree.nodes.items); index != NO_NODE;
             index = tree.nodes.items[index].parent)
            vec_push(&path, index);
        while (path.count) {
            write_folded_node(out, &tree.nodes.items[path.items[--path.count]]);
            buffer_add_char(out, path.count ? ';' : ' ');
        }
        buffer_printf(out, "%" PRIu64 "\n", node->self);
    }
    vec_free(&path);
}

static void write_frame(struct buffer *out, struct frame frame, const struct place *place)
{
    const struct module *module = place->function->module;
    json_open(out, NULL, '{');
    json_value(out, "function", value_text(place->function->name), UNIT_TEXT);
    json_value(out, "module", value_text(module ? module->path : NULL), UNIT_TEXT);
    json_value(out, "offset", value_if(module, value_unsigned(frame.offset)), UNIT_ADDRESS);
    json_value(out, "file", value_text(place->file), UNIT_TEXT);
    json_value(out, "line", value_if(place->file, value_integer(place->line)), UNIT_ID);
    json_value(out, "guessed", value_flag(frame.guessed), UNIT_TEXT);
    json_close(out, '}');
}

static void write_stacks(struct buffer *out, const struct sample_report *report)
{
    const struct profile *profile = report->profile;
    json_open(out, "stacks", '[');
    vec_each (entry, &profile->entries) {
        size_t depth;
        const struct frame *frames = profile_frames(profile, entry, &depth);
        json_open(out, NULL, '{');
        json_value(out, "tid", value_integer(profile->threads.items[entry->thread].tid), UNIT_ID);
        json_value(out, "count", value_unsigned(entry->weight), UNIT_COUNT);
        json_open(out, "frames", '[');
        while (depth-- > 0)
            write_frame(out, frames[depth],
                        report->namer.name(report->namer.context, frames[depth]));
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
