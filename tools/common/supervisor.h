#pragma once

/*
 * Runs a command with mallocdebug's library. It explains each misuse of the heap that the library
 * catches, and is told when a process exits.
 */

#include "libcore/instruments/heap/log_server.h"
#include "tools/common/tool.h"

/* Set the first six members, of which the last four are optional, and zero the rest. */
struct supervisor {
    struct run *run;
    struct alloc_log_settings settings;
    bool is_quiet; /* the command gets /dev/null, and explanations wait until the end */
    bool uses_gdb;
    /*
     * A process is about to exit or, after a misuse, to die. True holds it until it is dismissed.
     */
    bool (*hold)(struct supervisor *supervisor, const struct process_label *process, bool is_dying);
    /* A process has sent a `message` for ALLOC_LOG_REPORTS_PROCESSES. */
    void (*on_process)(struct supervisor *supervisor, const struct process_label *process);

    pid_t pid; /* the command's */
    struct log_server *server;
    struct job *job;
    struct alloc_log_message message;
    struct buffer explanations;
};

/* The options that make the settings, for one that has been given its defaults. */
option_parser option_guard, option_scribble, option_history;

/* The command becomes the run's target. */
bool supervisor_launch(struct supervisor *supervisor);
/*
 * Releases the command if need be, and returns its status. A signal to end is passed on as SIGTERM.
 */
int supervisor_await(struct supervisor *supervisor, struct target *target);
void supervisor_close(struct supervisor *supervisor);
