#pragma once

/* Writes the listing of probe -l, and a line of text or JSON for each hit. */

#include "libcore/instruments/probe/model/field.h"
#include "libcore/profile/stack_list.h"
#include "libcore/report/value.h"

/* A line for each entry, return and point. */
void probes_write(struct buffer *out, const struct probe_set *set, bool is_json);

/* For people, and not escaped. */
void field_value_describe(struct buffer *out, const struct field *field, struct field_value value);
void field_value_write_json(struct buffer *out, const struct field *field, struct field_value value,
                            const struct stack_list *stacks);

void paired_hit_write_text(struct buffer *out, const struct field_list *fields,
                           const struct paired_hit *paired, const struct stack_list *stacks);
void paired_hit_write_json(struct buffer *out, const struct field_list *fields,
                           const struct paired_hit *paired, const struct stack_list *stacks);
