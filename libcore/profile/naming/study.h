#pragma once

/*
 * A recording that is being looked at, and what this machine's files can add to it: names, code and
 * sources. A file that does not answer holds it up for a moment.
 */

#include "libcore/profile/naming/routines.h"
#include "libcore/profile/naming/sources.h"

struct study_options {
    struct debug_search search;
    pattern_list remappings;
    bool is_att;
};

struct study {
    struct sample_log log;
    const struct study_options *options;
    bool is_cut;            /* the recording's end is missing */
    bool is_att;            /* may be changed at any time */
    struct event_sink copy; /* optional: also gets what is added to the log */

    struct symbolizer *symbolizer;
    struct map module_numbers, routines;
    struct place_sender places;
    struct reader reader;
    struct sources sources;
};

struct study *study_new(const struct study_options *options);
void study_free(struct study *study);
void study_free_indirect(struct study **study);
#define AUTO_STUDY CLEANUP(study_free_indirect)

/* Adds an event to the log, and passes it on. */
void study_take(void *study, const struct event *event);

struct naming {
    size_t improved, unnamed; /* places in stacks */
};

/* Adds the names and lines that files of the same build have, and the log lacks. */
struct naming study_add_names(struct study *study);

struct breakdown_source study_source(struct study *study, const struct profile *profile,
                                     const struct lens *lens);
/* With the code that the log has, or else with that of a file of the same build. */
bool study_annotate(struct study *study, const struct breakdown_source *source,
                    const struct function *function, struct annotation *annotation,
                    struct buffer *notes, struct error *error);
/* What to say of samples that an interrupt took, which comes late; NULL for any others. */
const char *study_skid_notice(const struct study *study, const struct breakdown_source *source);

/* In place of a recording: a program, as module 0. Lists its functions in order. */
bool study_open_program(struct study *study, const char *path, extent_list *functions,
                        struct error *error);
/* The first of those that matches, or NULL. */
const struct function *study_find_function(struct study *study, const extent_list *functions,
                                           const pattern_list *patterns);
