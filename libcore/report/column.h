#pragma once

/*
 * A column is declared once. The live view, text, JSON, sorting, filtering and help all derive from
 * that declaration.
 */

#include "libcore/base/error.h"
#include "libcore/base/vec.h"
#include "libcore/report/value.h"

enum column_flag {
    COLUMN_OPTIONAL = 1 << 0,  /* in JSON, but in text only when asked for */
    COLUMN_DISPLAY = 1 << 1,   /* sums up other columns for people: never in JSON */
    COLUMN_STRETCH = 1 << 2,   /* shrinks to `width` and grows into the room that is left */
    COLUMN_CUT_START = 1 << 3, /* loses its start, not its end, when too long: for paths */
    COLUMN_TREE = 1 << 4,      /* carries the indentation of a tree */
    COLUMN_ROOMY = 1 << 5,     /* takes up to twice its width on a wide screen */
    COLUMN_UNSORTED = 1 << 6,  /* cannot be sorted by; only then may its getter reuse its text */
};

struct column {
    const char *key;   /* the JSON field, and the name on the command line */
    const char *title; /* also accepted as a name */
    const char *help;
    struct value (*get)(const void *row);
    enum unit unit;
    uint8_t width;     /* the least number of cells */
    uint8_t drop;      /* a narrow screen drops the highest first, and 0 last of all */
    unsigned flags;    /* of enum column_flag */
    unsigned needs;    /* the inputs to collect for it; the bits belong to the table's owner */
    const char *alias; /* further names, separated by commas */
};

/* Defines a column's getter from an expression in `row`, a pointer to the file's ROW_TYPE. */
#define GETTER(name, ...)                                                                          \
    static struct value name(const void *data)                                                     \
    {                                                                                              \
        const ROW_TYPE *row = data;                                                                \
        return __VA_ARGS__;                                                                        \
    }

/* The same from a statement that appends to the buffer `text`. The column is COLUMN_UNSORTED. */
#define TEXT_GETTER(name, ...)                                                                     \
    GETTER(name, ({                                                                                \
               struct buffer *text = getter_text();                                                \
               __VA_ARGS__;                                                                        \
               value_text(buffer_text(text));                                                      \
           }))

/* An empty buffer for a getter's text. All getters share it, so the text lasts until the next. */
struct buffer *getter_text(void);

/* All the columns that one kind of row has. */
struct schema {
    const struct column *columns;
    size_t count;
};
#define SCHEMA(columns)                                                                            \
    {                                                                                              \
        columns, COUNT_OF(columns)                                                                 \
    }

enum { MAX_COLUMNS = 64 };

/* A choice of columns, in order. */
struct column_list {
    const struct column *items[MAX_COLUMNS];
    size_t count;
};

/* The column with this key, title or alias, in any case. The error lists the keys. */
const struct column *schema_find(const struct schema *schema, const char *name,
                                 struct error *error);
/* The column with a key that the program itself names. */
const struct column *schema_column(const struct schema *schema, const char *key);
struct column_list schema_text_columns(const struct schema *schema);
struct column_list schema_json_columns(const struct schema *schema);
/* The columns named in a list with commas. */
bool schema_choose(const struct schema *schema, const char *names, struct column_list *list,
                   struct error *error);

/* The list's count if the column is not in it. */
size_t column_list_index(const struct column_list *list, const struct column *column);
/* A column that is there already stays where it is. */
void column_list_insert(struct column_list *list, size_t index, const struct column *column);
void column_list_remove(struct column_list *list, const struct column *column);
/* The inputs that these columns need between them. */
unsigned column_list_needs(const struct column_list *list);

/* A row's cell for people, not yet escaped. Valid until `scratch` or the row changes. */
const char *column_text(const struct column *column, const void *row, struct buffer *scratch);
