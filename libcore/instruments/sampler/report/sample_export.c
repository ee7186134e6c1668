/* A profile for other programs: folded stacks and JSON. */

#include "libcore/instruments/sampler/report/sample_report.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/json.h"

void sample_write_folded(struct buffer *out, const struct sample_report *report)
{
    AUTO_CALL_TREE struct call_tree tree =
        call_tree_build(report->profile, report->namer, &report->shape);
    call_tree_write_folded(out, &tree, report->has_long_names);
}

static void write_stacks(struct buffer *out, const struct sample_report *report)
{
    const struct profile *profile = report->profile;
    AUTO_STACK_CURSOR struct stack_cursor cursor = {
        .profile = profile, .namer = report->namer, .filter = &report->shape.filter};
    json_open(out, "stacks", '[');
    while (stack_cursor_next(&cursor)) {
        const struct profile_entry *entry = cursor.entry;
        json_open(out, NULL, '{');
        json_value(out, "tid", value_integer(profile->threads.items[entry->thread].tid));
        json_value(out, "count", value_unsigned(entry->weight));
        json_value(out, "running_count", value_unsigned(entry->running_weight));
        json_open(out, "frames", '[');
        vec_each (step, &cursor.steps)
            stack_step_write_json(out, step);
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
        json_value(out, "tid", value_integer(thread->tid));
        json_value(out, "pid", value_integer(thread->pid));
        json_text(out, "name", thread->name);
        json_value(out, "samples", value_unsigned(thread->weight));
        json_value(out, "running_samples", value_unsigned(thread->running_weight));
        if (thread->task_count)
            json_value(out, "tasks", value_unsigned(thread->task_count));
        if (thread->gil_weight || thread->gil_wait_weight) {
            json_value(out, "gil_samples", value_unsigned(thread->gil_weight));
            json_value(out, "gil_wait_samples", value_unsigned(thread->gil_wait_weight));
        }
        json_close(out, '}');
    }
    json_close(out, ']');
}

static void write_modules(struct buffer *out, const struct profile *profile)
{
    json_open(out, "modules", '[');
    vec_each (module, &profile->modules) {
        json_open(out, NULL, '{');
        json_text(out, "path", module->path);
        json_cell(out, "load_address", value_unsigned(module->load_address), UNIT_ADDRESS);
        json_text(out, "build_id", *module->build_id ? module->build_id : NULL);
        json_close(out, '}');
    }
    json_close(out, ']');
}

void sample_write_json(struct buffer *out, const struct sample_report *report)
{
    const struct profile *profile = report->profile;
    json_open(out, NULL, '{');
    json_value(out, "time", value_integer(profile->started_ns));
    json_value(out, "pid", value_integer(report->process.id.pid));
    json_text(out, "name", report->process.name);
    json_text(out, "source", report->source);
    json_value(out, "interval_ns", value_integer(report->interval_ns));
    json_value(out, "elapsed_ns", value_integer(profile->elapsed_ns));
    json_value(out, "samples", value_unsigned(profile->ticks));
    json_value(out, "lost", value_unsigned(profile->lost));
    json_value(out, "exited", value_flag(report->target_exited));
    write_threads(out, profile);
    write_stacks(out, report);
    write_modules(out, profile);
    if (report->analysis && vec_any(finding, &report->analysis->graph.findings, finding->stuck))
        why_write_findings(out, report->analysis);
    json_end_line(out);
}
