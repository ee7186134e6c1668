#pragma once

/* Says what each mapping of a process is. What cannot be told is anonymous, never guessed. */

#include "libcore/data/region.h"

/* An ELF file that the process has mapped. */
struct mapped_image {
    uint64_t device, inode;
    struct image_layout layout;
};

struct thread_stack {
    pid_t tid;
    char name[TASK_NAME_SIZE];
    uint64_t sp; /* 0 if it is not known */
};

struct region_evidence {
    pid_t pid;
    uint64_t page_size;
    VEC(struct mapped_image) images;
    VEC(struct thread_stack) threads;
};

void region_evidence_free(struct region_evidence *evidence);

/* Sets each region's type, thread and detail. */
void regions_classify(struct region_map *map, const struct region_evidence *evidence);

/* "text", "stack" and so on: part of the output that scripts read. */
const char *region_type_name(enum region_type type);

struct region_total {
    const char *label;
    uint64_t count;
    struct memory_use use;
};

struct region_summary {
    struct region_total by_type[REGION_TYPE_COUNT];
    struct region_total total;
};

struct region_summary regions_summarize(const struct region_map *map);
