#pragma once

/* Describes one slice, as text and as JSON. No text here is escaped, unless that is said. */

#include "libcore/instruments/sched/model/summary.h"
#include "libcore/report/table.h"

/* By enum ending; NULL for ENDINGS, which is unknown. */
extern const char *const ending_names[];

/* Like "running" or "call". */
const char *slice_kind_name(const struct slice *slice);
/* A call's, a signpost's or an interrupt's name, or the kind of a fault, a lock or a request.
 * Only a signpost needs the room. */
const char *slice_name(const struct trace_index *trace, const struct slice *slice,
                       struct shown *room);
/* All but its kind, thread and times. */
void slice_describe(struct buffer *out, const struct trace_index *trace, const struct slice *slice);
/* The prefix, and "name (tid)". */
void thread_describe(struct buffer *out, const char *prefix, const struct trace_index *trace,
                     uint32_t thread);
/* "woken by ...", for a state interval that ends or begins so. */
void waker_describe(struct buffer *out, const struct trace_index *trace, const struct slice *state);
/* Its address or number, after a blank. */
void lock_describe(struct buffer *out, const struct slice *wait);
/* The start of its stack, after " in ". */
void slice_describe_stack(struct buffer *out, const struct trace_index *trace,
                          const struct slice *slice);

/* A thread's own; absent for one that is unknown. */
struct value thread_id_value(const struct trace_index *trace, uint32_t thread);
struct value thread_pid_value(const struct trace_index *trace, uint32_t thread);
struct value thread_name_value(const struct trace_index *trace, uint32_t thread);
struct value slice_cpu_value(const struct slice *slice);
/* Absent for what happens at an instant, such as a point or a fault that did not read. */
struct value slice_length_value(const struct slice *slice);

/* The members that its kind has, into the object that is open. */
void slice_write_members(struct buffer *out, const struct trace_index *trace,
                         const struct slice *slice);
/* A line of JSON. */
void slice_write_json(struct buffer *out, const struct trace_index *trace,
                      const struct slice *slice);
/* All that is known of it, with its stack: escaped, and over several lines. */
void slice_write_details(struct buffer *out, const struct trace_index *trace,
                         const struct slice *slice);

/* The longest of that name or kind; or if `after` is not NULL, the next in length. */
const struct slice *excerpt_find_longest(const struct excerpt *excerpt, const char *name,
                                         const struct slice *after);
