#pragma once

/*
 * A script's name and lines. V8 works out where the lines end only when it first needs to, so we
 * count them in the source, once for each script.
 */

#include "libcore/unwind/runtimes/node/heap.h"

struct v8_script {
    char *name;
    int64_t first_line;
    bool has_lines;
    VEC(uint32_t) line_starts; /* all but the first line's */
};

/* NULL if it cannot be read. Valid until the next call. */
const struct v8_script *v8_find_script(struct v8 *v8, uint64_t object);
/* Of an offset in its source, or 0 if that is unknown. */
unsigned v8_script_line(const struct v8_script *script, int64_t offset);
void v8_forget_scripts(struct v8 *v8);
