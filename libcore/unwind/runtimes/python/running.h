#pragma once

/*
 * Reads the frames of a thread that goes on running meanwhile.
 *
 * A call takes tens of nanoseconds and a read a microsecond, so two reads see two moments. Worse, a
 * frame that has returned still looks like one, and its caller's place may have gone to another
 * function. Following the pointers alone would therefore give calls that never happened.
 *
 * The frames in the data stack come from one copy, which is as good as one moment. The thread's
 * pointer to its innermost frame is older than that copy, so that frame is sought in the copy too.
 *
 * The others are read one by one: those of generators, and all before 3.11. They and their
 * neighbours are then read several times more. A caller that has stayed at its call vouches for the
 * frame that it has called. The chain ends at the first that has not.
 */

#include "libcore/unwind/runtimes/python/frames.h"

enum python_reading { PYTHON_WHOLE, PYTHON_TOP_TORN, PYTHON_TORN };

/* `walk->state` has just been read. */
enum python_reading python_read_running_chain(const struct python_walk *walk,
                                              struct python_chain *chain);
