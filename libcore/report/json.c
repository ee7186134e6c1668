#include "libcore/report/json.h"

#include <math.h>

#include "libcore/base/text.h"

static void add_escape(struct buffer *out, uint32_t unit)
{
    static const char letters[] = {
        ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['"'] = '"', ['\\'] = '\\'};
    buffer_add_char(out, '\\');
    if (unit < sizeof letters && letters[unit]) {
        buffer_add_char(out, letters[unit]);
        return;
    }
    buffer_add_char(out, 'u');
    buffer_add_hex(out, unit, 4);
}

static void add_string(struct buffer *out, const char *text)
{
    buffer_add_char(out, '"');
    for (;;) {
        const char *start = text;
        while (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\')
            text++;
        buffer_add(out, start, (size_t)(text - start));
        if (!*text)
            break;

        uint32_t point = 0;
        const size_t length = utf8_decode(text, &point);
        if (length == 0)
            add_escape(out, 0xdc00 | (unsigned char)*text);
        else if (length == 1 || text_is_control(point))
            add_escape(out, point);
        else
            buffer_add(out, text, length);
        text += MAX(length, 1);
    }
    buffer_add_char(out, '"');
}

/* Keys are our own identifiers, and need no escaping. */
static void begin_value(struct buffer *out, const char *key)
{
    const int last = out->size ? out->data[out->size - 1] : '\n';
    if (last != '{' && last != '[' && last != '\n')
        buffer_add_char(out, ',');
    if (key) {
        buffer_add_char(out, '"');
        buffer_add_text(out, key);
        buffer_add_text(out, "\":");
    }
}

void json_open(struct buffer *out, const char *key, char bracket)
{
    begin_value(out, key);
    buffer_add_char(out, bracket);
}

void json_close(struct buffer *out, char bracket)
{
    buffer_add_char(out, bracket);
}

void json_end_line(struct buffer *out)
{
    buffer_add_text(out, "}\n");
}

void json_value(struct buffer *out, const char *key, struct value value)
{
    begin_value(out, key);
    if (value.kind == VALUE_TEXT) {
        add_string(out, value.text);
    } else if (value.kind == VALUE_INTEGER) {
        buffer_add_signed(out, value.integer);
    } else if (value.kind == VALUE_FLAG) {
        buffer_add_text(out, value.integer ? "true" : "false");
    } else if (value.kind == VALUE_REAL && isfinite(value.real)) {
        buffer_printf(out, "%.2f", value.real);
    } else {
        buffer_add_text(out, "null");
    }
}

void json_text(struct buffer *out, const char *key, const char *text)
{
    json_value(out, key, value_text(text));
}

void json_cell(struct buffer *out, const char *key, struct value value, enum unit unit)
{
    if (unit != UNIT_ADDRESS || value.kind != VALUE_INTEGER) {
        json_value(out, key, value);
        return;
    }
    begin_value(out, key);
    buffer_add_text(out, "\"0x");
    buffer_add_hex(out, (uint64_t)value.integer, 1);
    buffer_add_char(out, '"');
}

void json_members(struct buffer *out, const struct column_list *columns, const void *row)
{
    for (size_t i = 0; i < columns->count; i++) {
        const struct column *column = columns->items[i];
        json_cell(out, column->key, column->get(row), column->unit);
    }
}

static void add_object(struct buffer *out, const char *key, const struct column_list *columns,
                       const void *row)
{
    json_open(out, key, '{');
    json_members(out, columns, row);
    json_close(out, '}');
}

void json_object(struct buffer *out, const char *key, const struct schema *schema, const void *row)
{
    const struct column_list columns = schema_json_columns(schema);
    add_object(out, key, &columns, row);
}

void json_listing(struct buffer *out, const char *key, const struct column_list *columns,
                  const struct listing *listing)
{
    json_open(out, key, '[');
    vec_each (line, &listing->lines)
        add_object(out, NULL, columns, line->row->data);
    json_close(out, ']');
}

void json_sorted(struct buffer *out, const char *key, const struct schema *schema,
                 const struct table *table, struct sort_key order)
{
    const struct column_list columns = schema_json_columns(schema);
    AUTO_LISTING struct listing listing = table_list(table, order);
    json_listing(out, key, &columns, &listing);
}
