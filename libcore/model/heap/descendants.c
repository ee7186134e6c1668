#include "libcore/model/heap/descendants.h"

void descendants_free(struct descendants *descendants)
{
    vec_free(&descendants->items);
    map_free(&descendants->unreaped);
}

static struct descendant *find_unreaped(const struct descendants *descendants, pid_t pid)
{
    const union map_value *index = map_find(&descendants->unreaped, (uint64_t)pid);
    return index ? &descendants->items.items[index->number] : NULL;
}

struct descendant *descendants_enter(struct descendants *descendants,
                                     const struct process_label *process)
{
    struct descendant *known = find_unreaped(descendants, process->id.pid);
    if (known && process_id_equal(known->process.id, process->id)) {
        known->process = *process;
        return known;
    }
    map_put(&descendants->unreaped, (uint64_t)process->id.pid)->number = descendants->items.count;
    return vec_push(&descendants->items, (struct descendant){.process = *process});
}

void descendants_reap(struct descendants *descendants, const struct process_label *parent,
                      pid_t child, int signal)
{
    struct descendant *reaped = find_unreaped(descendants, child);
    if (!reaped) {
        reaped = vec_push(&descendants->items, (struct descendant){.process = *parent});
        reaped->process.id = (struct process_id){.pid = child};
    }
    map_remove(&descendants->unreaped, (uint64_t)child);
    if (reaped->state == DESCENDANT_RUNNING) {
        reaped->state = signal ? DESCENDANT_KILLED : DESCENDANT_UNLOGGED;
        reaped->signal = signal;
    }
}
