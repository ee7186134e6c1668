#pragma once

/*
 * Opens the files of code that live processes map, each once, and announces them as modules. Each
 * process has a code map of its own for its ranges. It belongs to a worker's thread.
 */

#include "libcore/process/target.h"
#include "libcore/record/event.h"
#include "libcore/unwind/code_module.h"

struct module_cache {
    struct event_sink sink;
    struct reader reader;
    struct code_map modules; /* without ranges */
    bool skips_debug_files;
};

void module_cache_init(struct module_cache *cache, struct event_sink sink);
void module_cache_free(struct module_cache *cache);

/* Says whether reading a process's memory would block. */
struct read_result module_cache_check_access(struct module_cache *cache, pid_t pid);
/* Takes in all the code that is mapped now. */
struct read_result module_cache_read_maps(struct module_cache *cache, pid_t pid,
                                          struct code_map *ranges);
/* Takes in one executable region. `tid` is any live thread. */
void module_cache_add(struct module_cache *cache, pid_t pid, pid_t tid, const struct region *region,
                      struct code_map *ranges);

/* Each gives a descriptor or -1, and announces no module. */
int module_cache_open(struct module_cache *cache, pid_t tid, const struct region *region);
int module_cache_open_debug_file(struct module_cache *cache, pid_t tid, const struct image *image,
                                 const char *image_path);

/*
 * Announces the file in which a JIT compiler names its code, if there is one that can be trusted.
 */
struct jit_search {
    struct process_id process;
    pid_t inner_pid; /* as it knows itself; 0 until the first search */
    uid_t owner;
    bool is_found;
};

void module_cache_find_jit_map(struct module_cache *cache, struct jit_search *search);
