#include "libcore/instruments/tasks/report/process_columns.h"

#include "libcore/instruments/tasks/model/rates.h"
#include "libcore/instruments/tasks/scanner.h"
#include "libcore/instruments/waits/public.h"

enum { CONTAINER_ID_LENGTH = 64, SHORT_ID_LENGTH = 12 };

const struct task *task_process(const struct task *task)
{
    const struct task *process =
        task->is_thread ? map_get(&task->machine->tasks, task_key(task->values[TASK_PPID], false))
                        : NULL;
    return process ?: task;
}

static struct value own(const struct task *task, enum task_field field)
{
    return value_if(task_has(task, field), value_unsigned(task->values[field]));
}

/* What threads have in common is kept with their process. */
static struct value common(const struct task *task, enum task_field field)
{
    return own(task_process(task), field);
}

static struct value biased(const struct task *task, enum task_field field)
{
    return value_if(task_has(task, field), value_unsigned(task->values[field] - PRIORITY_BIAS));
}

static struct value counter(const struct task *task, enum task_field field)
{
    uint64_t value;
    const bool known = task_counter(task, field, task->machine->counting, &value);
    return value_if(known, value_unsigned(value));
}

static struct value cpu_percent(const struct task *task)
{
    double percent = 0;
    const bool known = task_cpu_percent(task, &percent);
    return value_if(known, value_real(percent));
}

static struct value age(const struct task *task)
{
    uint64_t age_ns;
    const bool known = task_age(task, &age_ns);
    return value_if(known, value_unsigned(age_ns));
}

static struct value memory_percent(const struct task *task)
{
    const uint64_t total = machine_value(task->machine, SYSTEM_MEMORY_TOTAL);
    task = task_process(task);
    return value_if(
        total && task_has(task, TASK_RESIDENT_BYTES),
        value_real(100 * (double)task->values[TASK_RESIDENT_BYTES] / (double)MAX(total, 1)));
}

static struct value private_bytes(const struct task *task)
{
    const uint64_t *values = task_process(task)->values;
    const uint64_t resident = values[TASK_RESIDENT_BYTES];
    return value_if(task_has(task_process(task), TASK_SHARED_BYTES),
                    value_unsigned(resident - MIN(values[TASK_SHARED_BYTES], resident)));
}

static const char *state_of(const struct task *task)
{
    static const char letters[] = "R\0S\0D\0T\0t\0Z\0X\0I\0P";
    const char *letter =
        memchr(letters, (int)(task->values[TASK_STATE] & 0x7f), sizeof letters - 1);
    return letter && *letter ? letter : NULL;
}

const char *task_user(const struct task *task)
{
    task = task_process(task);
    return task_has(task, TASK_UID) ? map_get(&task->machine->user_names, task->values[TASK_UID])
                                    : NULL;
}

static const char *stuck_on(const struct task *task, const char *(*name)(enum wait_kind))
{
    return task_has(task, TASK_STUCK_KIND)
               ? name((enum wait_kind)MIN(task->values[TASK_STUCK_KIND], WAIT_KINDS))
               : NULL;
}

static struct value stuck(const struct task *task)
{
    const bool is_stuck = task_has(task, TASK_STUCK_KIND);
    const bool may_be = task_process(task)->values[TASK_WAIT_UNKNOWN] &&
                        (!task->is_thread || task->values[TASK_STATE] == 'S');
    return value_if(is_stuck || !may_be, value_flag(is_stuck));
}

static void add_label(struct buffer *out, const struct task *task)
{
    const char *name = task_text(task, TASK_NAME) ?: "?";
    const char *command = task->is_thread ? NULL : task_text(task, TASK_COMMAND);
    const char *text = command && *command ? command : name;
    const bool is_stuck = task_has(task, TASK_STUCK_KIND);
    if (is_stuck)
        buffer_printf(out, "[STUCK: %s] ", stuck_on(task, wait_kind_label));
    if (task->members)
        buffer_printf(out, "%s (%u)", name, task->members);
    else if (is_stuck && text != name)
        buffer_printf(out, "%s: %s", name, text);
    else if (!is_stuck && task_process(task)->values[TASK_IS_KERNEL])
        buffer_printf(out, "[%s]", name);
    else
        buffer_add_text(out, text);
}

/* Runtimes name a container's cgroup after its id. */
static const char *container_of_task(const struct task *task)
{
    for (const char *next = task_text(task_process(task), TASK_CGROUP) ?: ""; *next;) {
        const size_t length = strspn(next, "0123456789abcdef");
        if (length == CONTAINER_ID_LENGTH) {
            struct buffer *id = getter_text();
            buffer_add(id, next, SHORT_ID_LENGTH);
            return buffer_text(id);
        }
        next += MAX(length, 1);
    }
    return NULL;
}

#define ROW_TYPE struct task
GETTER(get_pid,
       value_if(!row->members, row->is_thread ? own(row, TASK_PPID) : value_integer(row->id.pid)))
