#pragma once

/* Stacks that came with their names, as EVENT_LOCATION and EVENT_STACK, and so need no files. */

#include "libcore/base/intern.h"
#include "libcore/profile/stack_list.h"
#include "libcore/record/event.h"

struct numbered_location {
    const struct source_location *location;
    struct frame frame; /* in stacks; it has this number in place of a module */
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
/* It ignores other events. A number that has not been announced reads as a cut. */
void named_stacks_take(struct named_stacks *stacks, const struct event *event);
