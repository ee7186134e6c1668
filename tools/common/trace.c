#include "tools/common/trace.h"

#include "libcore/base/text.h"
#include "libcore/linux/proc/cgroup.h"

bool trace_is_silent(const struct trace *trace)
{
    return path_is_dash(trace->follow.record_path) && !trace->output_path;
}

static const char *find_conflict(const struct command_line *line, const struct trace *trace)
{
    const struct follow *follow = &trace->follow;
    const bool names_targets = line->operand_count && !trace->excludes;
    if (follow->request.replay_path && (line->operand_count || line->command || trace->cgroup))
        return "--replay takes no target; it shows what was recorded";
    if (follow->request.replay_path && (follow->request.source_name || follow->request.duration_ns))
        return "--replay excludes --source and -t; it shows what was recorded";
    if (path_is_dash(follow->record_path) && (follow->live || line->command))
        return "stdout cannot take the recording and a view or a command's output; record to a "
               "file";
    if (paths_are_one_file(trace->output_path, follow->record_path) ||
        paths_are_one_file(trace->output_path, follow->request.replay_path) ||
        paths_are_one_file(follow->record_path, follow->request.replay_path))
        return "that would overwrite the recording; choose another file";
    if (names_targets && line->command)
        return "give a process or a command, not both";
    if (trace->cgroup && (names_targets || line->command))
        return "give a cgroup or other targets, not both";
    return trace->excludes && !line->operand_count ? "-e needs the processes to leave out" : NULL;
}

/* A name that nothing has yet counts in part if it is waited for, but excludes only as a whole. */
static bool add_name(struct trace *trace, const char *name, const struct process_labels *found,
                     struct error *error)
{
    struct scope *scope = &trace->follow.request.scope;
    if (scope->names.count == MAX_SCOPE_NAMES)
        return fail(error, ERROR_USAGE, "more than %d names are too many; give pids, or a cgroup",
                    MAX_SCOPE_NAMES);
    struct name_pattern *pattern = vec_push(
        &scope->names,
        (struct name_pattern){.partial = found->items.count ? found->are_partial : !trace->excludes,
                              .excludes = trace->excludes});
    text_copy(pattern->text, sizeof pattern->text, name);
    return true;
}

static bool add_operand(struct run *run, struct trace *trace, const char *operand)
{
    struct error *error = &run->error;
    CLEANUP(process_labels_free) struct process_labels found = {0};
    const bool is_name = target_is_name(operand);
    const bool may_be_missing = is_name && (trace->waits || trace->excludes);
    if ((!processes_find(&found, operand, true, error) &&
         !(may_be_missing && error->kind == ERROR_GONE)) ||
        (is_name && !add_name(trace, operand, &found, error)))
        return false;
    if (!trace->excludes)
        return targets_open_all(&run->targets, &found, error) ||
               (may_be_missing && error->kind == ERROR_GONE);
    vec_each (process, &found.items)
        vec_push(&trace->follow.request.scope.excluded, process->id.pid);
    return true;
}

bool trace_prepare(struct run *run, struct trace *trace)
{
    const struct command_line *line = &run->line;
    struct follow *follow = &trace->follow;
    struct scope *scope = &follow->request.scope;
    const char *conflict = find_conflict(line, trace);
    if (conflict)
        return fail(&run->error, ERROR_USAGE, "%s", conflict);
    if (!session_check_source(&follow->request, &run->error) ||
        !run_redirect(run, trace->output_path))
        return false;
    scope->output_fd = run->file.path ? run->file.fd : 0;
    if (follow->request.replay_path)
        return true;

    for (size_t i = 0; i < line->operand_count; i++)
        if (!add_operand(run, trace, line->operands[i]))
            return false;
    run->error.kind = ERROR_NONE;
    if (trace->cgroup)
        return (scope->cgroup = cgroup_find_directory(trace->cgroup, &run->error));
    scope->everything = !line->command && (trace->excludes || !line->operand_count);
    return !line->command ||
           targets_launch(&run->targets, line->command, follow->live, &run->error);
}
