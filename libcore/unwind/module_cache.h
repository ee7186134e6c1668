#pragma once

/*
 * Opens the files of code that live processes map, each once however many map it, and announces
 * them as EVENT_MODULE. It belongs to a worker's thread.
 */

#include "libcore/linux/proc/reader.h"
#include "libcore/record/event.h"
#include "libcore/unwind/code_module.h"

struct module_cache {
    struct event_sink sink;
    struct reader reader;
    VEC(struct code_module *) items; /* by number; they stay, since stacks refer to them */
    bool skips_debug_files;
};

void module_cache_init(struct module_cache *cache, struct event_sink sink);
void module_cache_free(struct module_cache *cache);

/* The module of an executable region, and where it lies. `tid` is any live thread. */
struct code_range module_cache_load(struct module_cache *cache, pid_t pid, pid_t tid,
                                    const struct region *region);

/* Each gives a descriptor or -1, and announces no module. */
int module_cache_open(struct module_cache *cache, pid_t tid, const struct region *region);
int module_cache_open_debug_file(struct module_cache *cache, pid_t tid, const struct image *image,
                                 const char *image_path);
