#include "libcore/instruments/probe/model/field.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/linux/syscall.h"

enum { SHOWN_REGISTERS = 3 };

static const char *const names[] = {
    [FIELD_PROBE] = "probe",       [FIELD_PROVIDER] = "provider", [FIELD_MODULE] = "module",
    [FIELD_FUNCTION] = "function", [FIELD_POINT] = "point",       [FIELD_TIME] = "time",
    [FIELD_PID] = "pid",           [FIELD_TID] = "tid",           [FIELD_PROCESS] = "process",
    [FIELD_THREAD] = "thread",     [FIELD_CPU] = "cpu",           [FIELD_STACK] = "stack",
    [FIELD_RETVAL] = "retval",     [FIELD_ERRNO] = "errno",       [FIELD_ELAPSED] = "elapsed",
    [FIELD_ARGUMENTS] = "args",    [FIELD_ARGUMENT] = NULL,
};

static bool scan_word(const char **cursor, char *word, size_t capacity)
{
    size_t length = 0;
    *cursor += strspn(*cursor, " \t");
    while (isalpha((unsigned char)(*cursor)[length]) || (*cursor)[length] == '_' ||
           (length && (isdigit((unsigned char)(*cursor)[length]) || (*cursor)[length] == '.')))
        length++;
    text_copy(word, MIN(length + 1, capacity), *cursor);
    *cursor += length < capacity ? length : 0;
    return length && length < capacity;
}

/* An argument's key has "args." before it if another field or a column has its name. */
static struct field field_named(const char *word)
{
    const char *own = text_after(word, "args."), *digits = text_after(word, "arg");
    struct field field = {.kind = FIELD_ARGUMENT, .position = -1};
    int64_t position;
    for (enum field_kind kind = 0; kind < COUNT_OF(names); kind++)
        if (names[kind] && strcmp(names[kind], word) == 0)
            field.kind = kind;
    if (digits && parse_integer(digits, 0, INT16_MAX, &position))
        field.position = (int)position;
    text_copy(field.name, sizeof field.name, own ?: word);
    const bool is_taken =
        !own && fnmatch("@(count|sum|min|max|average|histogram|lost)", word, FNM_EXTMATCH) == 0;
    snprintf(field.key, sizeof field.key, "%s%.47s%s", is_taken ? "args." : "", word,
             field.kind == FIELD_ELAPSED ? "_ns" : "");
    return field;
}

const char *field_scan(const char **cursor, struct field *field)
{
    char word[sizeof field->name];
    const char *start = *cursor += strspn(*cursor, " \t");
    if (!scan_word(cursor, word, sizeof word))
        return "expected a field";
    if (!scan_char(cursor, '(')) {
        *field = field_named(word);
        return NULL;
    }
    const enum cast cast = strcmp(word, "str") == 0   ? CAST_TEXT
                           : strcmp(word, "int") == 0 ? CAST_INT
                           : strcmp(word, "hex") == 0 ? CAST_HEX
                                                      : CAST_NONE;
    const char *inner = *cursor;
    if (cast == CAST_NONE)
        return *cursor = start, "expected str, int or hex";
    if (!scan_word(cursor, word, sizeof word))
        return "expected a field";
    *field = field_named(word);
    field->cast = cast;
    if (field->kind != FIELD_ARGUMENT && (cast == CAST_TEXT || field->kind != FIELD_RETVAL))
        return *cursor = inner,
               cast == CAST_TEXT ? "expected an argument" : "expected an argument or retval";
    return scan_char(cursor, ')') ? NULL : "expected )";
}

bool field_list_parse(struct field_list *list, const char *text, struct error *error)
{
    const char *cursor = text;
    do {
        struct field field;
        const char *start = cursor, *fault = field_scan(&cursor, &field);
        for (size_t i = 0; !fault && i < list->count; i++)
            if (strcmp(list->items[i].key, field.key) == 0)
                cursor = start, fault = "this is there already";
        if (fault || list->count == MAX_FIELDS)
            return text_fail_at(text, cursor, fault ?: "there can be only 16", error);
        list->items[list->count++] = field;
    } while (scan_char(&cursor, ','));
    return !cursor[strspn(cursor, " \t")] || text_fail_at(text, cursor, "expected a comma", error);
}

int field_position(const struct field *field, const struct probe_set *set,
                   const struct probe *probe)
{
    for (int i = 0; i < (int)probe->argument_count; i++) {
        const char *name = probe_argument(set, probe, (size_t)i)->name;
        if (field->position < 0 ? name && strcmp(name, field->name) == 0 : field->position == i)
            return i;
    }
    return -1;
}

static bool is_as_text(const struct field *field, const struct probe_argument *argument)
{
    return field->cast == CAST_TEXT || (!field->cast && argument->is_text);
}

/* Nothing says how many arguments an untyped function has, so only the first few are shown. */
size_t probe_shown_arguments(const struct probe *probe, const struct probe_set *set)
{
    const bool is_untyped = probe->argument_count && !probe_argument(set, probe, 0)->type;
    return is_untyped && probe->provider != PROVIDER_SYSCALL ? SHOWN_REGISTERS
                                                             : probe->argument_count;
}

