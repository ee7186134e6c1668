#pragma once

/* The options that fsusage and scusage share: what to trace, how, and where the output goes. */

#include "tools/common/follow.h"

struct trace {
    struct follow follow;
    const char *output_path, *cgroup;
    bool excludes, waits;
};

/* Rows for a table of options. */
/* clang-format off */
#define TRACE_OPTIONS(trace)                                                                       \
    {'e', "exclude", NULL, option_flag, &(trace).excludes, "trace everything except the named processes"}, \
    {0, "cgroup", "PATH", option_text, &(trace).cgroup, "trace a cgroup and the cgroups below it"},    \
    {0, "wait", NULL, option_flag, &(trace).waits, "wait for a process with that name to start"},       \
    {0, "carriers", NULL, option_flag, &(trace).follow.request.scope.includes_output_readers,            \
     "also trace the terminal, sshd or pipe we print to"},                                  \
    {'t', "time", "SECONDS", option_duration, &(trace).follow.request.duration_ns, "stop after SECONDS"}, \
    {0, "output", "FILE", option_text, &(trace).output_path, "write to FILE, separate from the command's output"}, \
    {0, "record", "FILE", option_text, &(trace).follow.record_path, "save a recording to FILE; - is stdout"}, \
    {0, "replay", "FILE", option_text, &(trace).follow.request.replay_path, "show a recording; - is stdin"}, \
    {0, "source", "NAME", option_text, &(trace).follow.request.source_name, "how to trace: bpf, tracefs or ptrace", "bpf tracefs ptrace"}, \
    {'v', "verbose", NULL, option_flag, &(trace).follow.verbose, "say on stderr when tracing has begun"}
/* clang-format on */

/* Opens the output and the targets, and works out the scope. */
bool trace_prepare(struct run *run, struct trace *trace);
/* Whether stdout takes the recording, so that nothing else may be printed there. */
bool trace_is_silent(const struct trace *trace);
