#pragma once

/* Says what each mapping of a process is. What cannot be told is anonymous, never guessed. */

#include "libcore/instruments/vm/model/glibc.h"

/* An ELF file that the process has mapped. */
struct mapped_image {
    uint64_t device, inode;
    struct image_layout layout;
};

struct thread_stack {
    pid_t tid;
    char name[TASK_NAME_SIZE];
    uint64_t inside;    /* an address in its stack, or 0 if none is known */
    bool is_descriptor; /* that is of its robust list, not its stack pointer */
    struct stack_bounds bounds;
};

typedef VEC(struct thread_stack) thread_stacks;

struct region_evidence {
    pid_t pid;
    struct memory_shape shape;
    VEC(struct mapped_image) images;
    thread_stacks threads;
    part_list parts; /* on blank memory, in any order; they may span several regions */
};

void region_evidence_free(struct region_evidence *evidence);

/* Fills in all that follows from the evidence, and adds to its parts. */
void regions_classify(struct region_map *map, struct region_evidence *evidence);

/* Its steps. The first marks the parts of programs and libraries, and adds a part for each bss. */
void regions_locate_images(struct region_map *map, struct region_evidence *evidence);
/* Sorts them, and leaves none that overlap. */
void parts_remove_overlaps(part_list *parts);
/* A part without a length says only that something lies there. */
void regions_apply_parts(struct region_map *map, part_list *parts);
