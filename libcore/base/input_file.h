#pragma once

/* A text that the user hands in. */

#include "libcore/base/buffer.h"
#include "libcore/base/error.h"

/* "-" is stdin. It stops early at a NUL, since no text has one, and refuses what is too large. */
bool input_file_read(const char *path, unsigned limit_mib, struct buffer *text,
                     struct error *error);
