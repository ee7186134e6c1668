#include "libcore/instruments/tasks/report/system.h"

#include <inttypes.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/instruments/waits/public.h"
#include "libcore/report/json.h"

static struct value level(const struct machine *machine, enum system_field field)
{
    return value_if(machine_has(machine, field), value_unsigned(machine_value(machine, field)));
}

static struct value scaled(const struct machine *machine, enum system_field field, double unit)
{
    return value_if(machine_has(machine, field),
                    value_real((double)machine_value(machine, field) / unit));
}

static struct value rate(const struct machine *machine, enum system_field field)
{
    double per_second = 0;
    const bool known = machine_rate(machine, field, &per_second) && per_second < (double)INT64_MAX;
    return known ? value_integer((int64_t)per_second) : value_absent();
}

/* What the fields after `first`, up to `last`, leave of it. */
static struct value rest(const struct machine *machine, enum system_field first,
                         enum system_field last)
{
    uint64_t left = machine_value(machine, first);
    for (enum system_field field = first + 1; field <= last; field++)
        left -= MIN(machine_value(machine, field), left);
    return value_if(machine_has(machine, first), value_unsigned(left));
}

static struct value share(const struct cpu_use *cpu, enum cpu_field field)
{
    return value_if(cpu->known, value_real(cpu->percent[field]));
}

static struct value cgroup_cpu(const struct machine *machine)
{
    double per_second = 0;
    const bool known = machine_rate(machine, SYSTEM_CGROUP_CPU_NS, &per_second);
    return value_if(known, value_real(100 * per_second / (double)SECOND_NS));
}

static struct value cgroup_throttling(const struct machine *machine)
{
    uint64_t periods, throttled = 0;
    const bool known = machine_increase(machine, SYSTEM_CGROUP_PERIODS, &periods) &&
                       machine_increase(machine, SYSTEM_CGROUP_THROTTLED_PERIODS, &throttled);
    return value_if(known, value_real(100.0 * (double)throttled / (double)MAX(periods, 1)));
}

#define ROW_TYPE struct system_row
#define COLUMN(key, unit, value) GETTER(get_##key, value)
#include "libcore/instruments/tasks/report/system_columns.inc"
#undef COLUMN

/* The header names these by their keys, so they have neither titles nor help. */
static const struct column machine_columns[] = {
#define COLUMN(key, unit, value) {#key, "", "", get_##key, unit},
#include "libcore/instruments/tasks/report/system_columns.inc"
#undef COLUMN
};

static const struct schema schema = SCHEMA(machine_columns);

/* {key} is a column's value. A part in [...] is left out unless its first column is known. */
static const struct {
    const char *label, *template;
} lines[HEADER_LINES] = {
    [HEADER_LOAD] = {"Load", "{load_1} {load_5} {load_15}[, pressure: CPU {pressure_cpu_percent}% "
                             "memory {pressure_memory_percent}% I/O {pressure_io_percent}%], "
                             "up {uptime_ns}"},
    [HEADER_PROCESSES] = {"Procs",
                          "{processes}, {stuck} stuck, {running} running, {uninterruptible} "
                          "in D, {sleeping} sleeping, {stopped} stopped, {zombies} zombie"},
    [HEADER_THREADS] = {"Threads", "{threads}, {stuck_threads} stuck, {running_threads} running, "
                                   "{uninterruptible_threads} in D, {sleeping_threads} sleeping, "
                                   "{stopped_threads} stopped"},
    [HEADER_CPU] = {"CPU", "{cpu_user_percent}% user, {cpu_system_percent}% system, "
                           "{cpu_idle_percent}% idle, {cpu_iowait_percent}% iowait, "
                           "{cpu_steal_percent}% steal"},
    [HEADER_MEMORY] = {"Memory", "{memory_wired_bytes} wired, {memory_active_bytes} active, "
                                 "{memory_inactive_bytes} inactive, {memory_cache_bytes} cache, "
                                 "{memory_free_bytes} free, {memory_total_bytes} in all"},
    [HEADER_VIRTUAL] = {"VM",
                        "swap {swap_used_bytes} of {swap_total_bytes}, {virtual_bytes} virtual, "
                        "{committed_bytes} committed, {oom_kills} OOM kills"},
    [HEADER_PAGING] = {"Paging", "in {paged_in_bytes} ({page_in_bytes_per_second}/s), "
                                 "out {paged_out_bytes} ({page_out_bytes_per_second}/s), "
                                 "swap in {swapped_in_bytes} ({swap_in_bytes_per_second}/s), "
                                 "out {swapped_out_bytes} ({swap_out_bytes_per_second}/s)"},
    [HEADER_TRAFFIC] = {"I/O", "disk {disk_read_bytes_per_second}/s read, "
                               "{disk_write_bytes_per_second}/s written, "
                               "network {network_in_bytes_per_second}/s in, "
                               "{network_out_bytes_per_second}/s out"},
    [HEADER_CGROUP] = {"Cgroup",
                       "[, CPU limit {cgroup_cpu_limit_percent}%, {cgroup_cpu_percent}% used, "
                       "{cgroup_throttled_percent}% throttled][, memory limit "
                       "{cgroup_memory_limit_bytes}, {cgroup_memory_bytes} used]"},
    [HEADER_PARTIAL] = {"PARTIAL", ""},
    [HEADER_UNCERTAIN] = {"UNSURE", ""},
    [HEADER_STUCK] = {"STUCK", ""},
};

