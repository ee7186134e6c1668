#pragma once

/* The programs and libraries of one process, and what lies at an address in them. */

#include "libcore/instruments/heap/model/still.h"
#include "libcore/symbol/symbolizer.h"
#include "libcore/unwind/code_tracker.h"

struct placed_image {
    struct range range, code;
    struct code_module *module; /* it has an image */
};

/* It is filled on a worker's thread, and may then be handed to another as a whole. */
struct atlas {
    pid_t pid, tid;
    struct code_tracker tracker;
    struct symbolizer *symbolizer;
    VEC(struct placed_image) images; /* ascending */
    struct map symbols;              /* by module */
    struct intern_pool texts;
};

struct atlas *atlas_new(pid_t pid);
void atlas_free(struct atlas *atlas);

/* Replaces its images with those of these regions. */
void atlas_location(struct atlas *atlas, const struct region_map *map);
/* The same with the regions that the process has now, which it leaves in an empty map. */
bool atlas_refresh(struct atlas *atlas, const struct process_label *process, struct region_map *map,
                   struct error *error);
/* The symbolizer's number for the file of some code, which need not be mapped any more. */
uint32_t atlas_add_module(struct atlas *atlas, const struct region *code);

/* Or NULL. */
const struct placed_image *atlas_find(const struct atlas *atlas, uint64_t address);
/* Of a variable or a function, demangled, or NULL. It lives as long as the atlas. */
const char *atlas_symbol(struct atlas *atlas, uint64_t address, uint64_t *offset);
/* Reads from an image: from its file, unless the process may have written there. */
size_t atlas_read(const struct atlas *atlas, const struct memory *memory, uint64_t address,
                  void *out, size_t size);
