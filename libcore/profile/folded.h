#pragma once

/* Folded stacks, as the tools for flame graphs write them, read into a sample log. */

#include "libcore/profile/sample_log.h"

enum { MAX_FOLDED_MIB = 512 };

/* `text` is used up. The error says at which line, and leaves out the file's name. */
bool folded_read(struct sample_log *log, struct buffer *text, struct error *error);