struct field field_of_argument(const struct probe *probe, const struct probe_set *set,
                               size_t position)
{
    const char *name = probe_argument(set, probe, position)->name;
    struct field field = {.kind = FIELD_ARGUMENT, .position = (int)position};
    if (name)
        text_copy(field.key, sizeof field.key, name);
    else
        snprintf(field.key, sizeof field.key, "arg%d", field.position);
    return field;
}

static bool want(const struct field *field, const struct probe_set *set, struct probe *probe)
{
    const int position = field_position(field, set, probe);
    if (position < 0)
        return false;
    probe->wanted |= 1U << position;
    if (is_as_text(field, probe_argument(set, probe, (size_t)position)) &&
        __builtin_popcount(probe->wanted_as_text) < MAX_HIT_TEXTS)
        probe->wanted_as_text |= 1U << position;
    return true;
}

static bool fail_unknown(const struct field *field, const struct probe_set *set,
                         struct error *error)
{
    const char *nearest = names[0];
    for (size_t i = 0; i < COUNT_OF(names) + set->arguments.count; i++) {
        const char *name =
            i < COUNT_OF(names) ? names[i] : set->arguments.items[i - COUNT_OF(names)].name;
        if (name && text_distance(field->name, name) < text_distance(field->name, nearest))
            nearest = name;
    }
    if (field->position >= 0)
        return fail(error, ERROR_USAGE,
                    "none of these probes has an %s; probe -l lists their arguments", field->key);
    return fail(error, ERROR_USAGE,
                "these probes have no field '%s'; the nearest is %s, and text needs quotes",
                field->name, nearest);
}

bool field_bind(const struct field *field, struct probe_set *set, struct probe_options *options,
                struct error *error)
{
    bool is_known = field->kind != FIELD_ARGUMENT;
    options->counts_only &= field_is_of_site(field->kind);
    options->with_stacks |= field->kind == FIELD_STACK;
    options->is_timed |= field->kind == FIELD_TIME || field->kind == FIELD_ELAPSED;
    options->pairs |= field->kind == FIELD_ELAPSED || field_is_of_arguments(field->kind);
    vec_each (probe, &set->probes) {
        is_known |= field->kind == FIELD_ARGUMENT && want(field, set, probe);
        for (size_t i = 0; field->kind == FIELD_ARGUMENTS && i < probe_shown_arguments(probe, set);
             i++)
            want((struct field[]){field_of_argument(probe, set, i)}, set, probe);
    }
    if (field_is_of_return(field->kind) && !field->is_usual &&
        !vec_any(probe, &set->probes, probe->wants_return))
        return fail(error, ERROR_USAGE,
                    "only a return has %s; probe one, as in syscall::read:return",
                    names[field->kind]);
    return is_known || fail_unknown(field, set, error);
}

void fields_finish_binding(struct probe_set *set, struct probe_options *options)
{
    vec_each (probe, &set->probes) {
        set->shape.value_count =
            MAX(set->shape.value_count,
                probe->wanted ? 32U - (unsigned)__builtin_clz(probe->wanted) : 0);
        set->shape.text_count =
            MAX(set->shape.text_count, (unsigned)__builtin_popcount(probe->wanted_as_text));
        options->counts_only &= !probe->loops_to_start;
    }
    options->counts_only &= !vec_any(site, &set->sites, site->exit_kind == EXIT_BY_COMPUTED);
}

void probe_describe(struct buffer *out, const struct probe *probe, bool is_return)
{
    const char *parts[] = {provider_names[probe->provider], probe->module, probe->function,
                           probe_point(probe, is_return)};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        buffer_add_text(out, i ? ":" : "");
        buffer_add_text(out, parts[i]);
    }
}

static struct field_value number(int64_t value)
{
    return (struct field_value){.kind = FIELD_VALUE_NUMBER, .number = value};
}

static struct field_value text(const char *value)
{
    return (struct field_value){.kind = value ? FIELD_VALUE_TEXT : FIELD_VALUE_UNKNOWN,
                                .text = value};
}

/* Two buffers take turns, so that both sides of a comparison stay valid. */
static struct buffer *next_scratch(void)
{
    static struct buffer buffers[2];
    static bool turn;
    struct buffer *next = &buffers[turn ^= true];
    next->size = 0;
    return next;
}

static struct field_value bounded_text(const char *bytes, size_t capacity)
{
    struct buffer *copy = next_scratch();
    buffer_add(copy, bytes, strnlen(bytes, capacity));
    return text(buffer_text(copy));
}

