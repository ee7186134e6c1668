/* What has to be read thread by thread: the threads' own rows, and a process's scheduling sums. */

#include "libcore/instruments/tasks/scanner_state.h"
#include "libcore/linux/proc/procfs.h"

enum { THREADS_AT_A_TIME = 512 };

struct thread {
    struct scanned *process;
    pid_t tid;
    bool has_stat, has_schedule;
    struct task_stat stat;
    struct task_schedule schedule;
    char channel[WAIT_CHANNEL_SIZE];
};

typedef VEC(struct thread) thread_list;

static void take_stat(UNUSED void *context, const struct task_ref *task, struct buffer *text,
                      UNUSED const struct read_result *result)
{
    struct thread *thread = task->item;
    thread->has_stat = text && proc_parse_stat(text->data, &thread->stat);
}

static void take_schedule(UNUSED void *context, const struct task_ref *task, struct buffer *text,
                          UNUSED const struct read_result *result)
{
    struct thread *thread = task->item;
    thread->has_schedule = text && proc_parse_schedule(text->data, &thread->schedule);
}

static void take_channel(UNUSED void *context, const struct task_ref *task, struct buffer *text,
                         UNUSED const struct read_result *result)
{
    struct thread *thread = task->item;
    proc_parse_channel(text ? text->data : "", thread->channel);
}

void threads_forget(struct scanner *scanner, struct scanned *process)
{
    map_each (slot, &process->thread_hashes)
        snapshot_add_entry(scanner->out, ENTRY_THREAD_GONE, slot->key, 0, NULL);
    map_free(&process->thread_hashes);
}

static void add_schedule(struct buffer *fields, const struct task_schedule *schedule)
{
    snapshot_number(fields, TASK_SWITCHES, schedule->turns);
    snapshot_number(fields, TASK_RUN_DELAY_NS, schedule->delay_ns);
}

/* Returns the hash of its fields. */
static uint64_t send_thread(struct scanner *scanner, const struct thread *thread)
{
    struct buffer *fields = &scanner->fields;
    const struct scanned *process = thread->process;
    fields_add_stat(fields, &thread->stat);
    snapshot_number(fields, TASK_PPID, (uint64_t)process->id.pid);
    snapshot_number(fields, TASK_CPU_NS,
                    thread->has_schedule ? thread->schedule.cpu_ns
                                         : thread->stat.cpu_ticks * (uint64_t)scanner->tick_ns);
    if (thread->has_schedule)
        add_schedule(fields, &thread->schedule);
    fields_add_channel(fields, thread->channel);
    stuck_add_thread(scanner, process, thread->tid);

    const uint64_t hash =
        hash_mix(hash_bytes(fields->data, fields->size), thread->stat.id.start_ticks);
    const union map_value *sent = map_find(&process->thread_hashes, (uint64_t)thread->tid);
    if (!sent || sent->number != hash)
        snapshot_add_entry(scanner->out, ENTRY_THREAD, (uint64_t)thread->tid,
                           thread->stat.id.start_ticks, fields);
    fields->size = 0;
    return hash;
}

static void send_threads(struct scanner *scanner, const struct thread *first,
                         const struct thread *end)
{
    struct scanned *process = first->process;
    struct map present = {0};
    for (const struct thread *thread = first; thread < end; thread++) {
        if (!thread->has_stat)
            continue;
        map_put(&present, (uint64_t)thread->tid)->number = send_thread(scanner, thread);
        map_remove(&process->thread_hashes, (uint64_t)thread->tid);
    }
    threads_forget(scanner, process);
    process->thread_hashes = present;
}

/* The kernel keeps no total, so that of the threads that have exited is missing. */
static void send_sums(struct scanner *scanner, struct scanned *process, const struct thread *first,
                      const struct thread *end)
{
    struct task_schedule sum = {0};
    bool known = false;
    for (const struct thread *thread = first; thread < end; thread++) {
        known |= thread->has_schedule;
        sum.turns += thread->schedule.turns;
        sum.delay_ns += thread->schedule.delay_ns;
    }
    if (known) {
        add_schedule(&scanner->fields, &sum);
    } else if (process->hashes[FIELDS_THREADS]) {
        snapshot_unknown(&scanner->fields, TASK_SWITCHES);
        snapshot_unknown(&scanner->fields, TASK_RUN_DELAY_NS);
    }
    scanner_send(scanner, process, FIELDS_THREADS);
}

