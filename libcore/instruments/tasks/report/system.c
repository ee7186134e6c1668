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
GETTER(uptime, level(row->machine, SYSTEM_UPTIME_NS))
GETTER(load_1, scaled(row->machine, SYSTEM_LOAD_1, 100))
GETTER(load_5, scaled(row->machine, SYSTEM_LOAD_5, 100))
GETTER(load_15, scaled(row->machine, SYSTEM_LOAD_15, 100))
GETTER(pressure_cpu, scaled(row->machine, SYSTEM_PRESSURE_CPU, 100))
GETTER(pressure_memory, scaled(row->machine, SYSTEM_PRESSURE_MEMORY, 100))
GETTER(pressure_io, scaled(row->machine, SYSTEM_PRESSURE_IO, 100))
GETTER(processes, value_unsigned(row->task_counts.processes))
GETTER(stuck, value_unsigned(row->task_counts.stuck))
GETTER(running, value_unsigned(row->task_counts.running))
GETTER(uninterruptible, value_unsigned(row->task_counts.uninterruptible))
GETTER(sleeping, value_unsigned(row->task_counts.sleeping))
GETTER(stopped, value_unsigned(row->task_counts.stopped))
GETTER(zombies, value_unsigned(row->task_counts.zombies))
GETTER(threads, value_unsigned(row->task_counts.threads))
GETTER(stuck_threads, value_unsigned(row->task_counts.stuck_threads))
GETTER(running_threads, value_unsigned(row->task_counts.running_threads))
GETTER(uninterruptible_threads, value_unsigned(row->task_counts.uninterruptible_threads))
GETTER(sleeping_threads, value_unsigned(row->task_counts.sleeping_threads))
GETTER(stopped_threads, value_unsigned(row->task_counts.stopped_threads))
GETTER(cpu_user, share(&row->machine->all_cpus, CPU_USER))
GETTER(cpu_system, share(&row->machine->all_cpus, CPU_SYSTEM))
GETTER(cpu_idle, share(&row->machine->all_cpus, CPU_IDLE))
GETTER(cpu_iowait, share(&row->machine->all_cpus, CPU_IOWAIT))
GETTER(cpu_steal, share(&row->machine->all_cpus, CPU_STEAL))
GETTER(memory_total, level(row->machine, SYSTEM_MEMORY_TOTAL))
GETTER(memory_wired, rest(row->machine, SYSTEM_MEMORY_TOTAL, SYSTEM_MEMORY_FREE))
GETTER(memory_active, level(row->machine, SYSTEM_MEMORY_ACTIVE))
GETTER(memory_inactive, level(row->machine, SYSTEM_MEMORY_INACTIVE))
GETTER(memory_cache, level(row->machine, SYSTEM_MEMORY_CACHE))
GETTER(memory_free, level(row->machine, SYSTEM_MEMORY_FREE))
GETTER(memory_available, level(row->machine, SYSTEM_MEMORY_AVAILABLE))
GETTER(memory_virtual, value_unsigned(row->task_counts.virtual_bytes))
GETTER(memory_committed, level(row->machine, SYSTEM_MEMORY_COMMITTED))
GETTER(swap_used, rest(row->machine, SYSTEM_SWAP_TOTAL, SYSTEM_SWAP_FREE))
GETTER(swap_total, level(row->machine, SYSTEM_SWAP_TOTAL))
GETTER(oom_kills, level(row->machine, SYSTEM_OOM_KILLS))
GETTER(paged_in, level(row->machine, SYSTEM_PAGED_IN))
GETTER(paged_out, level(row->machine, SYSTEM_PAGED_OUT))
GETTER(swapped_in, level(row->machine, SYSTEM_SWAPPED_IN))
GETTER(swapped_out, level(row->machine, SYSTEM_SWAPPED_OUT))
GETTER(page_in_rate, rate(row->machine, SYSTEM_PAGED_IN))
GETTER(page_out_rate, rate(row->machine, SYSTEM_PAGED_OUT))
GETTER(swap_in_rate, rate(row->machine, SYSTEM_SWAPPED_IN))
GETTER(swap_out_rate, rate(row->machine, SYSTEM_SWAPPED_OUT))
GETTER(disk_read_rate, rate(row->machine, SYSTEM_DISK_READ))
GETTER(disk_write_rate, rate(row->machine, SYSTEM_DISK_WRITTEN))
GETTER(network_in_rate, rate(row->machine, SYSTEM_NETWORK_IN))
GETTER(network_out_rate, rate(row->machine, SYSTEM_NETWORK_OUT))
GETTER(cgroup_cpu_use, cgroup_cpu(row->machine))
GETTER(cgroup_cpu_limit, scaled(row->machine, SYSTEM_CGROUP_CPU_LIMIT, 10000))
GETTER(cgroup_throttled, cgroup_throttling(row->machine))
GETTER(cgroup_memory, level(row->machine, SYSTEM_CGROUP_MEMORY))
GETTER(cgroup_memory_limit, level(row->machine, SYSTEM_CGROUP_MEMORY_LIMIT))
GETTER(partial, value_flag(machine_value(row->machine, SYSTEM_PARTIAL)))

/* The header names these by their keys, so they have neither titles nor help. */
#define FACT(key, getter, unit)                                                                    \
    {                                                                                              \
        key, "", "", getter, unit                                                                  \
    }

