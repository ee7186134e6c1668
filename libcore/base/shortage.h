#pragma once

/*
 * Failures that are our own: we have run out of descriptors, memory or processes, or have lost a
 * helper. They must not be taken for a fact about the target, such as "it has gone".
 *
 * Code that reports a failure needs nothing from here, since error_set() knows a shortage by errno.
 * Code that goes on without a result notes the shortage instead. The first note stands until it is
 * cleared, which only ptop does: sources end, no more results are written, and every error becomes
 * that one. Any thread may use all of this, and none of it allocates.
 */

#include <sys/types.h>

#include "libcore/base/error.h"

/* A helper process that runs out of memory exits with this. */
enum { SHORTAGE_HELPER_STATUS = 112 };

/* Whether an errno is EMFILE, ENFILE or ENOMEM. */
bool is_shortage(int reason);
/* Notes such an errno, and ignores any other. */
void shortage_note(int reason);
/* Notes errno if a call's result is negative, and returns the result: shortage_check(open(...)). */
int shortage_check(int result);
/* Notes why `what`, like "a helper process", did not start, if that is one of those or EAGAIN. */
void shortage_note_start(const char *what, int reason);
/* Notes an error if it is of the kind ERROR_SHORTAGE. */
void shortage_note_error(const struct error *error);
/* The first shortage that was noted, or NULL. Within a scope, the first of that scope. */
const struct error *shortage_noted(void);
/* For when nothing is left that rests on what was read meanwhile. */
void shortage_clear(void);

/*
 * A piece of one thread's work that is judged by its own shortages alone, such as one scan. What is
 * noted in it is noted for the process too.
 */
struct shortage_scope {
    struct error error; /* of no kind until one is noted */
    int reason;         /* its errno; 0 if a helper was lost */
    struct shortage_scope *outer;
};

void shortage_enter(struct shortage_scope *scope);
void shortage_leave(struct shortage_scope *scope);

/* Declares a scope that lasts to the end of the block. */
#define SHORTAGE_SCOPE(name)                                                                       \
    CLEANUP(shortage_leave) struct shortage_scope(name);                                           \
    shortage_enter(&(name))

/* Whether that many more descriptors can be opened. If not, it sets errno to EMFILE. */
bool shortage_has_descriptors(size_t count);

/* If `reason` is one of those three, words it and returns true. Otherwise leaves `error` alone. */
bool shortage_describe(int reason, struct error *error);

/* These fill in an error and return false. They note nothing, so results so far are still written.
 */

/* fork() or pthread_create() has failed with `reason`. `what` is like "a helper process". */
bool shortage_fail_start(const char *what, int reason, struct error *error);
/* A child has ended unasked, and is not yet reaped. `what` is like "the tracing process". */
bool shortage_fail_helper(const char *what, pid_t helper, struct error *error);
