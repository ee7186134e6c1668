#include "libcore/instruments/tasks/report/process_list.h"

#include "libcore/instruments/tasks/model/rates.h"
#include "libcore/instruments/tasks/report/process_columns.h"
#include "libcore/instruments/tasks/scanner.h"

const char *const grouping_names[GROUPINGS] = {"none", "name", "user", "cgroup"};
const char *const counting_names[COUNTINGS] = {"absolute", "interval", "launch"};

struct list_style list_style_default(void)
{
    return (struct list_style){
        .columns = schema_text_columns(&process_schema),
        .sort = {sort_key_natural(schema_column(&process_schema, "cpu_percent")),
                 sort_key_natural(schema_column(&process_schema, "cpu_ns"))},
    };
}

void list_style_show_tid(struct column_list *columns, bool shown)
{
    const struct column *tid = schema_column(&process_schema, "tid");
    if (columns->count > 1)
        column_list_remove(columns, tid);
    if (shown)
        column_list_insert(columns, 1, tid);
}

/* Reclaim changes these while a process sleeps. */
static bool shows_resident_size(const struct column *column)
{
    static const char *const keys[] = {"resident_bytes", "memory_percent", "private_bytes",
                                       "shared_bytes"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(column->key, keys[i]) == 0)
            return true;
    return false;
}

static unsigned needs_of_sorting(const struct list_style *style)
{
    unsigned needs = 0;
    for (const struct sort_key *key = style->sort; key < style->sort + COUNT_OF(style->sort); key++)
        if (key->column)
            needs |= key->column->needs | (shows_resident_size(key->column) ? NEED_RESIDENT : 0);
    return needs;
}

unsigned list_style_needs(const struct list_style *style)
{
    return column_list_needs(&style->columns) | (style->threads ? NEED_THREADS : 0) |
           (style->grouping == GROUP_CGROUP ? NEED_CGROUP : 0) |
           (needs_of_sorting(style) & ~(unsigned)NEED_RESIDENT);
}

unsigned list_style_needs_of_all(const struct list_style *style)
{
    return style->grouping ? list_style_needs(style) | NEED_RESIDENT : needs_of_sorting(style);
}

void list_totals_free(struct list_totals *totals)
{
    vec_free_all(&totals->sums);
}

/* A task with what it is sorted by beside it, so that sorting follows no pointer. */
struct entry {
    uint64_t order;
    const struct task *task;
};

typedef VEC(struct entry) entry_list;

static int compare_entries(const void *left, const void *right)
{
    return COMPARE(((const struct entry *)left)->order, ((const struct entry *)right)->order);
}

bool list_scope_follow(struct list_scope *scope, const struct machine *machine)
{
    /* A process that could not be read has not ended. */
    bool any = scope->pids.count == 0 || machine_value(machine, SYSTEM_PARTIAL) & PARTIAL_UNREAD;
    map_each (slot, &scope->pids) {
        const struct task *process = map_get(&machine->tasks, task_key(slot->key, false));
        /* A process whose stat blocks has no start time yet. */
        if (process && process->id.start_ticks && !slot->value.number)
            slot->value.number = process->id.start_ticks + 1;
        any |=
            process && (!slot->value.number || slot->value.number == process->id.start_ticks + 1);
    }
    return any;
}

bool list_scope_has(const struct list_scope *scope, const struct task *task)
{
    const struct task *process = task_process(task);
    const union map_value *start = map_find(&scope->pids, (uint64_t)process->id.pid);
    return (!scope->pids.count ||
            (start && (!start->number || start->number == process->id.start_ticks + 1))) &&
           (!scope->has_user ||
            (task_has(process, TASK_UID) && process->values[TASK_UID] == scope->uid));
}

