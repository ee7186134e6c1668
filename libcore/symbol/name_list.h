#pragma once

/* Looks up names of code in a text file: a JIT compiler's perf map, or /proc/kallsyms. */

#include "libcore/base/buffer.h"
#include "libcore/base/vec.h"

struct listed_name {
    uint64_t start, size;
    size_t name_at; /* in the text, and so also in the order of the lines */
};

/* Zero is an empty one. */
struct name_list {
    struct buffer text;
    size_t parsed;
    VEC(struct listed_name) names;
    uint64_t longest;
};

void name_list_free(struct name_list *list);
/* Takes in what has been added to the file, up to 256 MiB. Returns whether there was any. */
bool name_list_read(struct name_list *list, int fd, bool is_kernels);
/* Parses the whole lines of `text` that are new: "START SIZE NAME", or "START TYPE NAME". */
bool name_list_parse(struct name_list *list, bool is_kernels);
/* The latest name that covers an address, or NULL. Valid until more is taken in. */
const char *name_list_find(const struct name_list *list, uint64_t address);
