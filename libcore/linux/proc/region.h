#pragma once

/* The types for a process's memory regions: its mappings, what each is, and its use of memory. */

#include "libcore/base/intern.h"
#include "libcore/record/process.h"

enum { PROTECT_READ = 1, PROTECT_WRITE = 2, PROTECT_EXECUTE = 4 };

/* From a text like "r-x". */
uint8_t protection_parse(const char *text);

enum region_type {
    REGION_ANONYMOUS,
    REGION_NAMED,
    REGION_TEXT,
    REGION_RODATA,
    REGION_RELRO,
    REGION_DATA,
    REGION_BSS,
    REGION_HEAP,
    REGION_ARENA,
    REGION_LARGE_BLOCK,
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

/* "text", "stack" and so on: part of the output that scripts read. */
const char *region_type_name(enum region_type type);

/* The kernel counts hugetlb pages apart from the resident ones, and so do we. */
struct memory_use {
    union {
        struct {
            uint64_t virtual_bytes, resident_bytes, dirty_bytes, swapped_bytes, pss_bytes;
            uint64_t hugetlb_bytes;
            /* Of the resident: in transparent huge pages, in no file, and mapped more than once. */
            uint64_t huge_bytes, anonymous_bytes, shared_bytes;
        };
        uint64_t amounts[9];
    };
};

void memory_use_add(struct memory_use *sum, const struct memory_use *more);
/* Each of its amounts is signed. */
struct memory_use memory_use_difference(const struct memory_use *now,
                                        const struct memory_use *before);

/* What has been touched and is still kept, in memory or in swap. */
static inline uint64_t memory_in_use(const struct memory_use *use)
{
    return use->resident_bytes + use->swapped_bytes + use->hugetlb_bytes;
}

/* A range of addresses with one purpose. The kernel may merge several into one mapping. */
struct region_part {
    uint64_t start, end;
    enum region_type type;
    pid_t tid;
    const char *detail;
};

typedef VEC(struct region_part) part_list;

struct region {
    uint64_t start, end, file_offset;
    uint64_t device, inode;
    const char *path; /* the file or the kernel's label, such as "[heap]"; NULL if it has none */
    uint8_t protection, max_protection;
    bool shared, deleted, hugetlb, grows_down;
    bool is_device; /* its pages are a driver's, and reading them may have effects */
    struct memory_use use;

    /* What the classifier makes of it. */
    enum region_type type;
    pid_t tid;           /* whose stack or guard it is, or 0 */
    const char *subtype; /* of shared memory, or NULL */
    const char *image;   /* the path of the program or library that it is a part of, or NULL */
    const char *detail;  /* for people */
    uint32_t first_part, part_count; /* none unless they say more than the type does */
};

/* A program or library as it is loaded: its addresses are the linked ones plus `bias`. */
struct image_load {
    uint64_t start, end, bias;
};

/* Zero is an empty one. Each list ascends, and nothing in it overlaps. */
struct region_map {
    VEC(struct region) regions;
    part_list parts;
    VEC(struct image_load) loads;
    struct intern_pool texts;
};

void region_map_free(struct region_map *map);
#define AUTO_REGION_MAP CLEANUP(region_map_free)

/* The region that holds an address, or NULL. */
struct region *region_map_find(const struct region_map *map, uint64_t address);

/* The index of the first region that ends after an address; their count if there is none. */
size_t region_map_index(const struct region_map *map, uint64_t address);
/* A text that lives as long as the map. */
const char *region_map_text(struct region_map *map, const char *format, ...) PRINTF(2);

/* Private memory that no file backs, and that the kernel has no word of its own for. */
bool region_is_blank(const struct region *region);

/* Writable shared memory that no file of the user's backs. */
bool region_is_shared_anonymously(const struct region *region);
/* Whether its device and inode tell what it maps. Files like anon_inode:[io_uring] all have one. */
bool region_can_be_matched(const struct region *region);

static inline bool region_has_file(const struct region *region)
{
    return region->path && region->path[0] == '/';
}

/* Shared memory in swap has no entry in the page table, so its pages look untouched. */
static inline bool region_hides_swapped_pages(const struct region *region)
{
    return region->shared && region->use.swapped_bytes;
}

static inline uint64_t page_start(uint64_t address, uint64_t page_size)
{
    return address & ~(page_size - 1);
}

static inline uint64_t page_end(uint64_t address, uint64_t page_size)
{
    return page_start(address + page_size - 1, page_size);
}

/* A page that was dropped, as those of a file can be, is untouched again. */
enum page_state { PAGE_UNTOUCHED, PAGE_RESIDENT, PAGE_SWAPPED, PAGE_STATES };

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
    bool has_loader;
};
