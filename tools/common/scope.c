#include "tools/common/scope.h"

#include <unistd.h>

#include "libcore/linux/proc/cgroup.h"

static bool launch(struct run *run, enum command_output output)
{
    AUTO_CLOSE int results = output == OUTPUT_TO_STDERR ? copy_fd(STDOUT_FILENO) : -1;
    if (results >= 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    const bool succeeded =
        targets_launch(&run->targets, run->line.command, output == OUTPUT_DROPPED, &run->error);
    if (results >= 0)
        dup2(results, STDOUT_FILENO);
    return succeeded;
}

bool open_scope(struct run *run, struct follow *follow, const char *cgroup,
                enum command_output output)
{
    const struct command_line *line = &run->line;
    struct scope *scope = &follow->request.scope;
    CLEANUP(process_labels_free) struct process_labels found = {0};
    if ((cgroup != NULL) + (line->command != NULL) + (line->operand_count > 0) > 1)
        return fail(&run->error, ERROR_USAGE,
                    cgroup ? "give processes, a command or a cgroup, but only one of them"
                           : "give processes or a command, not both");
    if (!session_check_source(&follow->request, &run->error))
        return false;
    if (cgroup)
        return (scope->cgroup = cgroup_find_directory(cgroup, &run->error));
    if (line->command)
        return launch(run, output);
    for (size_t i = 0; i < line->operand_count; i++)
        if (!processes_find(&found, line->operands[i], true, &run->error))
            return false;
    scope->everything = !line->operand_count;
    return scope->everything || targets_open_all(&run->targets, &found, &run->error);
}

bool follow_scope(struct run *run, struct pipeline *pipeline, struct follow *follow)
{
    static const struct pipeline_class class = {.title = ""};
    *pipeline = (struct pipeline){.class = &class};
    const bool succeeded = follow_pipeline(run, pipeline, follow);
    pipeline_release(pipeline);
    return succeeded;
}
