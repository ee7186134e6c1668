#pragma once

/* Parses the file that names signposts' codes: lines of "CODE NAME", and comments after "#". */

#include "libcore/base/error.h"
#include "libcore/record/trace_record.h"

enum { MAX_CODE_NAME_SIZE = 200 };

/* Makes a block of TRACE_CODE_NAME in `bytes`, which it borrows. The text is changed. */
bool code_names_parse(struct buffer *text, struct buffer *bytes, struct trace_block *block,
                      struct error *error);
