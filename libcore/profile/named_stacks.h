#pragma once

/*
 * Stores the stacks of a recording. They come with their names (EVENT_LOCATION and EVENT_STACK), so
 * no ELF file is needed.
 */

#include "libcore/base/intern.h"
#include "libcore/profile/stack_list.h"
#include "libcore/record/event.h"

struct numbered_location {
    const struct source_location *location;
    struct frame frame; /* its `module` is this location's number */
};

/* It must not move once it has been initialised. */
struct named_stacks {
    struct stack_list list;
    VEC(struct numbered_location) locations;
    VEC(struct source_location *) kept;
    struct intern_pool texts, modules, functions;
};

void named_stacks_init(struct named_stacks *stacks);
void named_stacks_free(struct named_stacks *stacks);
/* Ignores other events. An unknown location number becomes PSEUDO_CUT. */
void named_stacks_take(struct named_stacks *stacks, const struct event *event);
