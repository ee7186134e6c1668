#pragma once

/* A process's mappings, from maps, smaps or smaps_rollup, and the files behind them. */

#include "libcore/base/buffer.h"
#include "libcore/linux/proc/reader.h"
#include "libcore/linux/proc/region.h"

/* Set `map` and zero the rest. Lines and fields that it does not know are skipped. */
struct maps_parser {
    struct region_map *map;
    struct buffer line;
    bool in_region; /* the field lines that follow belong to the map's last region */
};

void maps_parser_feed(struct maps_parser *parser, const char *bytes, size_t size);
void maps_parser_free(struct maps_parser *parser);

/*
 * Adds the regions of one of those files of a live thread to an empty map. Unlike the parser, it
 * tells a file called "x (deleted)" from a deleted "x", and a name with \012 from one with a
 * newline.
 */
struct read_result maps_read(struct reader *reader, pid_t tid, const char *file,
                             struct region_map *map);

/*
 * Splits the kernel's " (deleted)" off the path of a thread's file in place, unless that is the
 * file's own name, and says whether it did. It never waits.
 */
bool maps_strip_unless_named(pid_t tid, uint64_t inode, char *path);
/* The same for what a live thread's link in /proc has given. */
bool maps_strip_if_deleted(pid_t tid, const char *link, char *path);

/*
 * Opens the file that a region of a live thread really maps, or returns -1: never another file that
 * has taken its name. `limit` is as for reader_open().
 */
int maps_open_file(struct reader *reader, pid_t tid, const struct region *region, uint64_t limit,
                   struct read_result *result);

/* Says whether reading a process's memory would block, or be denied. */
struct read_result maps_check_access(struct reader *reader, pid_t pid);
