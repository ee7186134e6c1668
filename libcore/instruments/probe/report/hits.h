#pragma once

/* Probes as a listing, and their firings as lines. */

#include "libcore/instruments/probe/model/field.h"
#include "libcore/profile/stack_list.h"
#include "libcore/report/value.h"

/* A line for each entry, return and point. */
void probes_write(struct buffer *out, const struct probe_set *set, bool is_json);

/* For people, and not escaped. */
void reading_describe(struct buffer *out, const struct field *field, struct reading reading);
void reading_write_json(struct buffer *out, const struct field *field, struct reading reading,
                        const struct stack_list *stacks);

void firing_write_text(struct buffer *out, const struct field_list *fields,
                       const struct firing *firing, const struct stack_list *stacks);
void firing_write_json(struct buffer *out, const struct field_list *fields,
                       const struct firing *firing, const struct stack_list *stacks);
