#pragma once

/*
 * The calls of a program that was built with -finstrument-functions, counted by our library in it.
 */

#include "libcore/base/error.h"
#include "libcore/instruments/probe/descriptor.h"
#include "libcore/instruments/probe/model/contexts.h"
#include "libcore/profile/stack_filter.h"

/* Whether the program or its libraries call the compiler's hooks, as all that are named do. */
bool counted_calls_are_offered(const char *program, struct descriptor *descriptors, size_t count);
/* Sets our environment for a command. `fd` is the file that it will count in; close it on failure
 * too. */
bool counted_calls_prepare(const char *program, int *fd, struct error *error);
/* Adds the calls of the functions that match. The rest count as their callers. */
void counted_calls_read(int fd, struct descriptor *descriptors, size_t count,
                        struct contexts *contexts);
/* The same from that file's bytes, which the command may have damaged. */
void counted_calls_parse(const char *bytes, size_t size, struct descriptor *descriptors,
                         size_t count, struct contexts *contexts);
