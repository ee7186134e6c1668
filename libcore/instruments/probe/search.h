#pragma once

/* The state and helpers that the providers share while they fill a catalog. */

#include "libcore/instruments/probe/catalog.h"
#include "libcore/instruments/probe/programs.h"
#include "libcore/linux/tracefs/format.h"

struct matched_file {
    struct descriptor *descriptor;
    struct program_file *file;
};

struct search {
    const struct catalog_request *request;
    struct descriptor *descriptor;
    struct probe_set *set;
    size_t matches;     /* of this descriptor, with those that were left out */
    struct map indexes; /* by a probe's identity, from 1 */
    struct programs programs;
    bool has_programs;
    VEC(struct matched_file) matched_files; /* those with functions that are probed */
    struct tracefs_instance tracefs;
    bool has_tracefs;
};

/* Returns the probe if it is new. Otherwise it only adds `wants_entry` and `wants_return`. */
struct probe *search_add(struct search *search, uint64_t identity, struct probe probe);
/* Adds an argument to the latest probe. False if that has MAX_PROBE_ARGUMENTS already. */
bool search_add_argument(struct search *search, struct probe_argument argument);
/* Adds a site to the latest probe. */
struct site *search_add_site(struct search *search, struct site site);
/* Adds the entry site of the latest probe, and an argument for each register in `list`. */
struct site *search_add_entry(struct search *search, const char *list, enum fetch_text text);
const char *search_text(struct search *search, const char *text);
bool search_is_over_limit(const struct search *search);
/* Adds an omission if the file has inlined calls of the descriptor's functions. */
void search_inlined_calls(struct search *search, struct matched_file match);

/* Each adds one provider's matches, and returns false if the provider is not available. */
typedef bool provider_search(struct search *search, struct error *error);
provider_search search_syscalls, search_tracepoints, search_kernel, search_timer, search_functions,
    search_static_probes;

/* Finds the sites of the functions, and leaves out those that cannot be probed. */
void search_find_sites(struct search *search);
void search_add_calibration(struct search *search);
