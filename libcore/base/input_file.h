#pragma once

/* Reads a whole text file that the user names, up to a limit. */

#include "libcore/base/buffer.h"
#include "libcore/base/error.h"

/* "-" is stdin. It stops early at a NUL, since no text has one, and refuses what is too large. */
bool input_file_read(const char *path, unsigned limit_mib, struct buffer *text,
                     struct error *error);
