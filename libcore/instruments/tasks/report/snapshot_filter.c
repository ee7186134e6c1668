#include "libcore/instruments/tasks/report/snapshot_filter.h"

#include "libcore/instruments/tasks/model/rates.h"
#include "libcore/instruments/tasks/report/process_columns.h"

void snapshot_filter_free(struct snapshot_filter *filter)
{
    map_free(&filter->tasks);
    map_free(&filter->users);
}

static void write_user(struct snapshot_filter *filter, const struct task *task, struct buffer *out)
{
    const char *name = task->is_thread ? NULL : task_user(task);
    const uint64_t uid = task->values[TASK_UID], hash = name ? hash_bytes(name, strlen(name)) : 0;
    if (!name || map_put(&filter->users, uid)->number == hash)
        return;
    map_put(&filter->users, uid)->number = hash;
    snapshot_add_user(out, uid, name);
}

/* The machine's own entries, and the changes of the tasks in `kept`. */
static void copy_entries(struct bytes snapshot, const struct map *kept, struct buffer *out)
{
    struct snapshot_entry entry;
    for (const char *start = snapshot.next; snapshot_next_entry(&snapshot, &entry);
         start = snapshot.next) {
        for (struct snapshot_field field; snapshot_next_field(&snapshot, &field);)
            continue;
        const bool is_task = entry.kind == ENTRY_PROCESS || entry.kind == ENTRY_THREAD;
        if (entry.kind == ENTRY_SYSTEM || entry.kind == ENTRY_CPU ||
            (is_task && map_find(kept, task_key(entry.id, entry.kind == ENTRY_THREAD))))
            buffer_add(out, start, (size_t)(snapshot.next - start));
    }
}

/*
 * A process that changes its user comes into a scope with all its fields, or goes as if it ended.
 */
void snapshot_filter_write(struct snapshot_filter *filter, const struct list_scope *scope,
                           const struct machine *machine, struct bytes snapshot, struct buffer *out)
{
    AUTO_MAP struct map kept = {0};
    AUTO_BUFFER struct buffer rest = {0};
    struct map present = {0};
    map_each (slot, &machine->tasks) {
        const struct task *task = slot->value.pointer;
        if (!list_scope_has(scope, task))
            continue;
        const union map_value *start = map_find(&filter->tasks, slot->key);
        map_put(&present, slot->key)->number = task->id.start_ticks;
        if (start && start->number == task->id.start_ticks)
            map_put(&kept, slot->key);
        else
            machine_write_task(task, &rest);
        write_user(filter, task, &rest);
    }
    map_each (slot, &filter->tasks)
        if (!map_find(&present, slot->key))
            snapshot_add_entry(&rest, slot->key & 1 ? ENTRY_THREAD_GONE : ENTRY_PROCESS_GONE,
                               slot->key >> 1, 0, NULL);
    map_free(&filter->tasks);
    filter->tasks = present;

    const struct task_counts task_counts = machine_task_counts(machine);
    copy_entries(snapshot, &kept, out);
    buffer_add(out, rest.data, rest.size);
    machine_write_task_counts(&task_counts, out);
}
