#pragma once

/*
 * Counts the calls of a program built with -finstrument-functions, by preloading our library into
 * it and reading the file in which that counts.
 */

#include "libcore/base/error.h"
#include "libcore/instruments/probe/descriptor.h"
#include "libcore/instruments/probe/model/call_counts.h"

/*
 * Whether the program or a library calls the hooks, and every module that a descriptor names does.
 */
bool preloaded_calls_are_offered(const char *program, struct descriptor *descriptors, size_t count);
/* Sets our environment for a command. `fd` is the file that it will count in; close it on failure
 * too. */
bool preloaded_calls_prepare(const char *program, int *fd, struct error *error);
/* Adds the calls of the functions that match. The rest count as their callers. */
void preloaded_calls_read(int fd, struct descriptor *descriptors, size_t count,
                          struct call_counts *counts);
/* The same from that file's bytes, which the command may have damaged. */
void preloaded_calls_parse(const char *bytes, size_t size, struct descriptor *descriptors,
                           size_t count, struct call_counts *counts);
