#pragma once

/* A profile as a tree of parts: by levels, by calls, or around one function. */

#include "libcore/profile/call_tree.h"
#include "libcore/profile/cost.h"
#include "libcore/symbol/instruction.h"

enum level {
    LEVEL_CPU,
    LEVEL_PROCESS,
    LEVEL_THREAD,
    LEVEL_MODULE,
    LEVEL_FUNCTION,
    LEVEL_LINE,
    LEVEL_INSTRUCTION,
    LEVEL_HEADING, /* not to be asked for */
};

extern const char *const level_names[LEVEL_HEADING + 1];

struct levels {
    enum level items[LEVEL_HEADING];
    size_t count;
};

/* From names with commas between. */
bool levels_parse(struct levels *levels, const char *text, struct error *error);
bool levels_have(const struct levels *levels, enum level level);

/* It knows what its level and those of its ancestors say; the rest is zero. */
struct part {
    struct cost cost;
    uint32_t parent; /* an earlier one, or NO_NODE */
    uint64_t key;    /* the same in every breakdown of one log */
    enum level level;
    unsigned cpu; /* as in a sample */
    const struct profile_thread *process, *thread;
    const struct source_location *location;
    uint64_t offset;
    const struct instruction *instruction;
    const char *heading;
    bool is_guessed;
};

/* It borrows from the profile and the namer. */
struct breakdown {
    VEC(struct part) parts;
    struct scale *scale;
};

void breakdown_free(struct breakdown *breakdown);
#define AUTO_BREAKDOWN CLEANUP(breakdown_free)

struct breakdown_source {
    const struct profile *profile;
    const struct sampling_setup *setup;
    struct namer namer;
    const struct stack_filter *filter;
    /* Optional: a function's code, or NULL. */
    const struct routine *(*find_routine)(void *context, const struct function *function);
    void *context;
    bool goes_by_name; /* by levels, functions of one function_name_identity() are one */
};

/* It holds from one build to the next. Code without a name has moved, so each module's is one. */
uint64_t function_name_identity(const struct function *function);

struct breakdown breakdown_by_levels(const struct breakdown_source *source,
                                     const struct levels *levels);
/* Under each thread, unless they are merged. In an inverted one, no part has time of its own. */
struct breakdown breakdown_by_calls(const struct breakdown_source *source, bool inverts,
                                    bool merges);
/* Its callers under one heading, itself, and its callees under another. */
struct breakdown breakdown_around(const struct breakdown_source *source,
                                  const struct function *function);
/* Leaves out the parts that have less of the whole. */
void breakdown_prune(struct breakdown *breakdown, double percent);

/*
 * Of the functions that match, if there are patterns, the one with the most time of its own, or
 * else with the most in all. With `is_compiled`, the one that has their code, which without
 * patterns has to be in a file. NULL if there is none.
 */
const struct function *breakdown_heaviest(const struct breakdown_source *source,
                                          const pattern_list *patterns, bool is_compiled);
