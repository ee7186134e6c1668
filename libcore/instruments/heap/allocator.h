#pragma once

/* Whose malloc a process uses. */

#include "libcore/instruments/heap/atlas.h"
#include "libcore/instruments/heap/model/arenas.h"

/* Its C library, if that is a glibc that we can read. The error is as for arenas_walk(). */
const struct placed_image *allocator_find_glibc(const struct atlas *atlas, struct glibc *glibc,
                                                struct error *error);
/* If mallocdebug cannot run it, what else there is to do. Otherwise NULL. */
const char *allocator_other_remedy(const struct atlas *atlas);
/* Fails if something other than mallocdebug's library has taken the place of that one's malloc. */
bool allocator_check(const struct atlas *atlas, const struct placed_image *libc,
                     const struct memory *memory, struct error *error);
