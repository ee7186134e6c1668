#include "tools/common/heap_target.h"

#include <stdio.h>

#include "libcore/instruments/heap/find_command.h"

bool run_open_heap_target(struct run *run, char *note, size_t capacity)
{
    struct launched_command command;
    if (!run_open_target(run, run->line.operand_count, false))
        return false;
    if (!launcher_find_command(&run_target(run)->process, &command, &run->error))
        return false;
    if (!command.id.pid)
        return true;
    targets_close(&run->targets);
    if (!targets_open(&run->targets, command.id, &run->error))
        return false;
    if (command.child_count)
        snprintf(note, capacity,
                 "this covers only mallocdebug's command, %d (%s); it has %zu child%s, such as "
                 "%d (%s), to be given by pid",
                 command.id.pid, run_target(run)->process.name, command.child_count,
                 command.child_count == 1 ? "" : "ren", command.first_child.id.pid,
                 command.first_child.name);
    return true;
}
