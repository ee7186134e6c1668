#include "libcore/process/process_walk.h"

#include <assert.h>

#include "libcore/linux/proc/procfs.h"

void process_walk_free(struct process_walk *walk)
{
    vec_free(&walk->generation);
    map_free(&walk->seen);
}

void process_walk_add(struct process_walk *walk, pid_t root)
{
    if (root && !map_put(&walk->seen, (uint64_t)root)->number++)
        vec_push(&walk->generation, root);
}

void process_walk_exclude(struct process_walk *walk, pid_t pid)
{
    map_put(&walk->seen, (uint64_t)pid)->number++;
}

static void list_next_generation(struct process_walk *walk)
{
    AUTO_VEC pid_list children = {0};
    vec_each (parent, &walk->generation)
        walk->lacks_children |= *parent && !proc_add_children(*parent, &children);
    walk->generation.count = walk->next = 0;
    walk->depth++;
    vec_each (child, &children)
        process_walk_add(walk, *child);
}

pid_t process_walk_next(struct process_walk *walk)
{
    if (process_walk_ends_generation(walk))
        list_next_generation(walk);
    return process_walk_ends_generation(walk) ? 0 : walk->generation.items[walk->next++];
}

void process_walk_prune(struct process_walk *walk)
{
    assert(walk->next > 0);
    walk->generation.items[walk->next - 1] = 0;
}
