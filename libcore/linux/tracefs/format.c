#include "libcore/linux/tracefs/format.h"

#include <stdio.h>
#include <traceevent/event-parse.h>

#include "libcore/base/text.h"

enum { PATH_SIZE = 160 };

/* The "print fmt" line is cut off: we do not use it, and parsing it is the slow part. */
bool trace_format_parse(struct trace_format *format, const char *text)
{
    AUTO_BUFFER struct buffer fields = {0};
    const char *end = strstr(text, "print fmt:");
    buffer_add(&fields, text, end ? (size_t)(end - text) : 0);
    buffer_add_text(&fields, "print fmt: \"\"\n");

    struct tep_handle *parser = tep_alloc();
    struct tep_event *event = NULL;
    *format = (struct trace_format){0};
    if (parser && tep_parse_format(parser, &event, buffer_text(&fields), fields.size, "") == 0) {
        format->id = (unsigned)event->id;
        for (const struct tep_format_field *from = event->format.fields; from; from = from->next) {
            const struct trace_field field = {.offset = (uint16_t)from->offset,
                                              .size = (uint16_t)from->size,
                                              .is_signed = from->flags & TEP_FIELD_IS_SIGNED,
                                              .is_elsewhere = from->flags & TEP_FIELD_IS_DYNAMIC};
            struct named_field *to =
                vec_push(&format->fields, (struct named_field){.field = field});
            text_copy(to->type, sizeof to->type, from->type);
            text_copy(to->name, sizeof to->name, from->name);
        }
    }
    tep_free(parser);
    return format->id;
}

bool trace_format_read(struct trace_format *format, const struct tracefs_instance *instance,
                       const char *event)
{
    AUTO_BUFFER struct buffer text = {0};
    char path[PATH_SIZE];
    *format = (struct trace_format){0};
    snprintf(path, sizeof path, "events/%s/format", event);
    return tracefs_read(instance, path, &text) && trace_format_parse(format, buffer_text(&text));
}

void trace_format_free(struct trace_format *format)
{
    vec_free(&format->fields);
}

struct trace_field trace_format_field(const struct trace_format *format, const char *name)
{
    vec_each (named, &format->fields)
        if (name && strcmp(named->name, name) == 0)
            return named->field;
    return (struct trace_field){0};
}

struct trace_event_name trace_event_of_call(const char *name)
{
    static const char *const renamed[][2] = {
        {"stat", "newstat"},   {"lstat", "newlstat"}, {"fstat", "newfstat"},
        {"uname", "newuname"}, {"umount2", "umount"}, {"sendfile", "sendfile64"},
    };
    struct trace_event_name event;
    for (size_t i = 0; i < COUNT_OF(renamed); i++)
        name = strcmp(name, renamed[i][0]) == 0 ? renamed[i][1] : name;
    snprintf(event.text, sizeof event.text, "syscalls/sys_enter_%s", name);
    return event;
}

bool trace_event_enable(const struct tracefs_instance *instance, const char *event)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "events/%s/enable", event);
    return tracefs_write(instance, path, "1");
}

uint64_t trace_data_number(const struct trace_data *data, struct trace_field field)
{
    uint64_t number = 0;
    if (!field.size || field.size > sizeof number || field.offset + field.size > data->size)
        return 0;
    /* Sizes that the compiler knows make moves of these. */
    if (field.size == sizeof(uint64_t))
        memcpy(&number, data->bytes + field.offset, sizeof(uint64_t));
    else if (field.size == sizeof(uint32_t))
        memcpy(&number, data->bytes + field.offset, sizeof(uint32_t));
    else
        memcpy(&number, data->bytes + field.offset, field.size);
    const uint64_t sign = field.is_signed ? UINT64_C(1) << (field.size * 8 - 1) : 0;
    return (number ^ sign) - sign;
}

struct trace_text trace_data_span(const struct trace_data *data, struct trace_field field)
{
    size_t offset = field.offset, size = field.size;
    if (field.is_elsewhere) {
        const uint32_t location = (uint32_t)trace_data_number(data, field);
        offset = location & UINT16_MAX;
        size = location >> 16;
    }
    return size && offset + size <= data->size
               ? (struct trace_text){.bytes = data->bytes + offset, .size = size}
               : (struct trace_text){0};
}

char *trace_data_text(const struct trace_data *data, struct trace_field field)
{
    const struct trace_text span = trace_data_span(data, field);
    if (!span.bytes)
        return NULL;
    const size_t length = strnlen(span.bytes, span.size);
    char *text = memcpy(alloc_bytes(length + 1), span.bytes, length);
    text[length] = '\0';
    return text;
}
