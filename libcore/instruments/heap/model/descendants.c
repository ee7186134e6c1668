#include "libcore/instruments/heap/model/descendants.h"

#include <signal.h>

#include "libcore/base/text.h"

void descendants_free(struct descendants *descendants)
{
    vec_free(&descendants->items);
    map_free(&descendants->unreaped);
    intern_free(&descendants->texts);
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

void descendants_spawn(struct descendants *descendants, const struct process_label *child,
                       struct execution execution)
{
    const struct descendant *known = find_unreaped(descendants, child->id.pid);
    if (!child->id.pid)
        vec_push(&descendants->items,
                 (struct descendant){.state = DESCENDANT_UNLOGGED, .pending = execution});
    else if (!known || !process_id_equal(known->process.id, child->id))
        descendants_enter(descendants, child)->pending = execution;
}

bool descendant_was_scanned(const struct descendant *descendant)
{
    return descendant->state == DESCENDANT_SCANNED || descendant->state == DESCENDANT_SURVIVED;
}

bool descendant_is_omitted(const struct descendant *descendant)
{
    return !descendant_was_scanned(descendant) && descendant->state != DESCENDANT_WITHOUT_HEAP;
}

/* Until our library starts in a program, the process's name is that of the one before. */
bool descendant_is_excluded(const struct descendant *descendant, const pattern_list *patterns)
{
    if (descendant->pending.path)
        return patterns_match(patterns, text_base_name(descendant->pending.path), 0);
    return patterns_match(patterns, descendant->process.name, 0) ||
           (descendant->program &&
            patterns_match(patterns, text_base_name(descendant->program), 0));
}

static bool is_crash(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
           signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

bool descendant_fails_run(const struct descendant *descendant)
{
    const struct execution *pending = &descendant->pending;
    if (!descendant_is_omitted(descendant) || descendant->is_privileged)
        return false;
    if (descendant->state == DESCENDANT_KILLED)
        return is_crash(descendant->signal);
    return descendant->state != DESCENDANT_RUNNING ||
           (pending->path && (!pending->keeps_environment || descendant->cause));
}
