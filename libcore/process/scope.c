#include "libcore/process/scope.h"

bool scope_is_open(const struct scope *scope)
{
    return scope->everything || scope->cgroup ||
           vec_any(pattern, &scope->names, !pattern->excludes);
}

bool name_pattern_matches(const struct name_pattern *pattern, const char *process_name)
{
    return strncmp(process_name, pattern->text, KERNEL_NAME_LENGTH) == 0 ||
           (pattern->partial && strstr(process_name, pattern->text));
}

bool scope_excludes(const struct scope *scope, pid_t pid, const char *process_name)
{
    return pid_list_has(&scope->excluded, pid) ||
           vec_any(pattern, &scope->names,
                   pattern->excludes && name_pattern_matches(pattern, process_name));
}