GETTER(get_tid, value_if(row->is_thread, value_integer(row->id.pid)))
GETTER(get_ppid, common(row, TASK_PPID))
GETTER(get_uid, common(row, TASK_UID))
GETTER(get_user, value_text(task_user(row)))
GETTER(get_state, value_text(state_of(row)))
GETTER(get_cpu, cpu_percent(row))
GETTER(get_time, counter(row, TASK_CPU_NS))
GETTER(get_threads, common(row, TASK_THREADS))
GETTER(get_processes, value_integer(MAX(row->members, 1)))
GETTER(get_descriptors, common(row, TASK_DESCRIPTORS))
GETTER(get_resident, common(row, TASK_RESIDENT_BYTES))
GETTER(get_memory_percent, memory_percent(row))
GETTER(get_growing, value_flag(task_keeps_growing(task_process(row))))
GETTER(get_growth_mark, value_text(task_keeps_growing(task_process(row)) ? "+" : ""))
GETTER(get_private, private_bytes(row))
GETTER(get_shared, common(row, TASK_SHARED_BYTES))
GETTER(get_pss, common(row, TASK_PSS_BYTES))
GETTER(get_swapped, common(row, TASK_SWAPPED_BYTES))
GETTER(get_virtual, common(row, TASK_VIRTUAL_BYTES))
GETTER(get_regions, common(row, TASK_REGIONS))
GETTER(get_faults, counter(row, TASK_MINOR_FAULTS))
GETTER(get_pageins, counter(row, TASK_MAJOR_FAULTS))
GETTER(get_switches, counter(row, TASK_SWITCHES))
GETTER(get_delay, counter(row, TASK_RUN_DELAY_NS))
GETTER(get_read, counter(row, TASK_READ_BYTES))
GETTER(get_written, counter(row, TASK_WRITTEN_BYTES))
GETTER(get_io_uncertain,
       value_if(task_has(row, TASK_READ_BYTES), value_flag(task_io_is_uncertain(row))))
GETTER(get_priority, biased(row, TASK_PRIORITY))
GETTER(get_nice, biased(row, TASK_NICE))
GETTER(get_last_cpu, own(row, TASK_LAST_CPU))
GETTER(get_age, age(row))
GETTER(get_cgroup, value_text(task_text(task_process(row), TASK_CGROUP)))
GETTER(get_container, value_text(container_of_task(row)))
GETTER(get_wait, value_text(task_text(row, TASK_WAIT_CHANNEL)))
GETTER(get_stuck, stuck(row))
GETTER(get_stuck_on, value_text(stuck_on(row, wait_kind_key)))
GETTER(get_stuck_time, value_if(task_has(row, TASK_STUCK_KIND),
                                value_unsigned(machine_value(row->machine, SYSTEM_UPTIME_NS) -
                                               row->values[TASK_STUCK_SINCE_NS])))
GETTER(get_name, value_text(task_text(row, TASK_NAME)))
GETTER(get_command, value_text(task_text(task_process(row), TASK_COMMAND)))
TEXT_GETTER(get_label, add_label(text, row))

#define OPTIONAL COLUMN_OPTIONAL