static const struct column facts[] = {
    FACT("uptime_ns", uptime, UNIT_AGE),
    FACT("load_1", load_1, UNIT_COUNT),
    FACT("load_5", load_5, UNIT_COUNT),
    FACT("load_15", load_15, UNIT_COUNT),
    FACT("pressure_cpu_percent", pressure_cpu, UNIT_PERCENT),
    FACT("pressure_memory_percent", pressure_memory, UNIT_PERCENT),
    FACT("pressure_io_percent", pressure_io, UNIT_PERCENT),
    FACT("processes", processes, UNIT_COUNT),
    FACT("stuck", stuck, UNIT_COUNT),
    FACT("running", running, UNIT_COUNT),
    FACT("uninterruptible", uninterruptible, UNIT_COUNT),
    FACT("sleeping", sleeping, UNIT_COUNT),
    FACT("stopped", stopped, UNIT_COUNT),
    FACT("zombies", zombies, UNIT_COUNT),
    FACT("threads", threads, UNIT_COUNT),
    FACT("stuck_threads", stuck_threads, UNIT_COUNT),
    FACT("running_threads", running_threads, UNIT_COUNT),
    FACT("uninterruptible_threads", uninterruptible_threads, UNIT_COUNT),
    FACT("sleeping_threads", sleeping_threads, UNIT_COUNT),
    FACT("stopped_threads", stopped_threads, UNIT_COUNT),
    FACT("cpu_user_percent", cpu_user, UNIT_PERCENT),
    FACT("cpu_system_percent", cpu_system, UNIT_PERCENT),
    FACT("cpu_idle_percent", cpu_idle, UNIT_PERCENT),
    FACT("cpu_iowait_percent", cpu_iowait, UNIT_PERCENT),
    FACT("cpu_steal_percent", cpu_steal, UNIT_PERCENT),
    FACT("memory_total_bytes", memory_total, UNIT_BYTES),
    FACT("memory_wired_bytes", memory_wired, UNIT_BYTES),
    FACT("memory_active_bytes", memory_active, UNIT_BYTES),
    FACT("memory_inactive_bytes", memory_inactive, UNIT_BYTES),
    FACT("memory_cache_bytes", memory_cache, UNIT_BYTES),
    FACT("memory_free_bytes", memory_free, UNIT_BYTES),
    FACT("memory_available_bytes", memory_available, UNIT_BYTES),
    FACT("virtual_bytes", memory_virtual, UNIT_BYTES),
    FACT("committed_bytes", memory_committed, UNIT_BYTES),
    FACT("swap_used_bytes", swap_used, UNIT_BYTES),
    FACT("swap_total_bytes", swap_total, UNIT_BYTES),
    FACT("oom_kills", oom_kills, UNIT_COUNT),
    FACT("paged_in_bytes", paged_in, UNIT_BYTES),
    FACT("paged_out_bytes", paged_out, UNIT_BYTES),
    FACT("swapped_in_bytes", swapped_in, UNIT_BYTES),
    FACT("swapped_out_bytes", swapped_out, UNIT_BYTES),
    FACT("page_in_bytes_per_second", page_in_rate, UNIT_BYTES),
    FACT("page_out_bytes_per_second", page_out_rate, UNIT_BYTES),
    FACT("swap_in_bytes_per_second", swap_in_rate, UNIT_BYTES),
    FACT("swap_out_bytes_per_second", swap_out_rate, UNIT_BYTES),
    FACT("disk_read_bytes_per_second", disk_read_rate, UNIT_BYTES),
    FACT("disk_write_bytes_per_second", disk_write_rate, UNIT_BYTES),
    FACT("network_in_bytes_per_second", network_in_rate, UNIT_BYTES),
    FACT("network_out_bytes_per_second", network_out_rate, UNIT_BYTES),
    FACT("cgroup_cpu_percent", cgroup_cpu_use, UNIT_PERCENT),
    FACT("cgroup_cpu_limit_percent", cgroup_cpu_limit, UNIT_PERCENT),
    FACT("cgroup_throttled_percent", cgroup_throttled, UNIT_PERCENT),
    FACT("cgroup_memory_bytes", cgroup_memory, UNIT_BYTES),
    FACT("cgroup_memory_limit_bytes", cgroup_memory_limit, UNIT_BYTES),
    FACT("partial", partial, UNIT_TEXT),
};

static const struct schema schema = SCHEMA(facts);

/* {key} is a fact's value. A part in [...] is left out unless its first fact is known. */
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
    return (struct system_row){machine, machine_task_counts(machine)};
}

/* The fact whose key follows the first brace. */
static const struct column *fact_at(const char *template)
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
    VEC(const struct task *) tasks = {0};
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
    vec_free(&tasks);
}

const char *system_describe(struct buffer *out, const struct system_row *row, enum header_line line)
{
    AUTO_BUFFER struct buffer text = {0};
    for (const char *next = lines[line].template; *next; next++) {
        if (*next == '[' && fact_at(next)->get(row).kind == VALUE_ABSENT) {
            next = strchr(next, ']');
        } else if (*next == '{') {
            value_format(&text, fact_at(next)->get(row), fact_at(next)->unit);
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
        if (label) {
            buffer_printf(out, "%s:%*s", label, (int)(8 - strlen(label)), "");
            text_escape(out, buffer_text(&items));
            buffer_add_char(out, '\n');
        }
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
        json_value(out, "cpu", value_unsigned(cpu->id), UNIT_ID);
        for (enum cpu_field field = 0; field < CPU_FIELDS; field++)
            json_value(out, cpu_keys[field], share(cpu, field), UNIT_PERCENT);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_close(out, '}');
}
