#pragma once

/* What probe's command line asks. */

#include "libcore/instruments/probe/catalog.h"
#include "libcore/instruments/probe/model/condition.h"
#include "libcore/instruments/probe/model/groups.h"
#include "libcore/profile/stack_filter.h"
#include "libcore/symbol/debug_files.h"
#include "tools/common/export.h"
#include "tools/common/scope.h"

/* The first two numbers are positions among the choices of --source. */
enum call_source { CALLS_BY_UPROBES = 0, CALLS_BY_PRELOAD = 1, CALLS_BY_EITHER = 2 };

struct question {
    struct follow follow;
    struct catalog_request catalog;
    struct debug_search search;
    enum format format;
    const char *order, *record_path;
    int64_t rows;
    bool is_live;

    struct condition condition;
    struct field_list fields, values;
    struct grouping grouping;
    bool with_stacks;

    pattern_list calls;
    unsigned call_source;
};

static inline enum command_output question_output(const struct question *question)
{
    return question->follow.live ? OUTPUT_DROPPED : output_beside(question->record_path);
}

void question_tell_of_omissions(const struct probe_set *set);
/* Opens the targets, and finds the probes. The catalog is the caller's to free, also on failure. */
bool question_find_probes(struct run *run, struct question *question, struct catalog **catalog);

bool question_list(struct run *run, struct question *question);
bool question_ask(struct run *run, struct question *question);
bool question_count_calls(struct run *run, struct question *question);
