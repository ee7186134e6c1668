#pragma once

/*
 * Failures travel up as a sentence for the user. A function that can fail takes a `struct error *`
 * last, and returns false or NULL after filling it in.
 */

#include "libcore/base/macros.h"

/* The numbers are part of the recording format. */
enum error_kind {
    ERROR_NONE,
    ERROR_FAILED,
    ERROR_USAGE,
    ERROR_GONE,
    ERROR_AMBIGUOUS,
    ERROR_DENIED,
    ERROR_BLOCKED,
    ERROR_UNFIT,    /* what was asked for cannot be done in any way */
    ERROR_SHORTAGE, /* the lack is our own, as shortage.h says; no reason to try a weaker way */
};

struct error {
    enum error_kind kind;
    char text[512]; /* "cause; remedy". May quote untrusted names: escape it for display. */
};

/* If a shortage has been noted, or errno tells of one, the error becomes that shortage instead. */
void error_set(struct error *error, enum error_kind kind, const char *format, ...) PRINTF(3);

/* error_set() as an expression that is false, for `return fail(...)`. */
#define fail(...) (error_set(__VA_ARGS__), false)

/* Whether a register holds a small negative number, perhaps only in its lower half. */
static inline bool looks_like_errno(uint64_t bits)
{
    enum { MAX_ERRNO = 4095 };
    return (bits >> 32 == 0 || bits >> 32 == UINT32_MAX) && (uint32_t)bits >= (uint32_t)-MAX_ERRNO;
}
