#include "libcore/report/json_read.h"

#include <json.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"

enum { MAX_DEPTH = 16, MAX_VALUE_SIZE = 16 << 20, MAX_MEMBERS = 256 };

struct json_item {
    struct json_object *object;
};

static void json_item_free(struct json_item *item)
{
    json_object_put(item->object);
}
#define AUTO_ITEM CLEANUP(json_item_free)

/* jq before 1.7 turns every number into a double. */
struct value json_item_get(const struct json_item *item, const char *key, enum unit unit)
{
    struct json_object *member = NULL;
    json_object_object_get_ex(item->object, key, &member);
    const enum json_type type = json_object_get_type(member);
    const char *text = type == json_type_string ? json_object_get_string(member) : NULL;
    uint64_t address;
    if (unit == UNIT_TEXT)
        return type == json_type_boolean ? value_flag(json_object_get_boolean(member))
                                         : value_text(text);
    if (unit == UNIT_ADDRESS)
        return text && scan_hex(&text, &address) && !*text ? value_unsigned(address)
                                                           : value_absent();
    return type == json_type_int || type == json_type_double
               ? value_integer(json_object_get_int64(member))
               : value_absent();
}

struct cursor {
    const char *start, *next, *end;
    struct json_tokener *tokener;
    struct error *error;
};

static bool fail_here(const struct cursor *cursor, const char *reason)
{
    size_t line = 1;
    for (const char *at = cursor->start; at < cursor->next; at++)
        line += *at == '\n';
    return fail(cursor->error, ERROR_FAILED, "line %zu: %s", line,
                cursor->next == cursor->end ? "the JSON is cut short" : reason);
}

static bool accept(struct cursor *cursor, char wanted)
{
    cursor->next += strspn(cursor->next, " \t\r\n");
    const bool is_there = *cursor->next == wanted;
    cursor->next += is_there && wanted;
    return is_there;
}

static bool expect(struct cursor *cursor, char wanted)
{
    return accept(cursor, wanted) || fail_here(cursor, "that is not the JSON of a report");
}

static bool take_value(struct cursor *cursor, struct json_item *item)
{
    const size_t size = MIN((size_t)(cursor->end - cursor->next), (size_t)MAX_VALUE_SIZE);
    json_tokener_reset(cursor->tokener);
    item->object = json_tokener_parse_ex(cursor->tokener, cursor->next, (int)size);
    const enum json_tokener_error result = json_tokener_get_error(cursor->tokener);
    cursor->next += json_tokener_get_parse_end(cursor->tokener);
    return result == json_tokener_success ||
           fail_here(cursor, result == json_tokener_continue ? "a value has more than 16 MiB"
                                                             : json_tokener_error_desc(result));
}

static bool read_list(struct cursor *cursor, const struct json_report_reader *reader)
{
    if (accept(cursor, ']'))
        return true;
    do {
        AUTO_ITEM struct json_item item = {0};
        if (!take_value(cursor, &item) || !reader->take_item(reader->context, &item, cursor->error))
            return false;
    } while (accept(cursor, ','));
    return expect(cursor, ']');
}

static bool read_member(struct cursor *cursor, const struct json_report_reader *reader,
                        const struct json_item *rest, bool *has_list)
{
    AUTO_ITEM struct json_item key = {0};
    struct json_item value = {0};
    if (!expect(cursor, '"'))
        return false;
    cursor->next--;
    if (!take_value(cursor, &key) || !expect(cursor, ':'))
        return false;
    const char *name = json_object_get_string(key.object);
    if (strcmp(name, reader->list_key) == 0 && accept(cursor, '[')) {
        *has_list = true;
        return read_list(cursor, reader);
    }
    if (!take_value(cursor, &value))
        return false;
    /* Only what json_item_get() can give is kept. */
    if (json_object_is_type(value.object, json_type_array) ||
        json_object_is_type(value.object, json_type_object) ||
        json_object_object_length(rest->object) == MAX_MEMBERS ||
        json_object_object_add(rest->object, name, value.object) < 0)
        json_item_free(&value);
    return true;
}

static bool read_object(struct cursor *cursor, const struct json_report_reader *reader)
{
    AUTO_ITEM struct json_item rest = {json_object_new_object()};
    bool has_list = false;
    if (!rest.object || !cursor->tokener)
        return fail(cursor->error, ERROR_FAILED, "there is no memory left to read it");
    if (!expect(cursor, '{'))
        return false;
    if (!accept(cursor, '}')) {
        do {
            if (!read_member(cursor, reader, &rest, &has_list))
                return false;
        } while (accept(cursor, ','));
        if (!expect(cursor, '}'))
            return false;
    }
    return reader->take_rest(reader->context, &rest, has_list, cursor->error) &&
           (accept(cursor, '\0') || fail_here(cursor, "more follows the first report"));
}

bool json_read_report(struct buffer *text, const struct json_report_reader *reader,
                      struct error *error)
{
    if (!text_normalize_file(text))
        return fail(error, ERROR_FAILED, "it has NUL bytes, so it is no JSON in UTF-8");
    const char *start = buffer_text(text);
    struct cursor cursor = {.start = start,
                            .next = start,
                            .end = start + text->size,
                            .tokener = json_tokener_new_ex(MAX_DEPTH),
                            .error = error};
    const bool succeeded = accept(&cursor, '\0') ? fail(error, ERROR_FAILED, "it is empty")
                                                 : read_object(&cursor, reader);
    if (cursor.tokener)
        json_tokener_free(cursor.tokener);
    return succeeded;
}
