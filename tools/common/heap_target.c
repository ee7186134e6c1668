#include "tools/common/heap_target.h"

#include <stdio.h>

#include "libcore/instruments/heap/launcher.h"

bool run_open_heap_target(struct run *run, struct target_list *targets, char *note, size_t capacity)
{
    struct launched_command command;
    if (!run_open_targets(run, MIN(run->line.operand_count, 1U), false, targets))
        return false;
    const struct process_label given = targets->items.items->process;
    const bool succeeded = launcher_find_command(&given, &command, &run->error);
    if (succeeded && !command.id.pid)
        return true;
    targets_close(targets);
    *targets = (struct target_list){0};
    if (!succeeded || !targets_open(targets, command.id, &run->error))
        return false;
    if (command.child_count)
        snprintf(note, capacity,
                 "this covers only mallocdebug's command, %d (%s); it has %zu child%s, such as "
                 "%d (%s), to be given by pid",
                 command.id.pid, targets->items.items->process.name, command.child_count,
                 command.child_count == 1 ? "" : "ren", command.first_child.id.pid,
                 command.first_child.name);
    return true;
}
