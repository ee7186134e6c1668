#pragma once

/* The names of the flags and choices that calls take. */

#include "libcore/base/buffer.h"

/* Whether a letter of a signature stands for such an argument. */
bool call_flags_has(char letter);
/* Like "O_RDWR|O_CREAT", with what has no name in hexadecimal. Nothing if no flag is set. */
void call_flags_add(struct buffer *out, char letter, uint32_t value);
