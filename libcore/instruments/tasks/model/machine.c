#include "libcore/instruments/tasks/model/machine.h"

#include "libcore/base/text.h"
#include "libcore/instruments/tasks/model/rates.h"

_Static_assert(TASK_FIELDS <= 32 && TASK_COUNTERS <= 8 && SYSTEM_FIELDS <= 64, "a bit for each");

static void free_task(void *pointer)
{
    struct task *task = pointer;
    for (size_t i = 0; task && i < TASK_TEXTS; i++)
        free(task->texts[i]);
    free(task);
}

void machine_free(struct machine *machine)
{
    map_free_with(&machine->tasks, free_task);
    map_free_with(&machine->user_names, free);
    vec_free(&machine->cpus_now);
    vec_free(&machine->cpus_before);
    vec_free(&machine->cpus);
    *machine = (struct machine){.counting = machine->counting};
}

static char *text_of(const struct snapshot_field *field)
{
    if (field->type != HOLDS_TEXT)
        return NULL;
    char *text = alloc_zeroed(field->number + 1, 1);
    return memcpy(text, field->text, field->number);
}

static void begin_interval(struct machine *machine)
{
    machine->before = machine->now;
    machine->now = (struct system_counters){0};
    __typeof__(machine->cpus_now) spare = machine->cpus_before;
    machine->cpus_before = machine->cpus_now;
    machine->cpus_now = spare;
    machine->cpus_now.count = 0;
    map_each (slot, &machine->tasks) {
        struct task *task = slot->value.pointer;
        memcpy(task->before, task->values, sizeof task->before);
        task->had = task->known & ((1U << TASK_COUNTERS) - 1);
    }
}

static void apply_system(struct machine *machine, struct bytes *bytes)
{
    begin_interval(machine);
    for (struct snapshot_field field; snapshot_next_field(bytes, &field);) {
        if (field.field < SYSTEM_FIELDS && field.type == HOLDS_NUMBER) {
            machine->now.values[field.field] = field.number;
            machine->now.known |= UINT64_C(1) << field.field;
        } else if (field.field - SYSTEM_GRAPH < GRAPHS) {
            AUTO_FREE char *levels = text_of(&field);
            text_copy(machine->graphs[field.field - SYSTEM_GRAPH], GRAPH_LENGTH + 1, levels ?: "");
        }
    }
}

static void apply_cpu(struct machine *machine, uint64_t id, struct bytes *bytes)
{
    struct cpu_counters cpu = {.id = id};
    for (struct snapshot_field field; snapshot_next_field(bytes, &field);)
        if (field.field < CPU_FIELDS && field.type == HOLDS_NUMBER)
            cpu.ticks[field.field] = field.number;
    const size_t count = machine->cpus_now.count;
    if (id < MAX_CPUS && (count == 0 || machine->cpus_now.items[count - 1].id < id))
        vec_push(&machine->cpus_now, cpu);
}

/* All that a task born within the interval has counted, it has counted in the interval. */
static bool is_newborn(const struct machine *machine, uint64_t birth_ticks)
{
    return machine->before.known && (birth_ticks + 1) * machine_value(machine, SYSTEM_TICK_NS) >
                                        machine->before.values[SYSTEM_UPTIME_NS];
}

static struct task *find_or_add(struct machine *machine, const struct snapshot_entry *entry)
{
    const bool is_thread = entry->kind == ENTRY_THREAD;
    union map_value *slot = map_put(&machine->tasks, task_key(entry->id, is_thread));
    struct task *task = slot->pointer;
    if (task && task->id.start_ticks == entry->birth)
        return task;
    free_task(task);
    const uint8_t from_zero = is_newborn(machine, entry->birth) ? (1U << TASK_COUNTERS) - 1 : 0;
    return slot->pointer =
               NEW(struct task, .machine = machine, .id = {(pid_t)entry->id, entry->birth},
                   .is_thread = is_thread, .had = from_zero, .began = from_zero);
}

static void note_growth(struct task *task, uint64_t resident_bytes)
{
    const uint64_t former = task->values[TASK_RESIDENT_BYTES];
    if (!task_has(task, TASK_RESIDENT_BYTES) || resident_bytes == former)
        return;
    const bool grew = resident_bytes > former;
    task->growth = grew ? (uint8_t)MIN(task_growth(task) + 1, UINT8_MAX) : 0;
    task->grew_ns = machine_value(task->machine, SYSTEM_UPTIME_NS);
}

static void set_value(struct task *task, const struct snapshot_field *field)
{
    const bool known = field->type == HOLDS_NUMBER;
    const uint32_t bit = 1U << field->field;
    if (known && field->field == TASK_RESIDENT_BYTES)
        note_growth(task, field->number);
    task->values[field->field] = known ? field->number : 0;
    task->known = known ? task->known | bit : task->known & ~bit;
    if (known && field->field < TASK_COUNTERS && !(task->began & bit)) {
        task->at_launch[field->field] = field->number;
        task->began |= bit;
    }
}

/* A user goes by number until the name comes. */
static void note_user(struct machine *machine, uint64_t uid)
{
    union map_value *name = map_put(&machine->user_names, uid);
    if (name->pointer)
        return;
    AUTO_BUFFER struct buffer number = {0};
    buffer_add_unsigned(&number, uid, 1);
    name->pointer = alloc_text(buffer_text(&number));
}

