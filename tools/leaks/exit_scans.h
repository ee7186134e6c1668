#pragma once

/* Runs a command for leaks -atExit, and scans it and its descendants as they exit. */

#include "libcore/instruments/heap/model/descendants.h"
#include "libcore/instruments/heap/scan.h"
#include "tools/common/supervisor.h"

/* Set the first four members, the supervisor's run and its settings, and zero the rest. */
struct exit_scans {
    struct supervisor supervisor;
    bool skips_descendants;
    const pattern_list *excluded; /* processes that match need not be scanned */
    /* Gets each scan that has worked, the command's last, and fills in what the process leaked. */
    void (*report)(struct run *run, const struct heap_scan *scan, struct descendant *process,
                   bool is_command);

    struct descendants descendants; /* the command is among them */
    int command_status;
    bool has_misuse;
    const struct descendant *missed; /* the first whose omission fails the run, or NULL */

    struct job *job;
    bool is_scanning;
    struct heap_scan *command_scan;
    struct error error;
};

/* Fails, after all reports, if the command or a process that called us could not be scanned. */
bool exit_scans_run(struct exit_scans *scans, struct error *error);
void exit_scans_free(struct exit_scans *scans);
