#pragma once

/*
 * Turns one of Perl's calls into a frame with a function, a file and a line.
 *
 * It first checks that the statement is in the sub. The two come from different contexts, so this
 * fails if those were read at different moments, or if one was only half filled in.
 *
 * Frames are cached. Perl reuses addresses, so the key also has the statement's sequence number,
 * which grows with all that is compiled. A tracer's copies may be of a fork, which gives the same
 * addresses and numbers to other code, so with those the key has the sub's name and the file too.
 */

#include "libcore/unwind/runtimes/perl/contexts.h"

/* False if the call's parts do not belong together. */
bool perl_find_frame(struct runtime *runtime, const struct perl_call *call, bool is_innermost,
                     struct frame *out);
/* The same with no line, for a call whose statement is unknown. */
bool perl_find_frame_without_line(struct runtime *runtime, uint64_t interpreter,
                                  const struct perl_call *call, struct frame *out);