/* Processes and then threads, each by id. */
static entry_list choose(const struct machine *machine, const struct list_scope *scope,
                         bool processes, bool threads)
{
    entry_list entries = {0};
    vec_reserve(&entries, machine->tasks.count);
    map_each (slot, &machine->tasks) {
        const struct task *task = slot->value.pointer;
        if ((task->is_thread ? threads : processes) && list_scope_has(scope, task))
            vec_push(&entries, (struct entry){.order = (uint64_t)task->is_thread << 32 |
                                                       (uint32_t)task->id.pid,
                                              .task = task});
    }
    vec_sort(&entries, compare_entries);
    return entries;
}

static uint32_t add_task(struct table *table, uint32_t parent, const struct task *task)
{
    const unsigned flags = task_has(task, TASK_STUCK_KIND)   ? ROW_ALERT
                           : task->values[TASK_STATE] == 'R' ? ROW_ACTIVE
                                                             : 0;
    return table_add_child(table, parent, task, hash_mix(process_id_key(task->id), task->is_thread),
                           flags);
}

/* A parent has to come first, but may have the higher pid, or be hidden, or out of date. */
static void fill_tree(struct table *table, const entry_list *entries)
{
    enum { WAITING, ON_PATH, FIRST_ROW };
    AUTO_MAP struct map places = {0};
    AUTO_VEC VEC(const struct task *) path = {0};
    vec_each (entry, entries)
        map_put(&places, task_key((uint64_t)entry->task->id.pid, entry->task->is_thread));
    vec_each (entry, entries) {
        const struct task *task = entry->task;
        union map_value *place =
            map_find(&places, task_key((uint64_t)task->id.pid, task->is_thread));
        while (place && place->number == WAITING) {
            const uint64_t parent_key = task_key(task->values[TASK_PPID], false);
            place->number = ON_PATH;
            vec_push(&path, task);
            task = map_get(&task->machine->tasks, parent_key);
            place = map_find(&places, parent_key);
        }
        uint32_t parent =
            place && place->number >= FIRST_ROW ? (uint32_t)(place->number - FIRST_ROW) : NO_PARENT;
        while (path.count) {
            task = path.items[--path.count];
            parent = add_task(table, parent, task);
            map_put(&places, task_key((uint64_t)task->id.pid, task->is_thread))->number =
                (uint64_t)parent + FIRST_ROW;
        }
    }
}

static const char *group_name(const struct task *task, enum grouping grouping)
{
    if (grouping == GROUP_USER)
        return task_user(task) ?: "?";
    return task_text(task, grouping == GROUP_NAME ? TASK_NAME : TASK_CGROUP) ?: "?";
}

/*
 * A total is stuck as its longest-stuck member is, and growing if any member is. A member's counter
 * that went back is unknown, which the sum of the counters would hide.
 */
static void add_verdicts(struct task *sum, const struct task *task)
{
    if (task_has(task, TASK_STUCK_KIND) &&
        (!task_has(sum, TASK_STUCK_KIND) ||
         task->values[TASK_STUCK_SINCE_NS] < sum->values[TASK_STUCK_SINCE_NS])) {
        sum->known |= 1U << TASK_STUCK_KIND | 1U << TASK_STUCK_SINCE_NS;
        sum->values[TASK_STUCK_KIND] = task->values[TASK_STUCK_KIND];
        sum->values[TASK_STUCK_SINCE_NS] = task->values[TASK_STUCK_SINCE_NS];
    }
    if (task_keeps_growing(task)) {
        sum->growth = task->growth;
        sum->grew_ns = task->grew_ns;
    }
    for (unsigned field = 0; field < TASK_COUNTERS; field++) {
        uint64_t value;
        if (!task_counter(task, field, task->machine->counting, &value))
            sum->known &= ~(1U << field);
    }
    if (!task_text(task, TASK_CGROUP))
        sum->texts[TASK_CGROUP - TASK_NAME] = NULL;
}

/* Of a total, these are unknown or have rules of their own. Any other is summed or shared. */
#define SPECIAL_FIELDS                                                                             \
    (1U << TASK_DISK_SLEEPERS | 1U << TASK_STUCK_THREADS | 1U << TASK_STUCK_KIND |                 \
     1U << TASK_STUCK_SINCE_NS | 1U << TASK_RUNNING_THREADS | 1U << TASK_WAIT_UNKNOWN |            \
     1U << TASK_READ_UNCERTAIN_NS | 1U << TASK_WRITTEN_UNCERTAIN_NS)

