/* prof: record once, and then drill from the whole machine down to an instruction. */

#include "tools/prof/commands.h"

static bool ask_for_command(struct run *run)
{
    if (run->line.operand_count)
        return fail(&run->error, ERROR_USAGE, "there is no command '%s'; see --help",
                    run->line.operands[0]);
    return fail(&run->error, ERROR_USAGE,
                "which command? Give record, report or another; see --help");
}

int main(int argc, char **argv)
{
    static const struct tool *const commands[] = {
        &record_command,      &report_command, &annotate_command, &diff_command, &export_command,
        &symbolicate_command, &stat_command,   &list_command,     NULL};
    static const struct tool_option no_options[] = {{0}};
    static const struct tool tool = {
        .name = "prof",
        .synopsis = "prof COMMAND [OPTION]... [OPERAND]...",
        .summary = "Record a profile with the time of every sample, and analyse it.\nEach command "
                   "has its own --help.",
        .options = no_options,
        .commands = commands,
        .run = ask_for_command,
    };
    return tool_main(&tool, argc, argv);
}
