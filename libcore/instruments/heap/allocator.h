#pragma once

/* Tells whose malloc a process uses, and whether we can read or log it. */

#include "libcore/instruments/heap/model/arenas.h"
#include "libcore/instruments/heap/module_map.h"

/* Its C library, if that is a glibc that we can read. The error is as for arenas_walk(). */
const struct placed_image *allocator_find_glibc(const struct module_map *module_map,
                                                struct glibc *glibc, struct error *error);
/* The address of a variable in mallocdebug's library, or 0 if the process does not have that. */
uint64_t allocator_find_log_export(const struct module_map *module_map, const char *symbol);
/* The remedy to offer if mallocdebug cannot run this program, or else NULL. */
const char *allocator_other_remedy(const struct module_map *module_map);
/* Fails if anything but mallocdebug's library has replaced libc's malloc. */
bool allocator_check(const struct module_map *module_map, const struct placed_image *libc,
                     const struct memory *memory, struct error *error);
/* Whether the process is between an exec and the relocation of libc, and so has no malloc yet. */
bool allocator_is_loading(const struct module_map *module_map, const struct region_map *regions);
