#pragma once

/* Declares prof's commands, and the options and helpers that they share. */

#include "libcore/profile/naming/loaded_profile.h"
#include "tools/common/scope.h"
#include "tools/common/tree_options.h"

#define USUAL_RECORDING "prof.recording"

extern const struct tool record_command, stat_command, list_command, report_command, export_command,
    annotate_command, diff_command, symbolicate_command;

/*
 * Reads a recording or folded stacks, and adds names if there are places to look for them. Fails if
 * the range leaves nothing.
 */
bool load_profile(struct run *run, struct loaded_profile *loaded, const char *path,
                  struct sample_range range);
/* As run_redirect(), unless that would overwrite the input. */
bool redirect_apart(struct run *run, const char *output_path, const char *input_path);
/* The first operand, or the usual recording. NULL if there are more than `most`. */
const char *file_operand(struct run *run, size_t most);

option_parser option_cpu; /* int64_t, plus 1 */
option_parser option_syntax, option_remapping;

/* clang-format off */
#define CGROUP_OPTION(path) {0, "cgroup", "PATH", option_text, &(path), "measure a cgroup and the cgroups below it"}

#define SAMPLE_FILTER_OPTIONS(filter)                                                                         \
    {0, "from", "SECONDS", option_offset, &(filter).range.from_ns, "use only the samples from this time on"}, \
    {0, "to", "SECONDS", option_duration, &(filter).range.to_ns, "use only the samples up to this time"},         \
    {0, "process", "NAME|PID", option_pattern, &(filter).processes, "show only processes with this name or pid"},             \
    {0, "thread", "NAME|ID", option_pattern, &(filter).threads, "show only threads with this name or id"},                   \
    {0, "cpu", "NUMBER", option_cpu, &(filter).range.cpu, "use only the samples of this CPU"}

#define INLINE_OPTION(filter) {0, "no-inline", NULL, option_flag, &(filter).skips_inlined, "charge inlined code to the function it is in"}

#define CODE_OPTIONS(options)                                                                          \
    {0, "syntax", "NAME", option_syntax, &(options).is_att, "x86 assembly syntax: intel or att", "intel att"}, \
    {0, "source-map", "OLD=NEW", option_remapping, &(options).remappings, "find sources under another path"}
/* clang-format on */