/* A sum is known only if all its parts are. What the members have in common stays, too. */
static void add_to_sum(struct task *sum, const struct task *task)
{
    static const uint32_t not_summed = 1U << TASK_PPID | 1U << TASK_UID | 1U << TASK_STATE |
                                       1U << TASK_IS_KERNEL | 1U << TASK_PRIORITY |
                                       1U << TASK_NICE | 1U << TASK_LAST_CPU;
    for (unsigned field = 0; field < TASK_FIELDS; field++) {
        if (SPECIAL_FIELDS >> field & 1)
            continue;
        const bool is_summed = !(not_summed >> field & 1);
        if (!task_has(task, field) ||
            (!is_summed && sum->members && sum->values[field] != task->values[field]))
            sum->known &= ~(1U << field);
        sum->values[field] = (is_summed ? sum->values[field] : 0) + task->values[field];
    }
    for (unsigned field = 0; field < TASK_COUNTERS; field++) {
        sum->before[field] += task->before[field];
        sum->at_launch[field] += task->at_launch[field];
    }
    for (unsigned field = TASK_WAIT_UNKNOWN; field <= TASK_WRITTEN_UNCERTAIN_NS; field++) {
        sum->known |= task->known & 1U << field;
        sum->values[field] = MAX(sum->values[field], task->values[field]);
    }
    sum->values[TASK_STATE] = task_has(sum, TASK_STATE) ? sum->values[TASK_STATE] : 0;
    sum->had &= task->had;
    sum->began &= task->began;
    sum->members++;
    /* Only the first release's recordings lack this field, and their replays must not change. */
    if (task_has(task, TASK_WAIT_UNKNOWN))
        add_verdicts(sum, task);
}

static void fill_groups(struct table *table, struct list_totals *totals, const entry_list *entries,
                        enum grouping grouping)
{
    AUTO_MAP struct map rows = {0}; /* by the hash of the name: an index plus 1 */
    vec_each (entry, entries) {
        const char *name = group_name(entry->task, grouping);
        const uint64_t key = hash_bytes(name, strlen(name));
        union map_value *slot = map_put(&rows, key);
        if (!slot->number) {
            struct task *sum = NEW(
                struct task, .machine = entry->task->machine, .had = UINT8_MAX, .began = UINT8_MAX,
                .known = (uint32_t)((UINT64_C(1) << TASK_FIELDS) - 1) & ~SPECIAL_FIELDS,
                .texts[0] = (char *)name,
                .texts[TASK_CGROUP - TASK_NAME] = grouping == GROUP_CGROUP ? (char *)name : NULL);
            vec_push(&totals->sums, sum);
            slot->number = table_add(table, sum, key, ROW_FOLDED) + 1;
        }
        const uint32_t member = add_task(table, (uint32_t)slot->number - 1, entry->task);
        struct row *row = &table->rows.items[slot->number - 1];
        add_to_sum((struct task *)row->data, entry->task);
        row->flags |= table->rows.items[member].flags & ROW_ALERT;
    }
}

void process_list_fill(struct table *table, struct list_totals *totals, struct machine *machine,
                       const struct list_style *style, const struct list_scope *scope)
{
    const bool threads = style->threads && !style->grouping && machine_has_threads(machine);
    AUTO_VEC entry_list entries = choose(machine, scope, !threads || style->tree, threads);
    machine->counting = style->counting;
    list_totals_free(totals);
    table->rows.count = 0;
    if (style->grouping) {
        fill_groups(table, totals, &entries, style->grouping);
    } else if (style->tree) {
        fill_tree(table, &entries);
    } else {
        vec_each (entry, &entries)
            add_task(table, NO_PARENT, entry->task);
    }
}
