#pragma once

/* Writes what leaks -atExit says of all the processes of a command. */

#include "libcore/base/buffer.h"
#include "libcore/instruments/heap/model/descendants.h"

/* Why one that is omitted was not scanned, and the remedy. It is not escaped. */
void descendant_describe_omission(struct buffer *out, const struct descendant *descendant);
/* The name by which to exclude it. */
const char *descendant_name(const struct descendant *descendant);
/* A line for each that was scanned, those with leaks last. Nothing if there is only the command. */
void descendants_write_summary(struct buffer *out, const struct descendants *descendants,
                               bool lists_all);