static void apply_task(struct machine *machine, struct task *task, struct bytes *bytes)
{
    for (struct snapshot_field field; snapshot_next_field(bytes, &field);) {
        if (field.field < TASK_FIELDS) {
            set_value(task, &field);
            if (field.field == TASK_UID)
                note_user(machine, field.number);
        } else if (field.field - TASK_NAME < TASK_TEXTS) {
            free(task->texts[field.field - TASK_NAME]);
            task->texts[field.field - TASK_NAME] = text_of(&field);
        } else if (field.field - TASK_AT_LAUNCH < TASK_COUNTERS) {
            task->at_launch[field.field - TASK_AT_LAUNCH] = field.number;
            task->began |= 1U << (field.field - TASK_AT_LAUNCH);
        } else if (field.field == TASK_GROWTH) {
            task->growth = (uint8_t)field.number;
        } else if (field.field == TASK_GREW_NS) {
            task->grew_ns = field.number;
        }
    }
}

enum { TASK_COUNTS_FIELDS = sizeof(struct task_counts) / sizeof(uint64_t) };

static void apply_task_counts(struct machine *machine, struct bytes *bytes)
{
    uint64_t counts[TASK_COUNTS_FIELDS] = {0};
    for (struct snapshot_field field; snapshot_next_field(bytes, &field);)
        if (field.field < TASK_COUNTS_FIELDS && field.type == HOLDS_NUMBER)
            counts[field.field] = field.number;
    memcpy(&machine->task_counts, counts, sizeof counts);
    machine->is_filtered = true;
}

static void apply_other(struct machine *machine, const struct snapshot_entry *entry,
                        struct bytes *bytes)
{
    if (entry->kind == ENTRY_PROCESS_GONE || entry->kind == ENTRY_THREAD_GONE) {
        const uint64_t key = task_key(entry->id, entry->kind == ENTRY_THREAD_GONE);
        free_task(map_get(&machine->tasks, key));
        map_remove(&machine->tasks, key);
    }
    for (struct snapshot_field field; snapshot_next_field(bytes, &field);) {
        if (entry->kind == ENTRY_USER && field.field == USER_NAME && field.type == HOLDS_TEXT) {
            free(map_get(&machine->user_names, entry->id));
            map_put(&machine->user_names, entry->id)->pointer = text_of(&field);
        }
    }
}

bool machine_apply(struct machine *machine, const void *snapshot, size_t size)
{
    struct bytes bytes = bytes_of(snapshot, size);
    bool is_refresh = false;
    struct snapshot_entry entry;
    for (bool first = true; snapshot_next_entry(&bytes, &entry); first = false) {
        if (entry.kind == ENTRY_SYSTEM && first) {
            is_refresh = true;
            apply_system(machine, &bytes);
        } else if (entry.kind == ENTRY_CPU) {
            apply_cpu(machine, entry.id, &bytes);
        } else if (entry.kind == ENTRY_TASK_COUNTS) {
            apply_task_counts(machine, &bytes);
        } else if ((entry.kind == ENTRY_PROCESS || entry.kind == ENTRY_THREAD) &&
                   entry.id <= INT32_MAX) {
            apply_task(machine, find_or_add(machine, &entry), &bytes);
        } else {
            apply_other(machine, &entry, &bytes);
        }
    }
    if (is_refresh)
        rates_update(machine);
    return !bytes.damaged;
}

bool machine_has_threads(const struct machine *machine)
{
    map_each (slot, &machine->tasks)
        if (((const struct task *)slot->value.pointer)->is_thread)
            return true;
    return false;
}

void machine_write_task_counts(const struct task_counts *task_counts, struct buffer *out)
{
    uint64_t counts[TASK_COUNTS_FIELDS];
    memcpy(counts, task_counts, sizeof counts);
    snapshot_begin(out, ENTRY_TASK_COUNTS, 0, 0);
    for (unsigned field = 0; field < TASK_COUNTS_FIELDS; field++)
        snapshot_number(out, field, counts[field]);
    snapshot_end(out);
}

void machine_write_task(const struct task *task, struct buffer *out)
{
    snapshot_begin(out, task->is_thread ? ENTRY_THREAD : ENTRY_PROCESS, (uint64_t)task->id.pid,
                   task->id.start_ticks);
    for (unsigned field = 0; field < TASK_FIELDS; field++)
        if (task_has(task, field))
            snapshot_number(out, field, task->values[field]);
    for (unsigned field = TASK_NAME; field < TASK_TEXTS_END; field++)
        if (task_text(task, field))
            snapshot_text(out, field, task_text(task, field));
    for (unsigned field = 0; field < TASK_COUNTERS; field++)
        if (task->began >> field & 1 &&
            (!task_has(task, field) || task->at_launch[field] != task->values[field]))
            snapshot_number(out, TASK_AT_LAUNCH + field, task->at_launch[field]);
    if (task->growth) {
        snapshot_number(out, TASK_GROWTH, task->growth);
        snapshot_number(out, TASK_GREW_NS, task->grew_ns);
    }
    snapshot_end(out);
}

void machine_write_keyframe(const struct machine *machine, struct buffer *out)
{
    snapshot_begin(out, ENTRY_SYSTEM, 0, 0);
    for (unsigned field = 0; field < SYSTEM_FIELDS; field++)
        if (machine_has(machine, field))
            snapshot_number(out, field, machine_value(machine, field));
    for (unsigned graph = 0; graph < GRAPHS; graph++)
        snapshot_text(out, SYSTEM_GRAPH + graph, machine->graphs[graph]);
    snapshot_end(out);

    vec_each (cpu, &machine->cpus_now) {
        snapshot_begin(out, ENTRY_CPU, cpu->id, 0);
        for (unsigned field = 0; field < CPU_FIELDS; field++)
            snapshot_number(out, field, cpu->ticks[field]);
        snapshot_end(out);
    }
    map_each (slot, &machine->user_names)
        snapshot_add_user(out, slot->key, slot->value.pointer);
    map_each (slot, &machine->tasks)
        machine_write_task(slot->value.pointer, out);
    if (machine->is_filtered)
        machine_write_task_counts(&machine->task_counts, out);
}
