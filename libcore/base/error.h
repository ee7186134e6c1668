#pragma once

/*
 * Errors, as a kind and a sentence for the user. A function that can fail takes a `struct error *`
 * last, and returns false or NULL after filling it in.
 */

#include "libcore/base/macros.h"

/* The numbers are part of the recording format. */
enum error_kind {
    ERROR_NONE = 0,
    ERROR_FAILED = 1,
    ERROR_USAGE = 2,
    ERROR_GONE = 3,
    ERROR_AMBIGUOUS = 4,
    ERROR_DENIED = 5,
    ERROR_BLOCKED = 6,
    ERROR_UNFIT = 7,    /* what was asked for cannot be done in any way */
    ERROR_SHORTAGE = 8, /* we lack a resource ourselves (shortage.h), so no fallback helps */
    ERROR_KINDS,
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
