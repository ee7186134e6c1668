#pragma once

/* The filter that says which file calls the user wants to see. */

#include "libcore/base/vec.h"
#include "libcore/record/file_call.h"

/* A zeroed one lets all pass. A call has to meet every condition, but only one class and one path.
 */
struct call_filter {
    unsigned classes; /* of enum call_class */
    bool failures_only;
    int64_t slower_than_ns;
    VEC(char *) paths;
};

/*
 * A prefix, or a glob if it has any of *?[. One that is relative starts from `directory`, except
 * that a glob without a slash is for a path's last component.
 */
void call_filter_add_path(struct call_filter *filter, const char *pattern, const char *directory);

bool call_filter_passes(const struct call_filter *filter, const struct file_call *call);
