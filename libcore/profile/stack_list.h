#pragma once

/* A list of stacks that are referred to by number, with the namer for their frames. */

#include "libcore/base/vec.h"
#include "libcore/record/stack.h"

/* Set the namer and zero the rest. */
struct stack_list {
    struct namer namer;
    VEC(struct frame) frames;
    VEC(size_t) ends;
    bool shows_interpreter; /* --native; or else a location_walk skips those frames */
};

static inline void stack_list_free(struct stack_list *list)
{
    vec_free(&list->frames);
    vec_free(&list->ends);
}

/* Makes a stack of the frames that were pushed since the last. */
static inline void stack_list_end(struct stack_list *list)
{
    vec_push(&list->ends, list->frames.count);
}

struct stack {
    const struct frame *frames; /* innermost first */
    size_t depth;
};

/* The stack is empty if the number is out of range or the list is NULL. */
static inline struct stack stack_list_get(const struct stack_list *list, uint64_t number)
{
    static const struct frame none;
    if (!list || number >= list->ends.count || !list->frames.count)
        return (struct stack){.frames = &none, .depth = 0};
    const size_t first = number ? list->ends.items[number - 1] : 0;
    return (struct stack){.frames = list->frames.items + first,
                          .depth = list->ends.items[number] - first};
}

/* Iterates over a stack's locations, innermost first. Set `list` and `number`. */
struct location_walk {
    const struct stack_list *list;
    uint64_t number;
    size_t next;
    struct frame frame;
    const struct source_location *location;
};

static inline bool location_walk_next(struct location_walk *walk)
{
    const struct stack stack = stack_list_get(walk->list, walk->number);
    if (walk->location && (walk->location = walk->location->outer))
        return true;
    while (walk->next < stack.depth && stack.frames[walk->next].is_interpreter &&
           !walk->list->shows_interpreter)
        walk->next++;
    if (walk->next == stack.depth)
        return false;
    walk->frame = stack.frames[walk->next++];
    walk->location = walk->list->namer.name(walk->list->namer.context, walk->frame);
    return true;
}
