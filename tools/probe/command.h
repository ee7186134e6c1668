#pragma once

/* probe's parsed command line, and the three things that it can do: list, trace and count calls. */

#include "libcore/instruments/probe/catalog.h"
#include "libcore/instruments/probe/model/condition.h"
#include "libcore/instruments/probe/model/groups.h"
#include "libcore/profile/stack_filter.h"
#include "libcore/symbol/debug_files.h"
#include "tools/common/export.h"
#include "tools/common/scope.h"

/* The first two numbers are positions among the choices of --source. */
enum call_source { CALLS_BY_UPROBES = 0, CALLS_BY_PRELOAD = 1, CALLS_BY_EITHER = 2 };

struct probe_command {
    struct run *run;
    struct follow follow;
    struct catalog_request catalog;
    struct job *catalog_job;
    struct catalog *found;   /* the answer to that, once it has come */
    struct catalog *inlined; /* the second answer, which is sought while the probes are attached */
    bool awaits_inlined;
    struct debug_search search;
    enum format format;
    const char *order, *record_path;
    int64_t rows;
    bool is_live;

    struct condition condition;
    struct field_list fields, values;
    struct grouping grouping;
    bool with_stacks, shows_interpreter;

    pattern_list calls;
    unsigned call_source;
};

static inline enum command_output probe_command_output(const struct probe_command *command)
{
    return command->follow.live ? OUTPUT_DROPPED : output_beside(command->record_path);
}

void print_omissions(const struct probe_set *set);
/* Opens the targets, and finds the probes. */
bool probe_command_find_probes(struct probe_command *command);
/* Runs the pipeline. The omissions of `found` are whole afterwards. */
bool probe_command_follow(struct probe_command *command, struct pipeline *pipeline);

bool probe_command_list(struct probe_command *command);
bool probe_command_trace(struct probe_command *command);
bool probe_command_count_calls(struct probe_command *command);
