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
    const struct paired_hit paired = {
        .set = set, .probe = probe, .hit = &(struct hit){0}, .is_return = is_return};
    struct field_list fields = {0};
    field_list_parse(&fields, "probe,provider,module,function,point", &(struct error){0});
    json_open(out, NULL, '{');
    for (size_t i = 0; i < fields.count; i++)
        field_value_write_json(out, &fields.items[i], field_read(&fields.items[i], &paired), NULL);
    json_open(out, "arguments", '[');
    for (size_t i = 0; i < probe->argument_count; i++) {
        json_open(out, NULL, '{');
        json_text(out, "name", field_of_argument(probe, set, i).key);
        json_text(out, "type", probe_argument(set, probe, i)->type);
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

static enum unit unit_of(const struct field *field, struct field_value value)
{
    return field->kind == FIELD_TIME      ? UNIT_TIME
           : field->kind == FIELD_ELAPSED ? UNIT_DURATION
           : value.is_address             ? UNIT_ADDRESS
                                          : UNIT_ID;
}

void field_value_describe(struct buffer *out, const struct field *field, struct field_value value)
{
    if (value.kind == FIELD_VALUE_TEXT) {
        buffer_add_text(out, value.text);
        buffer_add_text(out, value.is_cut ? "..." : "");
    } else if (value.kind && value.is_address) {
        buffer_add_text(out, "0x");
        buffer_add_hex(out, (uint64_t)value.number, 1);
    } else if (value.kind && value.is_untyped) {
        value_format_untyped(out, (uint64_t)value.number);
    } else {
        value_format(out, value_if(value.kind, value_integer(value.number)), unit_of(field, value));
    }
}

void field_value_write_json(struct buffer *out, const struct field *field, struct field_value value,
                            const struct stack_list *stacks)
{
    if (field->kind == FIELD_STACK)
        stack_write_json(out, field->key, stacks, value.kind ? (uint64_t)value.number : UINT64_MAX);
    else if (value.kind == FIELD_VALUE_TEXT)
        json_text(out, field->key, value.text);
    else
        json_cell(out, field->key, value_if(value.kind, value_integer(value.number)),
                  unit_of(field, value));
}

/* An entry omits retval and elapsed, and a hit without an error omits errno. */
static void write_field(struct buffer *out, const struct field *field,
                        const struct paired_hit *paired)
{
    const struct field_value value = field_read(field, paired);
    const bool is_named = field_is_of_return(field->kind) || field_is_of_arguments(field->kind),
               is_quoted = field->kind == FIELD_ARGUMENT && value.kind == FIELD_VALUE_TEXT;
    struct buffer *text = getter_text();
    if (is_named && !value.kind && field->kind != FIELD_ARGUMENT &&
        (!paired->is_return || field->kind == FIELD_ERRNO))
        return;
    if (is_named) {
        buffer_add_text(out, field->kind == FIELD_ELAPSED ? "elapsed" : field->key);
        buffer_add_text(out, is_quoted ? "=\"" : "=");
    }
    field_value_describe(text, field, value);
    text_escape(out, buffer_text(text));
    buffer_add_text(out, is_quoted ? "\" " : " ");
}

void paired_hit_write_text(struct buffer *out, const struct field_list *fields,
                           const struct paired_hit *paired, const struct stack_list *stacks)
{
    const size_t start = out->size;
    vec_each (field, fields) {
        if (field->kind != FIELD_ARGUMENTS && field->kind != FIELD_STACK)
            write_field(out, field, paired);
        for (size_t i = 0; field->kind == FIELD_ARGUMENTS && paired->entry &&
                           i < probe_shown_arguments(paired->probe, paired->set);
             i++)
            write_field(out, (struct field[]){field_of_argument(paired->probe, paired->set, i)},
                        paired);
    }
    out->size -= out->size > start;
    buffer_add_char(out, '\n');
    stack_write(out, stacks, paired->stack);
}

void paired_hit_write_json(struct buffer *out, const struct field_list *fields,
                           const struct paired_hit *paired, const struct stack_list *stacks)
{
    bool is_cut = false;
    json_open(out, NULL, '{');
    vec_each (field, fields) {
        const bool is_all = field->kind == FIELD_ARGUMENTS;
        if (is_all)
            json_open(out, field->key, '{');
        for (size_t i = 0; i < (is_all ? probe_shown_arguments(paired->probe, paired->set) : 1);
             i++) {
            const struct field one =
                is_all ? field_of_argument(paired->probe, paired->set, i) : *field;
            const struct field_value value = field_read(&one, paired);
            is_cut |= value.is_cut;
            field_value_write_json(out, &one, value, stacks);
        }
        if (is_all)
            json_close(out, '}');
    }
    if (is_cut)
        json_value(out, "cut", value_flag(true));
    json_end_line(out);
}
