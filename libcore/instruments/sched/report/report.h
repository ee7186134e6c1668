#pragma once

/* Writes systrace's reports: the summary as text or JSON, the list of events, and the export. */

#include "libcore/instruments/sched/report/sections.h"
#include "libcore/instruments/sched/report/slices.h"

struct sched_report {
    const struct excerpt *excerpt;
    const struct summary *summary;
    const struct critical_path *path; /* or NULL */
    size_t rows;                      /* of each table; 0 for the usual */
    size_t width;
};

void sched_write_text(struct buffer *out, const struct sched_report *report);
void sched_write_json(struct buffer *out, const struct sched_report *report);

/* One line each, not escaped. They add nothing if there is nothing to say. */
void sched_describe_trace(struct buffer *out, const struct trace_index *trace);
void sched_describe_warnings(struct buffer *out, const struct excerpt *excerpt);
void sched_describe_trigger(struct buffer *out, const struct trace_index *trace);
void sched_describe_latency(struct buffer *out, const struct summary *summary);
void sched_describe_span(struct buffer *out, struct time_span span);

/* Output that may be larger than memory. `flush` empties the buffer, and says whether to go on. */
struct stream_out {
    struct buffer *out;
    bool (*flush)(void *context);
    void *context;
};

static inline bool stream_goes_on(const struct stream_out *stream)
{
    return stream->out->size < 1 << 16 || stream->flush(stream->context);
}

/* A line for each slice. */
void sched_write_events(const struct stream_out *stream, const struct excerpt *excerpt,
                        bool is_json, size_t width);
/* Chrome's trace event format. */
void sched_write_chrome(const struct stream_out *stream, const struct excerpt *excerpt);
