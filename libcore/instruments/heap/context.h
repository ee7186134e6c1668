#pragma once

/* Carries a tool's note into each of its scans, and their failure back, also through a view. */

#include "libcore/instruments/heap/scan.h"

struct scan_context {
    char note[256];       /* for each report, unless it is empty */
    struct error failure; /* of the latest scan, unless that found the process gone */
};

/* The context may be NULL. */
static inline void scan_context_apply(struct scan_context *context, struct heap_scan *scan)
{
    if (!context)
        return;
    context->failure = scan->error.kind == ERROR_GONE ? (struct error){0} : scan->error;
    if (*context->note && !scan->error.kind)
        ADD_WARNING(scan, "%s", context->note);
}
