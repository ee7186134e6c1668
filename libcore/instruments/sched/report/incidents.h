#pragma once

/* One incident in words, as a row and as JSON. No text here is escaped, unless that is said. */

#include "libcore/instruments/sched/model/summary.h"
#include "libcore/report/table.h"

/* Like "running" or "call". */
const char *incident_kind_name(const struct incident *incident);
/* A call's, a signpost's or an interrupt's name, or the kind of a fault, a lock or a request.
 * Only a signpost needs the room. */
const char *incident_name(const struct chronicle *chronicle, const struct incident *incident,
                          struct shown *room);
/* All but its kind, thread and times. */
void incident_describe(struct buffer *out, const struct chronicle *chronicle,
                       const struct incident *incident);
/* "name (tid)". */
void thread_describe(struct buffer *out, const struct chronicle *chronicle, uint32_t thread);
/* The start of its stack, after " in ". */
void incident_describe_stack(struct buffer *out, const struct chronicle *chronicle,
                             const struct incident *incident);

/* A thread's own; absent for one that is unknown. */
struct value thread_id_value(const struct chronicle *chronicle, uint32_t thread);
struct value thread_pid_value(const struct chronicle *chronicle, uint32_t thread);
struct value thread_name_value(const struct chronicle *chronicle, uint32_t thread);
struct value incident_cpu_value(const struct incident *incident);

/* The members that its kind has, into the object that is open. */
void incident_write_members(struct buffer *out, const struct chronicle *chronicle,
                            const struct incident *incident);
/* A line of JSON. */
void incident_write_json(struct buffer *out, const struct chronicle *chronicle,
                         const struct incident *incident);
/* All that is known of it, with its stack: escaped, and over several lines. */
void incident_write_details(struct buffer *out, const struct chronicle *chronicle,
                            const struct incident *incident);

/* Its rows are tallies of one incident each. */
extern const struct schema incident_schema;

/* The longest of that name or kind; or if `after` is not NULL, the next in length. */
const struct incident *excerpt_find_longest(const struct excerpt *excerpt, const char *name,
                                            const struct incident *after);
