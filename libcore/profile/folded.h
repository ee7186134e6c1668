#pragma once

/* Reads folded stacks, the input format of flame graph tools, into a sample log. */

#include "libcore/profile/sample_log.h"

enum { MAX_FOLDED_MIB = 512 };

/* Overwrites `text`. An error gives the line number, but not the file's name. */
bool folded_read(struct sample_log *log, struct buffer *text, struct error *error);
