#pragma once

/* Declares the tables of a trace's summary, and fills them with rows. */

#include "libcore/instruments/sched/model/critical_path.h"
#include "libcore/report/table.h"

enum section_id {
    SECTION_THREADS,
    SECTION_HISTOGRAM,
    SECTION_DELAYS,
    SECTION_CALLS,
    SECTION_FAULTS,
    SECTION_INTERRUPTS,
    SECTION_DISKS,
    SECTION_LOCKS,
    SECTION_SIGNPOSTS,
    SECTION_STEPS,
    SECTION_CHAIN,
    SECTIONS,
};

struct section {
    const char *key, *title;
    struct schema schema;
    const char *order;       /* the column to sort by, or NULL */
    unsigned topic;          /* without which it is unknown */
    enum tally_kind tallies; /* its rows, if they are tallies of the summary */
};

extern const struct section sections[SECTIONS];
/* For the children of SECTION_LOCKS in JSON. */
extern const struct schema waiter_schema;
/* For the list of events, whose rows are tallies of one slice each. */
extern const struct schema slice_schema;

/* Adds its rows, and sets two keys to sort them by. */
void section_fill(enum section_id id, const struct summary *summary,
                  const struct critical_path *path, struct table *table, struct sort_key *order);
/* Whether the trace recorded what the section shows. */
bool section_is_known(enum section_id id, const struct trace_index *trace);