struct system_row system_row_of(const struct machine *machine)
{
    return (struct system_row){.machine = machine, .task_counts = machine_task_counts(machine)};
}

/* The column whose key follows the first brace. */
static const struct column *column_at(const char *template)
{
    char key[64] = "";
    const char *start = strchr(template, '{') + 1;
    memcpy(key, start, strcspn(start, "}"));
    return schema_column(&schema, key);
}

static void add_partiality(struct buffer *out, uint64_t partial)
{
    static const struct {
        enum partiality bit;
        const char *text;
    } reasons[] = {
        {PARTIAL_HIDDEN, ", /proc hides other users' processes"},
        {PARTIAL_UNREAD, ", /proc could not all be read"},
        {PARTIAL_NO_DESCRIPTORS, ", out of file descriptors (ulimit -n)"},
        {PARTIAL_NO_SYSTEM_FILES, ", out of open files (fs.file-max)"},
        {PARTIAL_NO_MEMORY, ", out of memory"},
        {PARTIAL_HELPER_LOST, ", the helper process was killed"},
        {PARTIAL_NO_HELPER, ", no helper process: no command lines"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        buffer_add_text(out, partial & reasons[i].bit ? reasons[i].text : "");
}

static void add_uncertain(struct buffer *out, const struct machine *machine)
{
    const struct task *first = NULL;
    size_t count = 0;
    map_each (slot, &machine->tasks) {
        const struct task *task = slot->value.pointer;
        if (!task_io_is_uncertain(task))
            continue;
        count++;
        first = first && first->id.pid < task->id.pid ? first : task;
    }
    if (!first)
        return;
    buffer_printf(out, "READ or WRITE may include children's: %d (%s)", first->id.pid,
                  task_text(first, TASK_NAME) ?: "?");
    if (count > 1)
        buffer_printf(out, ", %zu more (see column io_uncertain)", count - 1);
}

static int compare_stuck(const void *left, const void *right)
{
    const struct task *a = *(const struct task *const *)left,
                      *b = *(const struct task *const *)right;
    /* Someone has usually stopped a job on purpose. */
    return COMPARE(a->values[TASK_STUCK_KIND] == WAIT_STOPPED,
                   b->values[TASK_STUCK_KIND] == WAIT_STOPPED)
               ?: COMPARE(a->id.pid, b->id.pid);
}

/* They use no CPU, so their rows are usually far below the screen. */
static void add_stuck(struct buffer *out, const struct machine *machine, uint64_t count)
{
    enum { MAX_NAMED = 6 };
    AUTO_VEC VEC(const struct task *) tasks = {0};
    map_each (slot, &machine->tasks) {
        const struct task *task = slot->value.pointer;
        if (!task->is_thread && task_has(task, TASK_STUCK_KIND))
            vec_push(&tasks, task);
    }
    vec_sort(&tasks, compare_stuck);
    for (size_t i = 0; i < MIN(tasks.count, MAX_NAMED); i++)
        buffer_printf(out, ", %d (%s): %s", tasks.items[i]->id.pid,
                      task_text(tasks.items[i], TASK_NAME) ?: "?",
                      wait_kind_label((enum wait_kind)tasks.items[i]->values[TASK_STUCK_KIND]));
    if (tasks.count > MAX_NAMED)
        buffer_printf(out, ", %zu more", tasks.count - MAX_NAMED);
    if (count > tasks.count)
        buffer_printf(out, ", %" PRIu64 " not recorded", count - tasks.count);
}

const char *system_describe(struct buffer *out, const struct system_row *row, enum header_line line)
{
    AUTO_BUFFER struct buffer text = {0};
    for (const char *next = lines[line].template; *next; next++) {
        if (*next == '[' && column_at(next)->get(row).kind == VALUE_ABSENT) {
            next = strchr(next, ']');
        } else if (*next == '{') {
            value_format(&text, column_at(next)->get(row), column_at(next)->unit);
            next = strchr(next, '}');
        } else if (*next != '[' && *next != ']') {
            buffer_add_char(&text, *next);
        }
    }
    if (line == HEADER_PARTIAL)
        add_partiality(&text, machine_value(row->machine, SYSTEM_PARTIAL));
    if (line == HEADER_UNCERTAIN)
        add_uncertain(&text, row->machine);
    if (line == HEADER_STUCK && row->task_counts.stuck)
        add_stuck(&text, row->machine, row->task_counts.stuck);
    buffer_add_text(out, buffer_text(&text) + strspn(buffer_text(&text), ", "));
    return text.size ? lines[line].label : NULL;
}

static void write_cpus_text(struct buffer *out, const struct machine *machine)
{
    enum { CPUS_PER_LINE = 8 };
    vec_each (cpu, &machine->cpus) {
        const size_t index = (size_t)(cpu - machine->cpus.items);
        const bool ends_line = (index + 1) % CPUS_PER_LINE == 0 || index + 1 == machine->cpus.count;
        buffer_printf(
            out, "%s%" PRIu64 ": %s%%%s", index % CPUS_PER_LINE ? ", " : "CPUs:    ", cpu->id,
            shown(value_if(cpu->known, value_real(cpu_busy_percent(cpu))), UNIT_PERCENT).text,
            ends_line ? "\n" : "");
    }
}

void system_write_text(struct buffer *out, const struct machine *machine)
{
    const struct system_row row = system_row_of(machine);
    AUTO_BUFFER struct buffer items = {0};
    buffer_printf(out, "Time:    %s\n", shown(level(machine, SYSTEM_TIME_NS), UNIT_DATE).text);
    for (enum header_line line = 0; line < HEADER_LINES; line++) {
        items.size = 0;
        const char *label = system_describe(&items, &row, line);
        if (label)
            text_add_line(out, "%s:%*s%s", label, (int)(8 - strlen(label)), "",
                          buffer_text(&items));
        if (line == HEADER_CPU)
            write_cpus_text(out, machine);
    }
}

void system_write_json(struct buffer *out, const char *key, const struct machine *machine)
{
    static const char *const cpu_keys[CPU_FIELDS] = {
        "user_percent", "system_percent", "idle_percent", "iowait_percent", "steal_percent"};
    const struct system_row row = system_row_of(machine);
    const struct column_list columns = schema_json_columns(&schema);
    json_open(out, key, '{');
    json_members(out, &columns, &row);
    json_open(out, "cpus", '[');
    vec_each (cpu, &machine->cpus) {
        json_open(out, NULL, '{');
        json_value(out, "cpu", value_unsigned(cpu->id));
        for (enum cpu_field field = 0; field < CPU_FIELDS; field++)
            json_value(out, cpu_keys[field], share(cpu, field));
        json_close(out, '}');
    }
    json_close(out, ']');
    json_close(out, '}');
}
