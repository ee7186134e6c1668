/* prof symbolicate: names and lines from debug files, kept in the recording. */

#include "libcore/record/recorder.h"
#include "tools/prof/commands.h"

static struct loaded_profile_options load_options;
static const char *output_path;

static const struct tool_option options[] = {
    SYMBOL_OPTIONS(load_options.search),
    {'o', "output", "FILE", option_text, &output_path, "write another file, and leave this one"},
    {0},
};

static bool symbolicate(struct run *run)
{
    const char *path = file_operand(run, 1);
    AUTO_LOADED_PROFILE struct loaded_profile *loaded = loaded_profile_new(&load_options);
    struct recorder *recorder =
        path ? recorder_open(run->loop, output_path ?: path, (struct callback){0}, &run->error)
             : NULL;
    if (!recorder)
        return false;
    loaded->copy = recorder_sink(recorder);
    bool succeeded =
        load_profile(run, loaded, path, (struct sample_range){0}) &&
        (loaded->log.source ||
         fail(&run->error, ERROR_FAILED, "folded stacks have no build ids; give a recording")) &&
        (!run->status || fail(&run->error, ERROR_FAILED, "%s is left as it was", path));
    const struct naming_counts naming =
        succeeded ? loaded_profile_add_names(loaded) : (struct naming_counts){0};
    succeeded &= recorder_close(recorder, !succeeded, succeeded ? &run->error : &(struct error){0});
    if (succeeded)
        run_notice("%zu places got names or lines, and %zu have no name", naming.improved,
                   naming.unnamed);
    return succeeded;
}

const struct tool symbolicate_command = {
    .name = "symbolicate",
    .synopsis = "prof symbolicate [OPTION]... [FILE]",
    .summary = "Add the names that a recording lacks, by build id.",
    .options = options,
    .takes_files = true,
    .run = symbolicate,
};
