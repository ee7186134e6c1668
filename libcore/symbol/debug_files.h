#pragma once

/* Finds the separate debug file of a stripped file. One is used only if it is of the same build. */

#include "libcore/base/buffer.h"
#include "libcore/base/vec.h"
#include "libcore/symbol/image.h"

/* With all zeros, only /usr/lib/debug is searched. */
struct debug_search {
    VEC(const char *) paths; /* further files, and directories of them */
    bool asks_servers;       /* those of DEBUGINFOD_URLS */
    bool skips_libc_lines;   /* saves most of the time of sample --once */
};

/* Appends the absolute paths, each with its NUL, that an image's build id and debuglink suggest. */
void debug_files_list_paths(const struct image *image, const char *path, struct buffer *paths);
/* Whether `fd`, which is borrowed, has the image's build id or else its debuglink's checksum. */
bool debug_files_match(const struct image *image, int fd);

/* NULL if there is none with symbols. */
struct image *debug_files_find(const struct debug_search *search, const char *build_id);
/* Opens the path if it is a regular file with that build id. */
struct image *debug_files_open(const char *path, const char *build_id);
/* Why servers cannot be asked, or NULL. */
const char *debug_files_check_servers(void);

/* The compressed table of symbols that some distributions leave in a stripped file, or NULL. */
struct image *debug_files_open_mini(const struct image *image);
