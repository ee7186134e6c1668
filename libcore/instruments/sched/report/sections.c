#include "libcore/instruments/sched/report/sections.h"

#include "libcore/instruments/sched/report/slices.h"

enum { BAR_CELLS = 32 };

static struct value length_of(const struct slice *slice)
{
    return slice ? value_integer(slice_length_ns(slice)) : value_absent();
}

static struct value if_recorded(const struct thread_tally *row, unsigned topic, uint64_t count)
{
    return value_if(row->trace->topics & topic, value_unsigned(count));
}

static const struct trace_index_thread *thread_of(const struct thread_tally *row)
{
    return trace_index_thread(row->trace, row->thread);
}

#define ROW_TYPE struct thread_tally
GETTER(thread_pid, thread_pid_value(row->trace, row->thread))
GETTER(thread_tid, thread_id_value(row->trace, row->thread))
GETTER(thread_name, thread_name_value(row->trace, row->thread))
GETTER(thread_process, thread_name_value(row->trace, thread_of(row)->leader))
GETTER(get_running, value_integer(row->state_ns[STATE_RUNNING]))
GETTER(get_runnable, value_integer(row->state_ns[STATE_RUNNABLE]))
GETTER(get_blocked, value_integer(row->state_ns[STATE_BLOCKED]))
GETTER(get_unknown, value_integer(row->state_ns[STATE_UNKNOWN] + row->state_ns[STATE_LOST]))
GETTER(get_lifetime, value_integer(row->lifetime_ns))
GETTER(get_voluntary, value_unsigned(row->voluntary_switches))
GETTER(get_involuntary, value_unsigned(row->involuntary_switches))
GETTER(get_worst, length_of(row->worst_delay))
GETTER(get_calls, if_recorded(row, TOPIC_CALLS, row->calls))
GETTER(get_faults, if_recorded(row, TOPIC_FAULTS, row->faults))
GETTER(get_exited, value_flag(thread_of(row)->has_exited))
GETTER(get_busy, value_integer(row->state_ns[STATE_RUNNING] + row->state_ns[STATE_RUNNABLE]))
#undef ROW_TYPE

