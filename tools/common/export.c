#include "tools/common/export.h"

#include "libcore/record/packed.h"

bool option_format(const char *text, void *value, struct error *error)
{
    return option_pick(text ?: "json", "format", FORMAT_NAMES, value, error);
}

void export_write_sampled(struct buffer *out, const struct sample_report *report,
                          enum format format)
{
    static void (*const writers[])(struct buffer *, const struct sample_report *) = {
        [FORMAT_TEXT] = sample_write_text,
        [FORMAT_JSON] = sample_write_json,
        [FORMAT_FOLDED] = sample_write_folded,
        [FORMAT_SPEEDSCOPE] = sample_write_speedscope,
        [FORMAT_SVG] = sample_write_svg};
    writers[format](out, report);
}

void export_write(struct buffer *out, const struct prof_report *report, enum format format,
                  const struct tree_shape *shape, bool has_long_names)
{
    const struct sampling_setup *setup = &report->log->setup;
    AUTO_BUFFER struct buffer text = {0};
    if (format == FORMAT_PPROF) {
        prof_write_pprof(&text, report);
        pack_gzip(out, text.data, text.size);
        return;
    }
    prof_describe_targets(&text, report->log);
    buffer_add_text(&text, ": ");
    prof_describe_samples(&text, report);
    const struct sample_report sampled = {report->source.profile,
                                          report->source.namer,
                                          .title = buffer_text(&text),
                                          .unit = setup->unit_ns      ? NULL
                                                  : setup->unit_bytes ? "events"
                                                                      : setup->event,
                                          .interval_ns = setup->unit_ns,
                                          .shape = *shape,
                                          .has_long_names = has_long_names};
    export_write_sampled(out, &sampled, format);
}
