#include "libcore/report/csv.h"

#include "libcore/base/text.h"
#include "libcore/report/json.h"

void csv_write_titles(struct buffer *out, const char *first_key, const struct column_list *columns)
{
    buffer_add_text(out, first_key);
    for (size_t i = 0; i < columns->count; i++)
        buffer_printf(out, ",%s", columns->items[i]->key);
    buffer_add_char(out, '\n');
}

/* A semicolon is quoted too, since some spreadsheets split at it. */
static void write_text(struct buffer *out, const char *text, struct buffer *escaped)
{
    const char first = text[strspn(text, " ")];
    buffer_add_text(escaped, first && strchr("=+-@", first) ? "'" : "");
    text_escape(escaped, text);
    const bool quoted = !*text || strpbrk(buffer_text(escaped), ",;\"");
    buffer_add_text(out, quoted ? "\"" : "");
    for (size_t i = 0; i < escaped->size; i++)
        buffer_add_repeated(out, escaped->data[i], escaped->data[i] == '"' ? 2 : 1);
    buffer_add_text(out, quoted ? "\"" : "");
}

void csv_write_listing(struct buffer *out, int64_t first_cell, const struct column_list *columns,
                       const struct listing *listing)
{
    AUTO_BUFFER struct buffer cell = {0};
    vec_each (line, &listing->lines) {
        buffer_add_signed(out, first_cell);
        for (size_t i = 0; i < columns->count; i++) {
            const struct value value = columns->items[i]->get(line->row->data);
            cell.size = 0;
            buffer_add_char(out, ',');
            if (value.kind == VALUE_TEXT) {
                write_text(out, value.text, &cell);
            } else if (value.kind != VALUE_ABSENT) {
                json_cell(&cell, NULL, value, columns->items[i]->unit);
                buffer_add(out, cell.data, cell.size);
            }
        }
        buffer_add_char(out, '\n');
    }
}
