#pragma once

/*
 * A recording in memory, with the names, code and sources that local files can add to it. A file
 * that does not answer is given up after a short timeout.
 */

#include "libcore/profile/naming/function_disassembly.h"
#include "libcore/profile/naming/sources.h"
#include "libcore/profile/report/report.h"

struct loaded_profile_options {
    struct debug_search search;
    pattern_list remappings;
    bool is_att;
};

struct loaded_profile {
    struct sample_log log;
    struct profile profile; /* from loaded_profile_select() */
    const struct loaded_profile_options *options;
    bool is_cut;            /* the recording's end is missing */
    bool is_att;            /* may be changed at any time */
    struct event_sink copy; /* optional: also gets what is added to the log */

    struct symbolizer *symbolizer;
    struct map module_numbers, disassemblies;
    struct location_sender locations;
    struct reader reader;
    struct sources sources;
};

struct loaded_profile *loaded_profile_new(const struct loaded_profile_options *options);
void loaded_profile_free(struct loaded_profile **loaded);
#define AUTO_LOADED_PROFILE CLEANUP(loaded_profile_free)

/* Adds an event to the log, and passes it on. */
void loaded_profile_take(void *loaded, const struct event *event);

struct naming_counts {
    size_t improved, unnamed; /* locations in stacks */
};

/* Adds the names and lines that files of the same build have, and the log lacks. */
struct naming_counts loaded_profile_add_names(struct loaded_profile *loaded);

struct profile_source loaded_profile_source(struct loaded_profile *loaded,
                                            const struct profile *profile,
                                            const struct stack_filter *filter);
/* Sums the filter's range into `profile`, and begins a report of that. Call it only once. */
struct prof_report loaded_profile_select(struct loaded_profile *loaded,
                                         const struct stack_filter *filter, bool splits_cpus);
/* Uses the code in the log, or else that in a file of the same build. */
bool loaded_profile_annotate(struct loaded_profile *loaded, const struct profile_source *source,
                             const struct function *function, struct annotation *annotation,
                             struct buffer *notes, struct error *error);
/* The notice about skid if the samples were taken by an interrupt, or else NULL. */
const char *loaded_profile_skid_notice(const struct loaded_profile *loaded,
                                       const struct profile_source *source);

/* Opens a program instead of a recording, as module 0, and lists its functions by address. */
bool loaded_profile_open_program(struct loaded_profile *loaded, const char *path,
                                 extent_list *functions, struct error *error);
/* The first of the functions that matches, or NULL. */
const struct function *loaded_profile_find_function(struct loaded_profile *loaded,
                                                    const extent_list *functions,
                                                    const pattern_list *patterns);
