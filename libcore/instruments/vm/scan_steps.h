#pragma once

/* The parts of a region scan. Only this folder includes this. */

#include "libcore/instruments/vm/public.h"
#include "libcore/instruments/vm/region_scan.h"
#include "libcore/linux/proc/pages.h"

/* Adds a warning, as printf formats it. */
#define region_scan_warn(scan, ...)                                                                \
    vec_push(&(scan)->warnings, region_map_text(&(scan)->map, __VA_ARGS__))

/* These need the regions, but not yet their types. */
void region_scan_find_images(struct page_reader *pages, const struct region_map *map,
                             struct region_evidence *evidence);
void region_scan_bound_stacks(struct page_reader *pages, const struct region_map *map,
                              struct region_evidence *evidence);
/* Adds parts for malloc's arenas and large blocks. The stacks have to be known, to be passed over.
 * Returns how many regions it could not search whole. */
size_t region_scan_search_malloc(struct page_reader *pages, struct region_map *map,
                                 struct region_evidence *evidence);

/* Adds a warning if a file that counts as deleted may be a live one. */
void region_scan_check_deleted(struct reader *reader, pid_t tid, struct region_scan *scan);

/* These two come last. */
void region_scan_locate(struct page_reader *pages, struct region_scan *scan);
void region_scan_find_sharers(pid_t tid, struct region_scan *scan);