static struct field_value value_of(const struct paired_hit *paired, const struct fetch *fetch,
                                   uint64_t bits, enum cast cast, struct field_value value)
{
    const unsigned unused = 64 - 8 * (cast == CAST_INT ? 4 : CLAMP(fetch->size, 1, 8));
    value.kind = FIELD_VALUE_NUMBER;
    value.number = fetch->is_signed || cast == CAST_INT ? (int64_t)(bits << unused) >> unused
                                                        : (int64_t)(bits << unused >> unused);
    if (value.is_untyped && cast != CAST_HEX && looks_like_errno(bits))
        value.number = (int32_t)bits;
    if (value.is_untyped && !cast && value.number < 0 && !(bits >> 32) && fetch->size == 8 &&
        paired->has_guessed)
        *paired->has_guessed = true;
    value.is_address = cast ? cast == CAST_HEX : value.is_address;
    value.is_untyped &= !cast;
    return value;
}

static struct field_value read_argument(const struct field *field, const struct paired_hit *paired)
{
    const struct probe_set *set = paired->set;
    const struct hit *entry = paired->entry;
    const int position = entry ? field_position(field, set, paired->probe) : -1;
    if (position < 0)
        return text(NULL);
    const struct probe_argument *argument = probe_argument(set, paired->probe, (size_t)position);
    const struct fetch *fetch = &set->sites.items[entry->site].plan.arguments[position];
    const uint32_t texts = paired->probe->wanted_as_text;
    const size_t slot = (size_t)__builtin_popcount(texts & ((1U << position) - 1));
    if (!is_as_text(field, argument))
        return entry->missing >> position & 1
                   ? text(NULL)
                   : value_of(paired, fetch, entry->values[position], field->cast,
                              (struct field_value){.is_untyped =
                                                       !argument->type ||
                                                       (!fetch->is_signed && fetch->size == 8 &&
                                                        entry->values[position] >> 32),
                                                   .is_address = argument->is_address});
    if (!(texts >> position & 1) || entry->missing >> (MISSING_FIRST_TEXT + slot) & 1)
        return text(NULL);
    struct field_value value = bounded_text(
        (const char *)entry + HIT_TEXTS_OFFSET(set->shape) + slot * HIT_TEXT_SIZE,
        fetch->text == TEXT_IN_FIELD ? MIN(fetch->size, HIT_TEXT_SIZE - 1) : HIT_TEXT_SIZE - 1);
    value.is_cut = strlen(value.text) == HIT_TEXT_SIZE - 1;
    return value;
}

static struct field_value read_return(const struct field *field, const struct paired_hit *paired)
{
    const struct hit *hit = paired->hit;
    const struct site *site = &paired->set->sites.items[hit->site];
    if (field->kind == FIELD_ELAPSED)
        return paired->is_return && paired->entry
                   ? number((int64_t)(hit->time_ns - paired->entry->time_ns))
                   : text(NULL);
    if (!paired->is_return || site->exit_kind != EXIT_BY_RETURN ||
        hit->missing >> MISSING_RESULT & 1)
        return text(NULL);
    const struct field_value result =
        value_of(paired, &site->plan.result, hit->result, field->cast,
                 (struct field_value){.is_untyped = paired->probe->provider != PROVIDER_SYSCALL ||
                                                    hit->result >> 32});
    if (field->kind == FIELD_RETVAL)
        return result;
    return text(paired->probe->provider == PROVIDER_SYSCALL
                    ? errno_name(syscall_errno(result.number))
                    : NULL);
}

static struct field_value read_identity(enum field_kind kind, const struct paired_hit *paired)
{
    const struct probe *probe = paired->probe;
    if (kind == FIELD_PROBE) {
        struct buffer *whole = next_scratch();
        probe_describe(whole, probe, paired->is_return);
        return text(buffer_text(whole));
    }
    const char *point = probe_point(probe, paired->is_return);
    return text(kind == FIELD_PROVIDER ? provider_names[probe->provider]
                : kind == FIELD_MODULE ? (*probe->module ? probe->module : NULL)
                : kind == FIELD_FUNCTION && *probe->function ? probe->function
                                                             : point);
}

struct field_value field_read(const struct field *field, const struct paired_hit *paired)
{
    const struct hit *hit = paired->hit;
    const bool has_ids = hit->pid || (int32_t)hit->task < 0;
    switch (field->kind) {
    case FIELD_TIME:
        return number(paired->time_ns);
    case FIELD_PID:
    case FIELD_TID:
        return has_ids ? number(field->kind == FIELD_PID ? hit->pid : hit->tid) : text(NULL);
    case FIELD_PROCESS:
    case FIELD_THREAD:
        return bounded_text(field->kind == FIELD_PROCESS ? hit->process : hit->thread,
                            HIT_NAME_SIZE);
    case FIELD_CPU:
        return number(hit->cpu);
    case FIELD_STACK:
        return paired->stack == UINT64_MAX ? text(NULL) : number((int64_t)paired->stack);
    case FIELD_RETVAL:
    case FIELD_ERRNO:
    case FIELD_ELAPSED:
        return read_return(field, paired);
    case FIELD_ARGUMENTS:
    case FIELD_ARGUMENT:
        return read_argument(field, paired);
    default:
        return read_identity(field->kind, paired);
    }
}
