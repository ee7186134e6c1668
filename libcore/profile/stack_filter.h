#pragma once

/* Filters a profile's stacks and frames, for options such as --focus, --exclude and --charge. */

#include "libcore/base/buffer.h"
#include "libcore/profile/profile.h"

typedef VEC(const char *) pattern_list;

/*
 * Each pattern is a glob. A function matches with or without its parameters, or by its offset if it
 * has no name. A library matches with or without what follows a dot, and a thread by its name or
 * id. A filter of zeros keeps everything.
 */
struct stack_filter {
    pattern_list threads;
    pattern_list focus;   /* stacks begin at the outermost such function; others are left out */
    pattern_list exclude; /* stacks with such a function are left out */
    pattern_list charge;  /* these functions and libraries count as their callers */
    bool collapses_recursion;
    size_t max_depth; /* a deeper stack loses its middle; 0 for no limit */
    bool skips_inlined;
    bool shows_interpreter; /* --native */

    /* The rest applies only to a sample log, which has times and processes. */
    pattern_list processes;
    struct sample_range {
        int64_t from_ns, to_ns; /* from the start; a `to_ns` of 0 is the end */
        int64_t cpu;            /* its number plus 1, or 0 for all */
    } range;
};

/*
 * A name also matches if `sequel` follows the pattern in it, as '(' does in "f(int)". NULL never
 * does.
 */
bool patterns_match(const pattern_list *patterns, const char *name, char sequel);
bool patterns_match_function(const pattern_list *patterns, const struct function *function);
/* By the function's name or by its library's. */
bool patterns_match_code(const pattern_list *patterns, const struct function *function);

/* The patterns' texts stay borrowed. */
struct stack_filter stack_filter_copy(const struct stack_filter *filter);
void stack_filter_free(struct stack_filter *filter);
/* Describes the filter for a report's header. It adds nothing if the filter keeps everything. */
void stack_filter_describe(struct buffer *out, const struct stack_filter *filter);
bool stack_filter_shows_thread(const struct stack_filter *filter,
                               const struct profile_thread *thread);

/* A frame, or a function that was inlined in one. */
struct stack_step {
    const struct source_location *location;
    uint64_t offset;
    bool guessed;
};

/* Goes through the stacks that a filter keeps. Set `profile`, `namer` and `filter`; zero the rest.
 */
struct stack_cursor {
    const struct profile *profile;
    struct namer namer;
    const struct stack_filter *filter;
    const struct profile_entry *entry;
    VEC(struct stack_step) steps; /* of that entry, outermost first; at least one */
    struct map flags_by_function; /* by function */
};

void stack_cursor_free(struct stack_cursor *cursor);
#define AUTO_STACK_CURSOR CLEANUP(stack_cursor_free)

/* Moves to the next entry that the filter keeps. After the last it returns false, and rewinds. */
bool stack_cursor_next(struct stack_cursor *cursor);
/* Moves to this entry. Returns whether the filter keeps it. */
bool stack_cursor_seek(struct stack_cursor *cursor, const struct profile_entry *entry);
