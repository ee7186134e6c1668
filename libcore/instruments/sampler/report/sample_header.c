#include "libcore/base/text.h"
#include "libcore/instruments/sampler/report/sample_report.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/header.h"

enum { MAX_NOTES = 6 };

static void write_info(struct buffer *out, const struct profile *profile)
{
    const struct process_info *info = &profile->info;
    const struct module *program = vec_find(
        module, &profile->modules, *module->build_id && strcmp(module->path, info->program) == 0);
    header_write_field(out, "Path:", info->program);
    header_write_field(out, "Build ID:", program ? program->build_id : "");
    header_write_field(out, "Kernel:", info->kernel);
    header_write_field(out, "System:", info->distribution);
    if (info->resident_bytes)
        buffer_printf(out, "Footprint:   %s; %s resident, at most %s\n",
                      shown_bytes(info->footprint_bytes).text,
                      shown_bytes(info->resident_bytes).text, shown_bytes(info->peak_bytes).text);
}

void sample_write_header(struct buffer *out, const struct sample_report *report, const char *cuts)
{
    const struct profile *profile = report->profile;
    buffer_add_text(out, "Analysis of sampling ");
    text_escape(out, report->process.name);
    buffer_printf(out, " (pid %d) every ", report->process.id.pid);
    interval_describe(out, report->interval_ns);
    buffer_add_char(out, '\n');
    write_info(out, profile);

    header_write_date(out, profile->started_ns);
    header_write_field(out, "Source:", report->source);

    AUTO_BUFFER struct buffer text = {0};
    profile_describe(&text, profile);
    buffer_add_text(&text, report->target_exited ? ", until the process exited" : "");
    header_flush_field(out, "Taken:", &text);
    profile_describe_warnings(&text, profile);
    header_flush_field(out, "Doubts:", &text);
    tree_shape_describe(&text, &report->shape);
    header_flush_field(out, "Shown:", &text);
    header_write_field(out, "Shortened:", cuts);
    header_write_notes(out, report->notices, report->is_full ? SIZE_MAX : MAX_NOTES);
}
