#pragma once

/* Where the names and lines of a stripped file can be found. One is used only if it is of that
 * build. */

#include "libcore/base/buffer.h"
#include "libcore/base/vec.h"
#include "libcore/symbol/image.h"

/* Zero is the system's directory alone. */
struct debug_search {
    VEC(const char *) paths; /* further files, and directories of them */
    bool asks_servers;       /* those of DEBUGINFOD_URLS */
    bool skips_libc_lines;   /* unpacking those takes longer than all the rest of one look */
};

/* Appends the absolute paths, each with its NUL, that an image's build id and debuglink suggest. */
void debug_files_list_places(const struct image *image, const char *path, struct buffer *paths);
/* By build id or, without one, by the debuglink's checksum. It borrows `fd`. */
bool debug_files_match(const struct image *image, int fd);

/* NULL if there is none with symbols. */
struct image *debug_files_find(const struct debug_search *search, const char *build_id);
/* The same at one path, which need not be of a regular file. */
struct image *debug_files_open(const char *path, const char *build_id);
/* Why servers cannot be asked, or NULL. */
const char *debug_files_check_servers(void);

/* The compressed table of symbols that some distributions leave in a stripped file, or NULL. */
struct image *debug_files_open_mini(const struct image *image);
