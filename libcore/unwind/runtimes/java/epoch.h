#pragma once

/*
 * Says for how long what has been read of a VM stays true.
 *
 * When a class is unloaded, another may get its memory, and even the same addresses for its methods
 * and their code. So each unloading begins a new epoch, in which names are read again. Time does
 * too, since an agent may redefine a class and a thread may take another name.
 *
 * A stack that was copied before an unloading, and is read after it, is outdated: an address in it
 * may have changed its meaning. It gets only the names that were known already and are the same.
 */

#include "libcore/unwind/runtime.h"

struct jvm;

struct epoch {
    uint64_t number;
    int64_t end_ns;
    uint64_t counter; /* the address of a count that grows as classes are unloaded */
    uint32_t count;
    int64_t unloading_noticed_ns;

    /* Of the capture that is under way. */
    int64_t now_ns, stack_ns;
    bool has_read_names;
    bool is_gone; /* nothing can be read any more, so what this epoch has checked stands */
};

void epoch_open(struct jvm *jvm);
/* For the start of each capture. */
void epoch_update(struct jvm *jvm, const struct thread_snapshot *thread);
/* For its end: whether classes were unloaded while it read names. */
bool epoch_was_interrupted(const struct jvm *jvm);

static inline bool epoch_is_stack_outdated(const struct epoch *epoch)
{
    return epoch->stack_ns < epoch->unloading_noticed_ns;
}

/* Whether a method or a blob that was first seen then can be the one that the stack means. */
static inline bool epoch_admits(const struct epoch *epoch, int64_t first_seen_ns)
{
    return !epoch_is_stack_outdated(epoch) || first_seen_ns <= epoch->stack_ns;
}
