/* A timeline: rows of struct track. */

#include <stdio.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/profile/report/report.h"
#include "libcore/report/json.h"
#include "libcore/report/layout.h"

enum { LABEL_CELLS = 24, USUAL_BINS = 100, FEWEST_BINS = 20, DEPTH_LEVELS = 9 };

const char *track_label(const void *row)
{
    static char label[THREAD_NAME_SIZE + 16];
    const struct track *track = row;
    if (track->kind == TRACK_THREAD)
        snprintf(label, sizeof label, "%d %s", track->thread->tid, track->thread->name);
    else
        snprintf(label, sizeof label, "CPU %u", track->cpu - 1);
    return track->kind == TRACK_LOSSES ? "records lost" : label;
}

#define ROW_TYPE struct track
GETTER(get_name, value_text(track_label(row)))
GETTER(get_pid, row->thread ? value_integer(row->thread->pid) : value_absent())
GETTER(get_tid, row->thread ? value_integer(row->thread->tid) : value_absent())
GETTER(get_cpu, value_known((int64_t)row->cpu - 1))

static const struct column columns[] = {
    {"name", "TRACK",
     "a thread or a CPU; a bar's height is the depth of its stack, and a faint one is blocked",
     get_name, UNIT_TEXT, .flags = COLUMN_UNSORTED},
    {"pid", "PID", "", get_pid, UNIT_ID, .flags = COLUMN_OPTIONAL},
    {"tid", "TID", "", get_tid, UNIT_ID, .flags = COLUMN_OPTIONAL},
    {"cpu", "CPU", "", get_cpu, UNIT_ID, .flags = COLUMN_OPTIONAL},
};

const struct schema track_schema = SCHEMA(columns);

static void write_text_track(struct buffer *out, const struct timeline *timeline,
                             const struct track *track, const struct bin *bins, size_t width)
{
    buffer_add_repeated(out, ' ',
                        LABEL_CELLS - text_fit(out, track_label(track), LABEL_CELLS, CUT_END));
    buffer_add_char(out, '|');
    for (const struct bin *bin = bins; bin < bins + width; bin++) {
        const int level =
            (int)(bin->depth * (DEPTH_LEVELS - 1) / MAX(timeline->max_depth, 1) + 0.5);
        buffer_add_char(out,
                        (char)(bin->running > 0 ? (track->kind == TRACK_LOSSES ? '!' : '1' + level)
                               : bin->blocked > 0 ? '.'
                                                  : ' '));
    }
    buffer_add_text(out, "|\n");
}

static void write_json_track(struct buffer *out, const struct track *track, const struct bin *bins,
                             size_t width)
{
    const struct column_list members = schema_json_columns(&track_schema);
    json_open(out, NULL, '{');
    json_members(out, &members, track);
    json_open(out, "bins", '[');
    for (const struct bin *bin = bins; bin < bins + width; bin++) {
        json_open(out, NULL, '{');
        json_value(out, track->kind == TRACK_LOSSES ? "lost" : "running", value_real(bin->running));
        if (track->kind != TRACK_LOSSES) {
            json_value(out, "blocked", value_real(bin->blocked));
            json_value(out, "depth", value_if(bin->example, value_real(bin->depth)));
        }
        json_close(out, '}');
    }
    json_close(out, ']');
    json_close(out, '}');
}

void timeline_write(struct buffer *out, const struct prof_report *report,
                    const struct timeline *timeline)
{
    const int64_t from_ns = report->source.filter->range.from_ns;
    const int64_t to_ns = from_ns + report->source.profile->elapsed_ns;
    const size_t count = timeline->tracks.count;
    const size_t width = report->is_json || report->width == UNLIMITED_WIDTH
                             ? USUAL_BINS
                             : MAX(report->width, LABEL_CELLS + 2 + FEWEST_BINS) - LABEL_CELLS - 2;
    AUTO_VEC VEC(const struct track *) tracks = {0};
    vec_each (track, &timeline->tracks)
        vec_push(&tracks, track);
    AUTO_FREE struct bin *bins =
        timeline_bins(timeline, tracks.items, count, from_ns, to_ns, width);
    prof_write_header(out, report, NULL);
    if (report->is_json) {
        json_value(out, "from_ns", value_integer(from_ns));
        json_value(out, "to_ns", value_integer(to_ns));
        json_open(out, "tracks", '[');
        for (size_t i = 0; i < count; i++)
            write_json_track(out, &timeline->tracks.items[i], bins + i * width, width);
        json_close(out, ']');
        json_end_line(out);
        return;
    }
    buffer_printf(out, "%*s %-8.3f%*.3f s\n", LABEL_CELLS, "", clock_seconds(from_ns),
                  (int)width - 9, clock_seconds(to_ns));
    for (size_t i = 0; i < count; i++)
        write_text_track(out, timeline, &timeline->tracks.items[i], bins + i * width, width);
    buffer_printf(out, "\n1 to 9: running, with a stack of up to %u frames; a dot: blocked.\n",
                  timeline->max_depth);
}
