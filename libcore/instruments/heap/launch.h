#pragma once

/* Launches a command with mallocdebug's library preloaded. */

#include "libcore/instruments/heap/model/alloc_log.h"
#include "libcore/process/target.h"

/*
 * As targets_launch(), but it refuses a program that our library cannot get into. With `in_gdb` the
 * target is gdb, which runs the command at once. It changes our own environment.
 */
bool alloc_log_launch(struct target_list *targets, char *const *argv,
                      const struct alloc_log_settings *settings, bool quiet, bool in_gdb,
                      struct error *error);

/* Why our library cannot log a program, as in "is statically linked", or NULL. It can block. */
const char *alloc_log_obstacle(const char *path);
