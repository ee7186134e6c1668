#include "libcore/record/trace_writer.h"

#include <stdio.h>

enum { BLOCK_SIZE = 256 << 10, MAX_LABELS = 1 << 16 };

void trace_writer_free(struct trace_writer *writer)
{
    buffer_free(&writer->bytes);
    intern_free(&writer->labels);
    vec_free(&writer->label_rounds);
}

void trace_writer_add(struct trace_writer *writer, struct trace_record *record)
{
    if (!writer->round)
        return;
    if (!writer->count++)
        writer->start_ns = writer->latest_ns = MAX(writer->latest_ns, writer->now_ns);
    record->time_ns = writer->now_ns;
    trace_record_add(&writer->bytes, &writer->latest_ns, record);
    if (writer->bytes.size >= BLOCK_SIZE)
        trace_writer_flush(writer);
}

void trace_writer_flush(struct trace_writer *writer)
{
    const int64_t time_ns = writer->start_ns + writer->epoch_offset_ns;
    if (writer->count)
        event_send(writer->sink,
                   (struct event){.kind = EVENT_TRACE_RECORDS,
                                  .time_ns = time_ns,
                                  .trace_records = {time_ns, writer->bytes.data, writer->bytes.size,
                                                    writer->count}});
    writer->bytes.size = writer->count = 0;
}

uint32_t trace_writer_label(struct trace_writer *writer, const char *text, size_t size)
{
    static const char rest[] = "[others]";
    size = strnlen(text, size);
    const bool is_full =
        writer->labels.entries.count >= MAX_LABELS && !intern_has(&writer->labels, text, size);
    const uint32_t index =
        intern(&writer->labels, is_full ? rest : text, is_full ? sizeof rest - 1 : size);
    if (index == writer->label_rounds.count)
        vec_push(&writer->label_rounds, 0);
    return index + 1;
}

uint32_t trace_writer_use(struct trace_writer *writer, uint32_t label)
{
    if (label && writer->label_rounds.items[label - 1] != writer->round) {
        writer->label_rounds.items[label - 1] = writer->round;
        NOTE(writer, TRACE_LABEL, .text = writer->labels.entries.items[label - 1].bytes,
             TRACE_VALUES(label));
    }
    return label;
}
