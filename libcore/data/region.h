#pragma once

/* The mappings of a process. */

#include "libcore/base/intern.h"
#include "libcore/data/process.h"

enum { PROTECT_READ = 1, PROTECT_WRITE = 2, PROTECT_EXECUTE = 4 };

enum region_type {
    REGION_ANONYMOUS,
    REGION_TEXT,
    REGION_RODATA,
    REGION_RELRO,
    REGION_DATA,
    REGION_BSS,
    REGION_HEAP,
    REGION_STACK,
    REGION_GUARD,
    REGION_FILE,
    REGION_SHARED,
    REGION_JIT,
    REGION_HUGETLB,
    REGION_RESERVED,
    REGION_KERNEL,
    REGION_TYPE_COUNT,
};

/* The kernel counts hugetlb pages apart from the resident ones, and so do we. */
struct memory_use {
    uint64_t virtual_bytes, resident_bytes, dirty_bytes, swapped_bytes, pss_bytes, hugetlb_bytes;
};

struct region {
    uint64_t start, end, file_offset;
    uint64_t device, inode;
    const char *path; /* the file or the kernel's label, such as "[heap]"; NULL if it has none */
    uint8_t protection;
    bool shared, deleted, hugetlb;
    struct memory_use use;

    /* What the classifier makes of it. */
    enum region_type type;
    pid_t tid;          /* whose stack or guard it is, or 0 */
    const char *detail; /* the same for people, or the path */
};

/* Zero is an empty one. */
struct region_map {
    VEC(struct region) regions; /* ascending, and never overlapping */
    struct intern_pool texts;
};

void region_map_free(struct region_map *map);
#define AUTO_REGION_MAP CLEANUP(region_map_free)

/* The region that holds an address, or NULL. */
struct region *region_map_find(const struct region_map *map, uint64_t address);

static inline bool region_has_file(const struct region *region)
{
    return region->path && region->path[0] == '/';
}

/* A loadable segment of an ELF file, at the addresses that it was linked for. */
struct segment {
    uint64_t address, file_offset, file_size, memory_size;
    uint8_t protection;
};

enum { MAX_SEGMENTS = 32 };

struct image_layout {
    struct segment segments[MAX_SEGMENTS];
    size_t count;
    uint64_t relro_start, relro_end;
    unsigned word_size;
};
