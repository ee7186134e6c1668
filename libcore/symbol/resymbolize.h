#pragma once

/* Names the ??? frames of a saved text report of sample, by the build ids that it lists. */

#include "libcore/base/error.h"
#include "libcore/symbol/debug_files.h"

struct resymbolized {
    size_t named, unnamed;
};

/*
 * Appends the report without the text, quote marks and indentation that an email or an issue
 * tracker put around it. Overwrites `text`.
 */
bool resymbolize(struct buffer *out, struct buffer *text, const struct debug_search *search,
                 struct resymbolized *counts, struct error *error);
