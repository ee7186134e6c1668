#include "libcore/record/journal.h"

#include <stdarg.h>
#include <stdio.h>

enum { BLOCK_SIZE = 256 << 10, MAX_LABELS = 1 << 16 };

void journal_free(struct journal *journal)
{
    buffer_free(&journal->bytes);
    intern_free(&journal->labels);
    vec_free(&journal->label_rounds);
}

void journal_add(struct journal *journal, struct moment *moment)
{
    if (!journal->round)
        return;
    if (!journal->count++)
        journal->start_ns = journal->latest_ns = MAX(journal->latest_ns, journal->now_ns);
    moment->time_ns = journal->now_ns;
    moment_add(&journal->bytes, &journal->latest_ns, moment);
    if (journal->bytes.size >= BLOCK_SIZE)
        journal_flush(journal);
}

void journal_flush(struct journal *journal)
{
    const int64_t time_ns = journal->start_ns + journal->epoch_offset_ns;
    if (journal->count)
        event_send(journal->sink, (struct event){EVENT_MOMENTS, time_ns,
                                                 .moments = {time_ns, journal->bytes.data,
                                                             journal->bytes.size, journal->count}});
    journal->bytes.size = journal->count = 0;
}

uint32_t journal_label(struct journal *journal, const char *text, size_t size)
{
    static const char rest[] = "[others]";
    size = strnlen(text, size);
    const bool is_full =
        journal->labels.entries.count >= MAX_LABELS && !intern_has(&journal->labels, text, size);
    const uint32_t index =
        intern(&journal->labels, is_full ? rest : text, is_full ? sizeof rest - 1 : size);
    if (index == journal->label_rounds.count)
        vec_push(&journal->label_rounds, 0);
    return index + 1;
}

uint32_t journal_use(struct journal *journal, uint32_t label)
{
    if (label && journal->label_rounds.items[label - 1] != journal->round) {
        journal->label_rounds.items[label - 1] = journal->round;
        NOTE(journal, MOMENT_LABEL, .text = journal->labels.entries.items[label - 1].bytes,
             MOMENT_VALUES(label));
    }
    return label;
}

void journal_tell(const struct journal *journal, const char *format, ...)
{
    char text[sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    event_send(journal->sink, (struct event){EVENT_NOTICE, .text = text});
}
