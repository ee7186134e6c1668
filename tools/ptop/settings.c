#include "tools/ptop/settings.h"

#include <inttypes.h>
#include <strings.h>

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/instruments/tasks/report/process_columns.h"

enum { VERSION = 1 };
#define MIN_INTERVAL_NS (10 * MILLISECOND_NS)

struct settings settings_default(void)
{
    return (struct settings){.style = list_style_default(), .interval_ns = SECOND_NS};
}

/* `index` is left alone on failure. It may point to an enum, which is an unsigned. */
static bool choose_word(const char *text, const char *const *words, unsigned count, unsigned *index,
                        struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    for (unsigned i = 0; i < count; i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *index = i;
            return true;
        }
        buffer_printf(&list, "%s%s", i ? ", " : "", words[i]);
    }
    return fail(error, ERROR_USAGE, "'%s' is not one of %s", text, buffer_text(&list));
}

static bool parse_flag(const char *text, void *value, struct error *error)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    unsigned index = 0;
    if (!choose_word(text, words, COUNT_OF(words), &index, error))
        return false;
    *(bool *)value = index % 2;
    return true;
}

static void write_flag(struct buffer *out, const void *value)
{
    buffer_add_text(out, *(const bool *)value ? "yes" : "no");
}

static bool parse_columns(const char *text, void *value, struct error *error)
{
    struct column_list list;
    if (!schema_choose(&process_schema, text, &list, error))
        return false;
    *(struct column_list *)value = list;
    return true;
}

static void write_columns(struct buffer *out, const void *value)
{
    const struct column_list *list = value;
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(out, "%s%s", i ? "," : "", list->items[i]->key);
}

static bool parse_sort(const char *text, void *value, struct error *error)
{
    return sort_key_parse(&process_schema, text, value, error);
}

static void write_sort(struct buffer *out, const void *value)
{
    const struct sort_key *key = value;
    buffer_printf(out, "%c%s", key->descending ? '+' : '-', key->column->key);
}

static bool parse_interval(const char *text, void *value, struct error *error)
{
    int64_t interval_ns;
    if (!parse_duration(text, SECOND_NS, &interval_ns) || interval_ns < MIN_INTERVAL_NS)
        return fail(error, ERROR_USAGE,
                    "'%s' is not a time from 10ms to a year; give one like 5, 0.5 or 500ms", text);
    *(int64_t *)value = interval_ns;
    return true;
}

static void write_interval(struct buffer *out, const void *value)
{
    buffer_printf(out, "%" PRId64 "ms", *(const int64_t *)value / MILLISECOND_NS);
}

static const struct key {
    const char *name;
    size_t offset;
    bool (*parse)(const char *text, void *value, struct error *error);
    void (*write)(struct buffer *out, const void *value);
    const char *const *words; /* in place of those two, for an enum */
    unsigned word_count;
} keys[] = {
    {"columns", offsetof(struct settings, style.columns), parse_columns, write_columns},
    {"sort", offsetof(struct settings, style.sort[0]), parse_sort, write_sort},
    {"second_sort", offsetof(struct settings, style.sort[1]), parse_sort, write_sort},
    {"group", offsetof(struct settings, style.grouping), .words = grouping_names, GROUPINGS},
    {"counters", offsetof(struct settings, style.counting), .words = counting_names, COUNTINGS},
    {"threads", offsetof(struct settings, style.threads), parse_flag, write_flag},
    {"tree", offsetof(struct settings, style.tree), parse_flag, write_flag},
    {"interval", offsetof(struct settings, interval_ns), parse_interval, write_interval},
    {"short_header", offsetof(struct settings, short_header), parse_flag, write_flag},
};

bool settings_set(struct settings *settings, const char *name, const char *text,
                  struct error *error)
{
    if (strcasecmp(name, "version") == 0)
        return parse_integer(text, 1, VERSION, &(int64_t){0}) ||
               fail(error, ERROR_FAILED, "this ptop reads version %d, not '%s'; upgrade it",
                    VERSION, text);
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        void *value = (char *)settings + key->offset;
        if (strcasecmp(name, key->name) == 0)
            return key->words ? choose_word(text, key->words, key->word_count, value, error)
                              : key->parse(text, value, error);
    }
    return fail(error, ERROR_FAILED, "there is no setting '%s'; see auscult(5)", name);
}

static bool parse_line(struct settings *settings, char *line, struct error *error)
{
    line[strcspn(line, "#")] = '\0';
    char *value = line;
    const char *name = text_trim(strsep(&value, "="));
    if (!value)
        return !*name || fail(error, ERROR_FAILED, "'%s' is not NAME = VALUE", name);
    value = text_trim(value);
    const size_t length = strlen(value);
    if (length >= 2 && strchr("\"'", *value) && value[length - 1] == *value) {
        value[length - 1] = '\0';
        value++;
    }
    return settings_set(settings, name, value, error);
}

bool settings_parse(struct settings *settings, struct buffer *text, struct error *error)
{
    bool valid = true;
    if (!text_normalize_file(text))
        return fail(error, ERROR_FAILED, "it is not UTF-8 text; save it as that");
    char *rest = buffer_text(text);
    for (unsigned number = 1; rest; number++) {
        struct error reason;
        if (!parse_line(settings, strsep(&rest, "\n"), &reason) && valid)
            valid = fail(error, ERROR_FAILED, "line %u: %s", number, reason.text);
    }
    return valid;
}

void settings_write(const struct settings *settings, struct buffer *out)
{
    buffer_printf(out, "# The settings of ptop's live view. See auscult(5).\nversion = %d\n",
                  VERSION);
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        const void *value = (const char *)settings + key->offset;
        buffer_printf(out, "%s = ", key->name);
        if (key->words)
            buffer_add_text(out, key->words[*(const unsigned *)value]);
        else
            key->write(out, value);
        buffer_add_char(out, '\n');
    }
}
