#include "libcore/instruments/probe/report/hits.h"

#include "libcore/base/text.h"
#include "libcore/profile/report/call_graph.h"
#include "libcore/report/json.h"

static void write_probe_text(struct buffer *out, const struct probe_set *set,
                             const struct probe *probe, bool is_return)
{
    enum { NAME_CELLS = 44 };
    struct buffer *text = getter_text();
    probe_describe(text, probe, is_return);
    const size_t cells = text_escape(out, buffer_text(text));
    text = getter_text();
    buffer_add_text(text, !is_return                            ? ""
                          : probe->provider == PROVIDER_SYSCALL ? "retval, errno, elapsed"
                                                                : "retval, elapsed");
    for (size_t i = 0; !is_return && i < probe->argument_count; i++) {
        const char *type = probe_argument(set, probe, i)->type;
        buffer_printf(text, "%s%s%s%s", i ? ", " : "", type ?: "",
                      type && type[strlen(type) - 1] != '*' ? " " : "",
                      field_of_argument(probe, set, i).key);
    }
    buffer_add_repeated(out, ' ', text->size ? 2 + NAME_CELLS - MIN(cells, (size_t)NAME_CELLS) : 0);
    text_escape(out, buffer_text(text));
    buffer_add_char(out, '\n');
}

static void write_probe_json(struct buffer *out, const struct probe_set *set,
                             const struct probe *probe, bool is_return)
{
    const struct firing firing = {set, probe, &(struct hit){0}, .is_return = is_return};
    struct field_list fields = {0};
    field_list_parse(&fields, "probe,provider,module,function,point", &(struct error){0});
    json_open(out, NULL, '{');
    for (size_t i = 0; i < fields.count; i++)
        reading_write_json(out, &fields.items[i], field_read(&fields.items[i], &firing), NULL);
    json_open(out, "arguments", '[');
    for (size_t i = 0; i < probe->argument_count; i++) {
        json_open(out, NULL, '{');
        json_value(out, "name", value_text(field_of_argument(probe, set, i).key), UNIT_TEXT);
        json_value(out, "type", value_text(probe_argument(set, probe, i)->type), UNIT_TEXT);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_end_line(out);
}

void probes_write(struct buffer *out, const struct probe_set *set, bool is_json)
{
    vec_each (probe, &set->probes)
        for (int is_return = false; is_return <= true; is_return++)
            if (is_return ? probe->wants_return : probe->wants_entry)
                (is_json ? write_probe_json : write_probe_text)(out, set, probe, is_return);
}

static enum unit unit_of(const struct field *field, struct reading reading)
{
    return field->kind == FIELD_TIME      ? UNIT_TIME
           : field->kind == FIELD_ELAPSED ? UNIT_DURATION
           : reading.is_address           ? UNIT_ADDRESS
                                          : UNIT_ID;
}

void reading_describe(struct buffer *out, const struct field *field, struct reading reading)
{
    if (reading.kind == READING_TEXT) {
        buffer_add_text(out, reading.text);
        buffer_add_text(out, reading.is_cut ? "..." : "");
    } else if (reading.kind && reading.is_address) {
        buffer_add_text(out, "0x");
        buffer_add_hex(out, (uint64_t)reading.number, 1);
    } else if (reading.kind && reading.is_untyped) {
        value_format_untyped(out, (uint64_t)reading.number);
    } else {
        value_format(out, value_if(reading.kind, value_integer(reading.number)),
                     unit_of(field, reading));
    }
}

void reading_write_json(struct buffer *out, const struct field *field, struct reading reading,
                        const struct stack_list *stacks)
{
    if (field->kind == FIELD_STACK)
        stack_write_json(out, field->key, stacks,
                         reading.kind ? (uint64_t)reading.number : UINT64_MAX);
    else if (reading.kind == READING_TEXT)
        json_value(out, field->key, value_text(reading.text), UNIT_TEXT);
    else
        json_value(out, field->key, value_if(reading.kind, value_integer(reading.number)),
                   unit_of(field, reading));
}

/* What has a name of its own in the line is left out where the probe has no such thing. */
static void write_reading(struct buffer *out, const struct field *field,
                          const struct firing *firing)
{
    const struct reading reading = field_read(field, firing);
    const bool is_named = field_is_of_return(field->kind) || field_is_of_arguments(field->kind),
               is_quoted = field->kind == FIELD_ARGUMENT && reading.kind == READING_TEXT;
    struct buffer *text = getter_text();
    if (is_named && !reading.kind && field->kind != FIELD_ARGUMENT &&
        (!firing->is_return || field->kind == FIELD_ERRNO))
        return;
    if (is_named) {
        buffer_add_text(out, field->kind == FIELD_ELAPSED ? "elapsed" : field->key);
        buffer_add_text(out, is_quoted ? "=\"" : "=");
    }
    reading_describe(text, field, reading);
    text_escape(out, buffer_text(text));
    buffer_add_text(out, is_quoted ? "\" " : " ");
}

void firing_write_text(struct buffer *out, const struct field_list *fields,
                       const struct firing *firing, const struct stack_list *stacks)
{
    const size_t start = out->size;
    vec_each (field, fields) {
        if (field->kind != FIELD_ARGUMENTS && field->kind != FIELD_STACK)
            write_reading(out, field, firing);
        for (size_t i = 0; field->kind == FIELD_ARGUMENTS && firing->entry &&
                           i < probe_shown_arguments(firing->probe, firing->set);
             i++)
            write_reading(out, (struct field[]){field_of_argument(firing->probe, firing->set, i)},
                          firing);
    }
    out->size -= out->size > start;
    buffer_add_char(out, '\n');
    stack_write(out, stacks, firing->stack);
}

void firing_write_json(struct buffer *out, const struct field_list *fields,
                       const struct firing *firing, const struct stack_list *stacks)
{
    bool is_cut = false;
    json_open(out, NULL, '{');
    vec_each (field, fields) {
        const bool is_all = field->kind == FIELD_ARGUMENTS;
        if (is_all)
            json_open(out, field->key, '{');
        for (size_t i = 0; i < (is_all ? probe_shown_arguments(firing->probe, firing->set) : 1);
             i++) {
            const struct field one =
                is_all ? field_of_argument(firing->probe, firing->set, i) : *field;
            const struct reading reading = field_read(&one, firing);
            is_cut |= reading.is_cut;
            reading_write_json(out, &one, reading, stacks);
        }
        if (is_all)
            json_close(out, '}');
    }
    if (is_cut)
        json_value(out, "cut", value_flag(true), UNIT_TEXT);
    json_end_line(out);
}
