#pragma once

/*
 * Tells which program or library lies at an address, with its variables, from one reading of a
 * process's regions. It follows no changes: a tracer that needs those has process/process_set.h.
 */

#include "libcore/instruments/heap/model/memory_snapshot.h"
#include "libcore/symbol/symbolizer.h"
#include "libcore/unwind/module_cache.h"

struct placed_image {
    struct range range, code;
    struct code_module *module; /* it has an image */
};

/* It is filled on a worker's thread, and may then be handed to another as a whole. */
struct module_map {
    pid_t pid, tid;
    struct module_cache modules;
    struct symbolizer *symbolizer;
    VEC(struct placed_image) images; /* ascending */
    struct map symbols;              /* by module */
    struct intern_pool texts;
};

struct module_map *module_map_new(pid_t pid);
void module_map_free(struct module_map *module_map);

/* Replaces its images with those of these regions. */
void module_map_set_regions(struct module_map *module_map, const struct region_map *map);
/* Opens the file of some code, which need not be mapped any more, and tells the symbolizer. */
struct code_range module_map_load(struct module_map *module_map, const struct region *code);

/* The image that holds an address, or NULL. */
const struct placed_image *module_map_find(const struct module_map *module_map, uint64_t address);
/* The demangled name of a variable or function, or NULL. It lives as long as the module map. */
const char *module_map_symbol(struct module_map *module_map, uint64_t address, uint64_t *offset);
/* Reads from an image: from its file, unless the process may have written there. */
size_t module_map_read(const struct module_map *module_map, const struct memory *memory,
                       uint64_t address, void *out, size_t size);
