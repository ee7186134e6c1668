#include "libcore/report/header.h"

#include "libcore/base/alloc.h"
#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/report/json.h"

enum { FIELD_CELLS = 600 };

void header_write_field(struct buffer *out, const char *label, const char *text)
{
    if (!*text)
        return;
    buffer_printf(out, "%-13s", label);
    text_fit(out, text, FIELD_CELLS, CUT_END);
    buffer_add_char(out, '\n');
}

void header_flush_field(struct buffer *out, const char *label, struct buffer *text)
{
    header_write_field(out, label, buffer_text(text));
    text->size = 0;
}

void header_write_date(struct buffer *out, int64_t time_ns)
{
    char date[64] = "";
    struct tm local;
    if (localtime_r(&(time_t){time_ns / SECOND_NS}, &local))
        strftime(date, sizeof date, "%F %T %z", &local);
    header_write_field(out, "Date/Time:", date);
}

void header_write_notes(struct buffer *out, const char *lines, size_t limit)
{
    AUTO_FREE char *notices = alloc_text(lines);
    char *rest = notices;
    for (size_t i = 0; rest && i < limit; i++)
        header_write_field(out, "Note:", strsep(&rest, "\n"));
}

void header_write_notes_json(struct buffer *out, const char *lines)
{
    AUTO_FREE char *notices = alloc_text(lines);
    json_open(out, "notes", '[');
    for (char *rest = notices, *note; (note = strsep(&rest, "\n"));)
        if (*note)
            json_text(out, NULL, note);
    json_close(out, ']');
}
