#pragma once

/*
 * Finds a Go program's version, and its moduledata: the record in which the linker tells the
 * runtime where its tables are. Both are read from the file, and both survive stripping.
 */

#include "libcore/base/range.h"
#include "libcore/symbol/image.h"

/* Each version is the number after "go1.". */
enum { GO_OLDEST_VERSION = 18, GO_NEWEST_VERSION = 26 };

/* Places are frame offsets, and have the names that they have in runtime.moduledata. */
struct go_module {
    unsigned version;
    uint64_t funcnametab, cutab, filetab, pctab, pclntable, gofunc;
    uint64_t function_count;
    unsigned instruction_size; /* the least, in which the tables count */
    struct range text, data, bss;
    uint64_t types, typelinks, typelink_count;
};

/* 0 if it is no Go program, or one from before 1.18. */
unsigned go_module_version(const struct image *image);
/* False unless it is a 64-bit program of a known version. */
bool go_module_read(const struct image *image, struct go_module *module);