static const struct column columns[] = {
    {"pid", "PID", "process id", get_pid, UNIT_ID, .width = 7},
    {"tid", "TID", "thread id", get_tid, UNIT_ID, .width = 7, .flags = OPTIONAL},
    {"ppid", "PPID", "its parent's process id", get_ppid, UNIT_ID, 7, 7, OPTIONAL},
    {"uid", "UID", "effective user id", get_uid, UNIT_ID, 5, 7, OPTIONAL},
    {"user", "USER", "effective user", get_user, UNIT_TEXT, 8, 3},
    {"priority", "PRI", "the kernel's priority; below 0 is real time", get_priority, UNIT_ID, 4, 9,
     OPTIONAL, .alias = "pr"},
    {"nice", "NI", "nice value", get_nice, UNIT_ID, 3, 9},
    {"state", "S", "R running, S sleeping, D uninterruptible, T stopped, Z zombie, I idle",
     get_state, UNIT_TEXT, 1, 2},
    {"cpu_percent", "%CPU", "CPU time in the last interval; 100 is one CPU", get_cpu, UNIT_PERCENT,
     5, 1, .alias = "cpu"},
    {"cpu_ns", "TIME", "CPU time (a counter)", get_time, UNIT_CPU_TIME, 8, 4, .alias = "time+"},
    {"threads", "THR", "number of threads", get_threads, UNIT_COUNT, 3, 5, .alias = "th,nth"},
    {"processes", "PROCS", "number of processes in a total", get_processes, UNIT_COUNT, 5, 5,
     OPTIONAL},
    {"descriptors", "FDS", "open descriptors", get_descriptors, UNIT_COUNT, 5, 6, OPTIONAL,
     NEED_DESCRIPTORS, "ports,files"},
    {"virtual_bytes", "VSIZE", "size of the address space", get_virtual, UNIT_BYTES, 6, 8,
     .alias = "virt,virtual"},
    {"resident_bytes", "RES", "memory in use", get_resident, UNIT_BYTES, 6, 2,
     .alias = "mem,rss,rsize,resident"},
    /* It follows from two fields that JSON has, so it is there only when chosen. */
    {"memory_percent", "%MEM", "RES as a share of the machine's memory", get_memory_percent,
     UNIT_PERCENT, 5, 2, OPTIONAL | COLUMN_DISPLAY, .alias = "pmem"},
    {"growing", "GROWING", "RES has gone up five times in a row", get_growing, UNIT_TEXT, 0, 6,
     OPTIONAL},
    {"growth", "+", "+ where RES has gone up five times in a row", get_growth_mark, UNIT_TEXT, 1, 3,
     COLUMN_DISPLAY},
    {"private_bytes", "PRIV", "of RES, what is anonymous: its own", get_private, UNIT_BYTES, 6, 6,
     OPTIONAL, .alias = "rprvt,private"},
    {"shared_bytes", "SHR", "of RES, what is files or shared memory", get_shared, UNIT_BYTES, 6, 10,
     OPTIONAL, .alias = "rshrd,shared"},
    {"pss_bytes", "PSS", "RES with each shared page divided among its users", get_pss, UNIT_BYTES,
     6, 6, OPTIONAL, NEED_PSS},
    {"swapped_bytes", "SWAP", "memory that is swapped out", get_swapped, UNIT_BYTES, 6, 6, OPTIONAL,
     NEED_SWAP},
    {"regions", "REGS", "number of mappings", get_regions, UNIT_COUNT, 5, 6, OPTIONAL, NEED_REGIONS,
     "mregion,reg"},
    {"faults", "FAULTS", "page faults that needed no disk (a counter)", get_faults, UNIT_COUNT, 7,
     6, OPTIONAL},
    {"pageins", "PAGEINS", "page faults that read from disk (a counter)", get_pageins, UNIT_COUNT,
     7, 6, OPTIONAL},
    {"switches", "CSW", "context switches of its live threads (a counter)", get_switches,
     UNIT_COUNT, 7, 6, OPTIONAL, NEED_SCHEDULE},
    {"run_delay_ns", "DELAY", "time its live threads waited for a CPU (a counter)", get_delay,
     UNIT_DURATION, 7, 6, OPTIONAL, NEED_SCHEDULE},
    {"read_bytes", "READ", "read from disks, not by its children (a counter)", get_read, UNIT_BYTES,
     6, 6, OPTIONAL, NEED_IO},
    {"written_bytes", "WRITE", "written for disks, not by its children (a counter)", get_written,
     UNIT_BYTES, 6, 6, OPTIONAL, NEED_IO, "written"},
    {"io_uncertain", "UNSURE", "READ or WRITE may include what its children did", get_io_uncertain,
     UNIT_TEXT, 6, 6, OPTIONAL, NEED_IO},
    {"last_cpu", "P", "the CPU that it last ran on", get_last_cpu, UNIT_ID, 3, 7, OPTIONAL},
    {"age_ns", "AGE", "time since it started", get_age, UNIT_AGE, 6, 7, OPTIONAL},
    {"cgroup", "CGROUP", "its control group", get_cgroup, UNIT_TEXT, 20, 6,
     OPTIONAL | COLUMN_ROOMY | COLUMN_CUT_START, NEED_CGROUP},
    {"container", "CONTAINER", "the container id in its cgroup's name", get_container, UNIT_TEXT,
     12, 6, OPTIONAL | COLUMN_UNSORTED, NEED_CGROUP},
    {"wait", "WAIT", "the kernel function that it sleeps in", get_wait, UNIT_TEXT, 16, 11,
     .alias = "wchan"},
    {"stuck", "STUCK", "a thread has not moved from a wait that ptop knows as a fault", get_stuck,
     UNIT_COUNT, 0, 6, OPTIONAL},
    {"stuck_on", "STUCK_ON", "the kind of that wait", get_stuck_on, UNIT_TEXT, 10, 6, OPTIONAL},
    {"stuck_ns", "STUCK_FOR", "how long it has been seen in it", get_stuck_time, UNIT_AGE, 0, 6,
     OPTIONAL},
    {"name", "NAME", "its short name", get_name, UNIT_TEXT, 15, 1, OPTIONAL, .alias = "comm"},
    {"command", "COMMAND", "its command line", get_command, UNIT_TEXT, 16, 0,
     OPTIONAL | COLUMN_STRETCH | COLUMN_TREE, .alias = "args"},
    {"label", "COMMAND", "its command line, else its name; and whether it is stuck", get_label,
     UNIT_TEXT, 32, 0, COLUMN_DISPLAY | COLUMN_STRETCH | COLUMN_TREE | COLUMN_UNSORTED},
};

const struct schema process_schema = SCHEMA(columns);

struct column_list process_json_columns(void)
{
    struct column_list list = schema_json_columns(&process_schema);
    vec_filter(column, &list, !(*column)->needs);
    return list;
}
