#pragma once

/* What leaks -atExit says of all the processes of a command. */

#include "libcore/base/buffer.h"
#include "libcore/model/heap/descendants.h"

/* Why it was not scanned, not escaped. False if it was, or if there is nothing to add. */
bool descendant_describe_omission(struct buffer *out, const struct descendant *descendant);
/* A line for each that was scanned, those with leaks last. Nothing if there is only the command. */
void descendants_write_summary(struct buffer *out, const struct descendants *descendants,
                               bool lists_all);