static void read_batch(struct scanner *scanner, thread_list *threads)
{
    static const struct task_file files[] = {
        {.name = "schedstat", .take = take_schedule},
        {.name = "stat", .take = take_stat},
        {.name = "wchan", .take = take_channel},
    };
    const bool has_rows = scanner->needs & NEED_THREADS;
    AUTO_VEC task_refs refs = {0};
    vec_each (thread, threads)
        vec_push(&refs, (struct task_ref){
                            .pid = thread->process->id.pid, .tid = thread->tid, .item = thread});
    for (size_t i = 0; i < (has_rows ? COUNT_OF(files) : 1); i++)
        task_files_read(&scanner->files, &files[i], &refs, NULL);

    for (size_t first = 0, end = 0; first < threads->count; first = end) {
        struct scanned *process = threads->items[first].process;
        while (end < threads->count && threads->items[end].process == process)
            end++;
        if (has_rows)
            send_threads(scanner, &threads->items[first], &threads->items[end]);
        send_sums(scanner, process, &threads->items[first], &threads->items[end]);
    }
    threads->count = 0;
}

void threads_read(struct scanner *scanner)
{
    AUTO_VEC thread_list threads = {0};
    AUTO_VEC pid_list tids = {0};
    vec_each (item, &scanner->due_processes) {
        struct scanned *process = *item;
        if (!fields_are_due(process, FIELDS_THREADS) || !process->announced)
            continue;
        const unsigned needs = scanner_needs(scanner, process);
        if (!(needs & NEED_THREADS))
            threads_forget(scanner, process);
        tids.count = 0;
        if (!(needs & (NEED_THREADS | NEED_SCHEDULE)))
            send_sums(scanner, process, NULL, NULL);
        else if (has_only_main_thread(process))
            vec_push(&tids, process->id.pid);
        else
            proc_list_threads(process->id.pid, &tids);
        vec_each (tid, &tids)
            vec_push(&threads, (struct thread){.process = process, .tid = *tid});
        if (threads.count >= THREADS_AT_A_TIME)
            read_batch(scanner, &threads);
    }
    read_batch(scanner, &threads);
}

static void take_state(UNUSED void *context, const struct task_ref *task, struct buffer *text,
                       UNUSED const struct read_result *result)
{
    struct scanned *process = task->item;
    struct task_stat stat;
    process->running_threads += text && proc_parse_stat(text->data, &stat) && stat.state == 'R';
}

/* The threads of a process that has not run are as they were, or about to run. */
void threads_count_running(struct scanner *scanner)
{
    static const struct task_file file = {.name = "stat", .take = take_state};
    AUTO_VEC task_refs refs = {0};
    AUTO_VEC pid_list tids = {0};
    vec_each (item, &scanner->due_processes) {
        struct scanned *process = *item;
        if (!fields_are_due(process, FIELDS_RUNNING) || !process->announced)
            continue;
        if (!scanner->counts_running || has_only_main_thread(process)) {
            if (process->hashes[FIELDS_RUNNING])
                snapshot_unknown(&scanner->fields, TASK_RUNNING_THREADS);
            scanner_send(scanner, process, FIELDS_RUNNING);
            process->hashes[FIELDS_RUNNING] = 0;
            continue;
        }
        process->running_threads = 0;
        refs.count = 0;
        proc_list_threads(process->id.pid, &tids);
        vec_each (tid, &tids)
            vec_push(&refs,
                     (struct task_ref){.pid = process->id.pid, .tid = *tid, .item = process});
        task_files_read(&scanner->files, &file, &refs, NULL);
        snapshot_number(&scanner->fields, TASK_RUNNING_THREADS, process->running_threads);
        scanner_send(scanner, process, FIELDS_RUNNING);
    }
}