/* clang-format off */
static const struct column thread_columns[] = {
    {"pid", "PID", "its process", thread_pid, UNIT_ID, 7, 6},
    {"tid", "TID", "the thread", thread_tid, UNIT_ID, 7},
    {"name", "NAME", "its last name", thread_name, UNIT_TEXT, 15},
    {"process", "PROCESS", "", thread_process, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
    {"running_ns", "RUNNING", "time on a CPU, with the interrupts there", get_running, UNIT_DURATION, 6},
    {"runnable_ns", "RUNNABLE", "time waiting for a CPU", get_runnable, UNIT_DURATION, 6},
    {"blocked_ns", "BLOCKED", "time waiting for anything else", get_blocked, UNIT_DURATION, 6},
    {"unknown_ns", "UNKNOWN", "time in gaps, or before anything was seen of it", get_unknown, UNIT_DURATION, 6},
    {"lifetime_ns", "LIFE", "the sum of those four", get_lifetime, UNIT_DURATION, 6, 3},
    {"voluntary_switches", "WAITS", "how often it blocked", get_voluntary, UNIT_COUNT, 6, 1},
    {"involuntary_switches", "PREEMPT", "how often it was preempted or yielded", get_involuntary, UNIT_COUNT, 6, 2},
    {"max_latency_ns", "WORST", "its longest wait for a CPU", get_worst, UNIT_DURATION, 6, 4},
    {"calls", "CALLS", "system calls", get_calls, UNIT_COUNT, 6, 5},
    {"faults", "FAULTS", "page faults", get_faults, UNIT_COUNT, 6, 7},
    {"exited", "EXITED", "", get_exited, UNIT_TEXT, .flags = COLUMN_OPTIONAL},
};
/* clang-format on */

static void describe_bar(struct buffer *text, const struct delay_bin *bin)
{
    const uint64_t woken = (bin->woken * BAR_CELLS + bin->most - 1) / bin->most;
    const uint64_t all = ((bin->woken + bin->preempted) * BAR_CELLS + bin->most - 1) / bin->most;
    buffer_add_repeated(text, '#', woken);
    buffer_add_repeated(text, '+', all - woken);
}

#define ROW_TYPE struct delay_bin
GETTER(bin_from, value_integer(row->from_ns))
GETTER(bin_to, value_integer(row->to_ns))
GETTER(bin_woken, value_unsigned(row->woken))
GETTER(bin_preempted, value_unsigned(row->preempted))
TEXT_GETTER(bin_bar, describe_bar(text, row))
#undef ROW_TYPE

#define WORDS (COLUMN_DISPLAY | COLUMN_STRETCH | COLUMN_UNSORTED)

static const struct column bin_columns[] = {
    {"from_ns", "FROM", "waits for a CPU of at least this", bin_from, UNIT_DURATION, 6},
    {"to_ns", "BELOW", "and less than this", bin_to, UNIT_DURATION, 6},
    {"woken", "WOKEN", "those after a wake-up (#)", bin_woken, UNIT_COUNT, 8},
    {"preempted", "PREEMPTED", "those after a preemption (+)", bin_preempted, UNIT_COUNT, 8},
    {"bar", "", "", bin_bar, UNIT_TEXT, BAR_CELLS, .flags = WORDS},
};

static void describe_lock(struct buffer *text, const struct tally *row)
{
    const struct slice *wait = row->longest;
    if (row->parent) {
        thread_describe(text, "", row->trace, wait->thread);
        if (wait->other)
            thread_describe(text, ", released by ", row->trace, wait->other);
        slice_describe_stack(text, row->trace, wait);
        return;
    }
    buffer_add_text(text, slice_name(row->trace, wait, NULL));
    lock_describe(text, wait);
    if (lock_is_futex(wait->detail))
        thread_describe(text, " of ", row->trace,
                        trace_index_thread(row->trace, wait->thread)->leader);
}

static const char *state_of_step(const struct tally *step)
{
    return !step->count ? NULL : step->longest ? slice_kind_name(step->longest) : "unknown";
}

static const struct slice *blocked_of(const struct tally *step)
{
    return step->longest && step->longest->kind == SLICE_BLOCKED ? step->longest : NULL;
}

static const char *call_of_step(const struct tally *step)
{
    const struct slice *call =
        blocked_of(step) ? trace_index_call_of(step->trace, step->longest) : NULL;
    return call ? trace_index_label(step->trace, call->label) : NULL;
}

static const char *label_of_step(const struct tally *step, enum slice_kind kind)
{
    return step->longest && step->longest->kind == kind
               ? trace_index_label(step->trace, step->longest->label)
               : NULL;
}

static void describe_step(struct buffer *text, const struct tally *step)
{
    buffer_add_text(text, !step->count && step->parent ? "waits for " : "");
    if (!step->count || !step->parent)
        thread_describe(text, "", step->trace, step->thread);
    buffer_add_text(text, step->count && !step->parent ? " " : "");
    buffer_add_text(text, state_of_step(step) ?: "");
    if (call_of_step(step))
        buffer_printf(text, " in %s", call_of_step(step));
    if (label_of_step(step, SLICE_DISK))
        buffer_printf(text, " %s on %s", slice_name(step->trace, step->longest, NULL),
                      label_of_step(step, SLICE_DISK));
    if (blocked_of(step) && step->longest->is_woken) {
        buffer_add_text(text, ", ");
        waker_describe(text, step->trace, step->longest);
    }
}

static bool is_interval(const struct tally *row)
{
    return row->longest->detail != SIGNPOST_POINT;
}

static bool is_kernels(const struct tally *row)
{
    return !lock_is_futex(row->longest->detail);
}

#define ROW_TYPE struct tally
GETTER(get_count, value_unsigned(row->count))
GETTER(get_total, value_unsigned(row->total_ns))
GETTER(get_max, length_of(row->longest))
GETTER(get_failures, value_unsigned(row->failures))
GETTER(get_amount, value_unsigned(row->amount))
GETTER(get_label, value_text(trace_index_label(row->trace, row->longest->label)))
GETTER(get_kind, value_text(slice_name(row->trace, row->longest, NULL)))
GETTER(get_start, value_integer(row->longest->start_ns))
GETTER(get_cpu, slice_cpu_value(row->longest))
GETTER(get_tid, thread_id_value(row->trace, row->longest->thread))
GETTER(get_name, thread_name_value(row->trace, row->longest->thread))
GETTER(get_cut, value_flag(row->longest->lacks_start || row->longest->lacks_end))
GETTER(get_preempted, value_flag(row->longest->detail == RELEASE_PREEMPTION))
GETTER(get_pid, thread_pid_value(row->trace, row->longest->thread))
GETTER(get_length, slice_length_value(row->longest))
GETTER(get_event, value_text(slice_kind_name(row->longest)))
TEXT_GETTER(get_cause, slice_describe(text, row->trace, row->longest))
TEXT_GETTER(get_details, slice_describe(text, row->trace, row->longest),
            slice_describe_stack(text, row->trace, row->longest))
GETTER(own_tid, thread_id_value(row->trace, row->thread))
GETTER(own_name, thread_name_value(row->trace, row->thread))
GETTER(competitor_name, row->thread ? own_name(row) : value_text("idle"))
TEXT_GETTER(competitor_text, thread_describe(text, "", row->trace, row->thread))
GETTER(read_time, value_if(row->longest->detail == FAULT_PAGE_IN, get_total(row)))
GETTER(irq_kind, value_text(row->longest->detail ? "softirq" : "irq"))
GETTER(lock_address, value_if(!is_kernels(row), value_unsigned(row->longest->value)))
GETTER(lock_number, value_if(is_kernels(row), value_unsigned(row->longest->value)))
GETTER(lock_pid, value_if(!is_kernels(row), get_pid(row)))
TEXT_GETTER(lock_text, describe_lock(text, row))
GETTER(is_plain_futex, value_integer(row->longest->detail == LOCK_FUTEX))
GETTER(other_tid, thread_id_value(row->trace, row->longest->other))
GETTER(other_name, thread_name_value(row->trace, row->longest->other))
GETTER(get_code, value_unsigned(row->longest->value))
GETTER(code_name, value_text(trace_index_code_name(row->trace, row->longest->value)))
GETTER(signpost_kind, value_text(is_interval(row) ? "interval" : "point"))
GETTER(interval_total, value_if(is_interval(row), get_total(row)))
GETTER(interval_max, value_if(is_interval(row), get_max(row)))
GETTER(interval_mean, is_interval(row) && row->count > row->failures
                          ? value_unsigned(row->amount / (row->count - row->failures))
                          : value_absent())
GETTER(step_percent, value_if(row->whole_ns, value_real(100 * (double)row->total_ns /
                                                        (double)(row->whole_ns ?: 1))))
GETTER(step_count, value_if(row->count, get_count(row)))
GETTER(step_state, value_text(state_of_step(row)))
GETTER(step_call, value_text(call_of_step(row)))
GETTER(step_device, value_text(label_of_step(row, SLICE_DISK)))
GETTER(step_interrupt, value_text(label_of_step(row, SLICE_BLOCKED)))
GETTER(step_waker, blocked_of(row) ? other_name(row) : value_absent())
TEXT_GETTER(step_text, describe_step(text, row))

/* clang-format off */
#define COUNT(title, help) {"count", title, help, get_count, UNIT_COUNT, 8}
#define TOTAL(help) {"total_ns", "TOTAL", help, get_total, UNIT_DURATION, 7}
#define LONGEST {"max_ns", "LONGEST", "the longest; Enter goes there", get_max, UNIT_DURATION, 7}
#define ONLY_JSON(key, getter, unit) {key, "", "", getter, unit, .flags = COLUMN_OPTIONAL}

static const struct column delay_columns[] = {
    {"latency_ns", "WAITED", "for a CPU", get_total, UNIT_DURATION, 7},
    {"start_ns", "FROM", "seconds since the trace began", get_start, UNIT_SECONDS, 9},
    {"cpu", "CPU", "the one that it got", get_cpu, UNIT_ID, 3, 2},
    {"tid", "TID", "the thread", get_tid, UNIT_ID, 7},
    {"name", "NAME", "its last name", get_name, UNIT_TEXT, 15},
    {"instead", "RAN INSTEAD", "what had that CPU meanwhile", competitor_text, UNIT_TEXT, 24, .flags = COLUMN_DISPLAY | COLUMN_UNSORTED},
    {"cause", "AFTER", "how it became runnable", get_cause, UNIT_TEXT, 24, 1, WORDS},
    ONLY_JSON("preempted", get_preempted, UNIT_TEXT),
    ONLY_JSON("instead_tid", own_tid, UNIT_ID),
    ONLY_JSON("instead_name", competitor_name, UNIT_TEXT),
    ONLY_JSON("cut", get_cut, UNIT_TEXT),
};

static const struct column call_columns[] = {
    {"call", "CALL", "the system call", get_label, UNIT_TEXT, 22},
    COUNT("COUNT", "how many there were"),
    {"errors", "ERRORS", "how many failed", get_failures, UNIT_COUNT, 7},
    TOTAL("time in them"),
    {"blocked_ns", "BLOCKED", "the part of that spent blocked", get_amount, UNIT_DURATION, 7},
    LONGEST,
};

static const struct column fault_columns[] = {
    {"kind", "KIND", "zero-fill, page-cache, copy-on-write, page-in or other", get_kind, UNIT_TEXT, 13},
    COUNT("COUNT", "how many there were"),
    {"total_ns", "READING", "the time that page-ins took", read_time, UNIT_DURATION, 7},
    {"region", "REGION", "the file, or the kind of memory", get_label, UNIT_TEXT, 30, .flags = COLUMN_STRETCH | COLUMN_CUT_START},
};

static const struct column interrupt_columns[] = {
    {"interrupt", "INTERRUPT", "the handler or the softirq", get_label, UNIT_TEXT, 24},
    {"kind", "KIND", "irq or softirq", irq_kind, UNIT_TEXT, 7},
    COUNT("COUNT", "how many there were"),
    TOTAL("their time, without others that interrupted them"),
    LONGEST,
};

static const struct column disk_columns[] = {
    {"device", "DEVICE", "the disk", get_label, UNIT_TEXT, 14},
    {"kind", "KIND", "read, write, flush or other", get_kind, UNIT_TEXT, 5},
    COUNT("COUNT", "requests"),
    {"errors", "ERRORS", "how many failed", get_failures, UNIT_COUNT, 6},
    {"bytes", "BYTES", "their size", get_amount, UNIT_BYTES, 6},
    TOTAL("from queueing to completion; requests may overlap"),
    LONGEST,
};

static const struct column lock_columns[] = {
    ONLY_JSON("kind", get_kind, UNIT_TEXT),
    ONLY_JSON("pid", lock_pid, UNIT_ID),
    ONLY_JSON("address", lock_address, UNIT_ADDRESS),
    ONLY_JSON("number", lock_number, UNIT_ID),
    TOTAL("time waited for it"),
    COUNT("WAITS", "how often it was waited for"),
    LONGEST,
    {"lock", "LOCK AND WAITERS", "each lock; under it who waited, and who released it", lock_text, UNIT_TEXT, 40, .flags = WORDS | COLUMN_TREE},
};

static const struct column waiter_columns[] = {
    ONLY_JSON("tid", get_tid, UNIT_ID),
    ONLY_JSON("name", get_name, UNIT_TEXT),
    ONLY_JSON("releaser_tid", other_tid, UNIT_ID),
    ONLY_JSON("releaser_name", other_name, UNIT_TEXT),
    TOTAL(""), COUNT("", ""), LONGEST,
};

static const struct column signpost_columns[] = {
    {"code", "CODE", "the program's number for it", get_code, UNIT_ID, 6},
    {"name", "NAME", "from --names", code_name, UNIT_TEXT, 18, .flags = COLUMN_STRETCH},
    {"kind", "KIND", "point or interval", signpost_kind, UNIT_TEXT, 8},
    COUNT("COUNT", "how many there were"),
    {"cut", "CUT", "intervals of which only one end was seen", get_failures, UNIT_COUNT, 4},
    {"total_ns", "TOTAL", "time in them", interval_total, UNIT_DURATION, 7},
    {"mean_ns", "MEAN", "of those that are whole", interval_mean, UNIT_DURATION, 7},
    {"max_ns", "LONGEST", "the longest; Enter goes there", interval_max, UNIT_DURATION, 7},
};

static const struct column step_columns[] = {
    {"percent", "SHARE%", "of the interval", step_percent, UNIT_PERCENT, 6},
    TOTAL("its time on the path"),
    {"count", "TIMES", "in how many pieces; Enter goes to the longest", step_count, UNIT_COUNT, 7, 1},
    {"step", "WHAT IT WAITED FOR", "a thread, and what that did", step_text, UNIT_TEXT, 40, .flags = WORDS | COLUMN_TREE},
    ONLY_JSON("tid", own_tid, UNIT_ID),
    ONLY_JSON("name", own_name, UNIT_TEXT),
    ONLY_JSON("state", step_state, UNIT_TEXT),
    ONLY_JSON("call", step_call, UNIT_TEXT),
    ONLY_JSON("device", step_device, UNIT_TEXT),
    ONLY_JSON("waker_name", step_waker, UNIT_TEXT),
    ONLY_JSON("waker_interrupt", step_interrupt, UNIT_TEXT),
};

static const struct column slice_columns[] = {
    {"start_ns", "TIME", "seconds since the trace began", get_start, UNIT_SECONDS, 9},
    {"cpu", "CPU", "where it began; for a runnable thread, the one it got", get_cpu, UNIT_ID, 3, 3},
    {"pid", "PID", "", get_pid, UNIT_ID, .flags = COLUMN_OPTIONAL},
    {"tid", "TID", "the thread", get_tid, UNIT_ID, 7, 2},
    {"name", "NAME", "its last name", get_name, UNIT_TEXT, 10, 1, COLUMN_ROOMY},
    {"event", "EVENT", "a state that begins, or what else happens", get_event, UNIT_TEXT, 9},
    {"elapsed_ns", "LENGTH", "how long it lasts", get_length, UNIT_DURATION, 6},
    {"details", "DETAILS", "what is known of it", get_details, UNIT_TEXT, 28, .flags = WORDS},
};

const struct section sections[SECTIONS] = {
    [SECTION_THREADS] = {"threads", "Threads", SCHEMA(thread_columns)},
    [SECTION_HISTOGRAM] = {"histogram", "Scheduling latency", SCHEMA(bin_columns)},
    [SECTION_DELAYS] = {"worst", "The longest waits for a CPU", SCHEMA(delay_columns), "latency_ns", .tallies = TALLY_DELAYS},
    [SECTION_CALLS] = {"calls", "System calls", SCHEMA(call_columns), "total_ns", TOPIC_CALLS, .tallies = TALLY_CALLS},
    [SECTION_FAULTS] = {"faults", "Page faults", SCHEMA(fault_columns), "count", TOPIC_FAULTS, .tallies = TALLY_FAULTS},
    [SECTION_INTERRUPTS] = {"interrupts", "Interrupts", SCHEMA(interrupt_columns), "total_ns", TOPIC_INTERRUPTS, .tallies = TALLY_INTERRUPTS},
    [SECTION_DISKS] = {"disks", "Disk requests", SCHEMA(disk_columns), "total_ns", TOPIC_DISK, .tallies = TALLY_DISKS},
    [SECTION_LOCKS] = {"locks", "Locks", SCHEMA(lock_columns), "total_ns", TOPIC_CALLS | TOPIC_KERNEL_LOCKS, .tallies = TALLY_LOCKS},
    [SECTION_SIGNPOSTS] = {"signposts", "Signposts", SCHEMA(signpost_columns), "total_ns", TOPIC_SIGNPOSTS, .tallies = TALLY_SIGNPOSTS},
    [SECTION_STEPS] = {"steps", "Critical path", SCHEMA(step_columns), "total_ns"},
    [SECTION_CHAIN] = {"chain", "Who waited for whom", SCHEMA(step_columns), "total_ns"},
};
/* clang-format on */

const struct schema waiter_schema = SCHEMA(waiter_columns);
const struct schema slice_schema = SCHEMA(slice_columns);

bool section_is_known(enum section_id id, const struct trace_index *trace)
{
    return !sections[id].topic || sections[id].topic & trace->topics;
}

static void fill_bins(struct table *table, const struct delay_bin *bins)
{
    size_t first = 0, end = DELAY_BINS;
    while (end && !bins[end - 1].longest)
        end--;
    while (first < end && !bins[first].longest)
        first++;
    for (; first < end; first++)
        table_add(table, &bins[first], first, 0);
}

static void fill_tallies(struct table *table, const tally_list *tallies, enum section_id id)
{
    enum { OPEN_PARTS = 20 };
    for (uint32_t i = 0; i < tallies->count; i++) {
        const struct tally *tally = &tallies->items[i];
        table_add_child(table, tally->parent ? tally->parent - 1 : NO_PARENT, tally,
                        hash_mix(id, i),
                        tally->total_ns < tally->whole_ns / OPEN_PARTS ? ROW_FOLDED : 0);
    }
}

/* Idle threads wait on plain futexes, and would hide the locks. */
void section_fill(enum section_id id, const struct summary *summary,
                  const struct critical_path *path, struct table *table, struct sort_key *order)
{
    static const struct column busy = {"busy", "RUNNING", "", get_busy, UNIT_DURATION};
    static const struct column plain = {"plain", "TOTAL", "", is_plain_futex, UNIT_ID};
    const struct section *section = &sections[id];
    order[0] = order[1] = (struct sort_key){0};
    if (id == SECTION_THREADS || id == SECTION_LOCKS)
        *order++ = sort_key_natural(id == SECTION_LOCKS ? &plain : &busy);
    if (section->order)
        *order = sort_key_natural(schema_column(&section->schema, section->order));
    if (id == SECTION_THREADS) {
        vec_each (thread, &summary->threads)
            table_add(table, thread, thread->thread, 0);
    } else if (id == SECTION_HISTOGRAM) {
        fill_bins(table, summary->bins);
    } else {
        fill_tallies(table,
                     id == SECTION_STEPS   ? &path->steps
                     : id == SECTION_CHAIN ? &path->chain
                                           : &summary->tallies[section->tallies],
                     id);
    }
}
