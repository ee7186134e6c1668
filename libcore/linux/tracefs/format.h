#pragma once

/* Finds the fields of a trace event, whose offsets differ between kernels, and reads them. */

#include "libcore/base/vec.h"
#include "libcore/linux/tracefs/instance.h"

/* Zero is one that the event does not have. */
struct trace_field {
    uint16_t offset, size;
    bool is_signed, is_elsewhere; /* the field only says where in the record its text is */
};

struct named_field {
    char name[48], type[48];
    struct trace_field field;
};

struct trace_format {
    unsigned id;
    VEC(struct named_field) fields; /* without those that all events have */
};

/* `event` is like "sched/sched_switch". Free it on failure too. */
bool trace_format_read(struct trace_format *format, const struct tracefs_instance *instance,
                       const char *event);
bool trace_format_parse(struct trace_format *format, const char *text);
void trace_format_free(struct trace_format *format);
struct trace_field trace_format_field(const struct trace_format *format, const char *name);

/* The event of one system call's entry. */
struct trace_event_name {
    char text[64];
};
struct trace_event_name trace_event_of_call(const char *name);

bool trace_event_enable(const struct tracefs_instance *instance, const char *event);

/* One record, as it lies in the buffer. */
struct trace_data {
    const char *bytes;
    size_t size;
    int64_t time_ns;
    int cpu;
};

/* A field that is missing, or lies outside the record, is 0 or NULL. */
uint64_t trace_data_number(const struct trace_data *data, struct trace_field field);
/* Borrowed, and not ended by a NUL if it fills its field. */
struct trace_text {
    const char *bytes;
    size_t size;
};

struct trace_text trace_data_span(const struct trace_data *data, struct trace_field field);
/* To be freed. */
char *trace_data_text(const struct trace_data *data, struct trace_field field);

/* Every record starts with these. */
static inline unsigned trace_data_id(const struct trace_data *data)
{
    return (unsigned)trace_data_number(data, (struct trace_field){.offset = 0, .size = 2});
}

/* By its id in the first PID namespace. */
static inline int32_t trace_data_task(const struct trace_data *data)
{
    return (int32_t)trace_data_number(data, (struct trace_field){.offset = 4, .size = 4});
}
