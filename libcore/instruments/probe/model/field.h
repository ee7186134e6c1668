#pragma once

/* The fields of a hit, such as pid, arg0 or elapsed, that --where, --by and --fields can name. */

#include "libcore/base/error.h"
#include "libcore/instruments/probe/model/pairing.h"

enum field_kind {
    FIELD_PROBE,
    FIELD_PROVIDER,
    FIELD_MODULE,
    FIELD_FUNCTION,
    FIELD_POINT,
    FIELD_TIME,
    FIELD_PID,
    FIELD_TID,
    FIELD_PROCESS,
    FIELD_THREAD,
    FIELD_CPU,
    FIELD_STACK,
    FIELD_RETVAL,
    FIELD_ERRNO,
    FIELD_ELAPSED,
    FIELD_ARGUMENTS,
    FIELD_ARGUMENT,
};

#define FIELD_NAMES                                                                                \
    "probe provider module function point time pid tid process thread cpu stack retval errno "     \
    "elapsed args"

/* CAST_NUMBER is for a pointer to text that is compared with a number. */
enum cast { CAST_NONE, CAST_TEXT, CAST_INT, CAST_HEX, CAST_NUMBER };

struct field {
    enum field_kind kind;
    enum cast cast;
    int position;  /* of an argument, or -1 if it goes by its name */
    char name[48]; /* of an argument */
    char key[56];  /* in JSON */
    bool is_usual; /* a default field, which need not apply to these probes */
};

/* Whether it is the same for all of a site's hits. */
static inline bool field_is_of_site(enum field_kind kind)
{
    return kind == FIELD_PROBE || kind == FIELD_PROVIDER || kind == FIELD_MODULE ||
           kind == FIELD_FUNCTION || kind == FIELD_POINT;
}

static inline bool field_is_of_return(enum field_kind kind)
{
    return kind == FIELD_RETVAL || kind == FIELD_ERRNO || kind == FIELD_ELAPSED;
}

static inline bool field_is_of_arguments(enum field_kind kind)
{
    return kind == FIELD_ARGUMENTS || kind == FIELD_ARGUMENT;
}

enum { MAX_FIELDS = 16 };

struct field_list {
    struct field items[MAX_FIELDS];
    size_t count;
};

/* Scans a field like "pid", "args.pid" or "str(arg1)". Returns what is wrong with it, or NULL. */
const char *field_scan(const char **cursor, struct field *field);
/* Adds the fields of a comma-separated list. */
bool field_list_parse(struct field_list *list, const char *text, struct error *error);

/* Makes the probes fetch what the field needs, and sets the options that it requires. */
bool field_bind(const struct field *field, struct probe_set *set, struct probe_options *options,
                struct error *error);
/* The position of the field's argument, or -1 if the probe has no such argument. */
int field_position(const struct field *field, const struct probe_set *set,
                   const struct probe *probe);
/* Call it after the last field_bind(). It sets the shape of the hits. */
void fields_finish_binding(struct probe_set *set, struct probe_options *options);

struct field_value {
    enum { FIELD_VALUE_UNKNOWN, FIELD_VALUE_NUMBER, FIELD_VALUE_TEXT } kind;
    bool is_untyped, is_address; /* for a number */
    bool is_cut;                 /* for a text */
    int64_t number;
    const char *text; /* valid until two more fields have been read */
};

struct field_value field_read(const struct field *field, const struct paired_hit *paired);
/* How many arguments FIELD_ARGUMENTS stands for, and the field for each. */
size_t probe_shown_arguments(const struct probe *probe, const struct probe_set *set);
struct field field_of_argument(const struct probe *probe, const struct probe_set *set,
                               size_t position);
/* Appends "provider:module:function:name". */
void probe_describe(struct buffer *out, const struct probe *probe, bool is_return);
