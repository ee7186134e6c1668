#include "libcore/session/call_filter.h"

#include <fnmatch.h>

#include "libcore/base/path.h"
#include "libcore/base/text.h"

static bool is_glob(const char *pattern)
{
    return strpbrk(pattern, "*?[");
}

void call_filter_add_path(struct call_filter *filter, const char *pattern, const char *directory)
{
    struct buffer path = {0};
    if (*pattern == '/' || (is_glob(pattern) && (*pattern == '*' || !strchr(pattern, '/')))) {
        buffer_add_text(&path, pattern);
    } else {
        buffer_add_text(&path, directory);
        path_append(&path, pattern);
        if (path.size > 1 && (!*text_base_name(pattern) || strcmp(pattern, ".") == 0))
            buffer_add_char(&path, '/');
    }
    vec_push(&filter->paths, buffer_text(&path));
}

static bool matches(const char *pattern, const char *path)
{
    if (!path)
        return false;
    /* "/etc/" takes in /etc itself. A name with a bracket in it can be given as it is. */
    const char *rest = text_after(pattern, path);
    if (text_after(path, pattern) || (rest && *path && strcmp(rest, "/") == 0))
        return true;
    return is_glob(pattern) &&
           (fnmatch(pattern, path, 0) == 0 || fnmatch(pattern, text_base_name(path), 0) == 0);
}

bool call_filter_passes(const struct call_filter *filter, const struct file_call *call)
{
    if ((filter->classes && !(filter->classes & (uint64_t)call->classes)) ||
        (filter->failures_only && !file_call_errno(call)) ||
        (filter->slower_than_ns &&
         MAX(call->elapsed_ns, call->blocked_ns) < filter->slower_than_ns))
        return false;
    vec_each (pattern, &filter->paths)
        if (matches(*pattern, call->paths[0].text) || matches(*pattern, call->paths[1].text) ||
            matches(*pattern, call->address))
            return true;
    return filter->paths.count == 0;
}
