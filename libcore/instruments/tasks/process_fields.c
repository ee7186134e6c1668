/* Turns the files of a process into its fields. */

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"
#include "libcore/base/shortage.h"
#include "libcore/instruments/tasks/scanner_state.h"
#include "libcore/linux/proc/cgroup.h"
#include "libcore/linux/proc/procfs.h"

enum { KIB = 1024, MAX_COMMAND = 4096 };
#define LOCKED_RETRY_NS (5 * SECOND_NS)
/* After a slow walk of its mappings, a process is left alone for so many times as long. */
enum { WALK_REST_FACTOR = 200 };
#define SLOW_WALK_NS MILLISECOND_NS

void fields_add_stat(struct buffer *fields, const struct task_stat *stat)
{
    snapshot_text(fields, TASK_NAME, stat->name);
    snapshot_number(fields, TASK_STATE, (uint8_t)stat->state);
    snapshot_number(fields, TASK_PRIORITY, (uint64_t)(int64_t)(stat->priority + PRIORITY_BIAS));
    snapshot_number(fields, TASK_NICE, (uint64_t)(int64_t)(stat->nice + PRIORITY_BIAS));
    snapshot_number(fields, TASK_LAST_CPU, (uint64_t)stat->last_cpu);
    snapshot_number(fields, TASK_MINOR_FAULTS, stat->minor_faults);
    snapshot_number(fields, TASK_MAJOR_FAULTS, stat->major_faults);
}

void fields_add_channel(struct buffer *fields, const char *channel)
{
    if (*channel)
        snapshot_text(fields, TASK_WAIT_CHANNEL, channel);
    else
        snapshot_unknown(fields, TASK_WAIT_CHANNEL);
}

static void take_identity(struct scanner *scanner, struct scanned *process, struct process_id id)
{
    if (process->announced && process_id_equal(process->id, id))
        return;
    scanner_forget(scanner, process);
    *process = (struct scanned){.id = id,
                                .cpu_ns = process->cpu_ns,
                                .refreshed_ns = process->refreshed_ns,
                                .due = ALL_FIELDS,
                                .announced = true,
                                .ran = true,
                                .visible = process->visible,
                                .listed = process->listed};
}

static void add_parent_and_threads(struct buffer *fields, const struct task_stat *stat)
{
    snapshot_number(fields, TASK_PPID, (uint64_t)stat->ppid);
    snapshot_number(fields, TASK_THREADS, stat->threads);
}

/* Some kernels make stat wait for an exec. status never waits, but it has no start time. */
static void take_status(struct scanner *scanner, struct scanned *process)
{
    struct task_stat stat;
    if (!proc_read_status(process->id.pid, 0, &stat)) {
        process->gone = !is_shortage(errno);
        return;
    }
    process->announced = true;
    process->state = stat.state;
    process->threads = stat.threads;
    snapshot_text(&scanner->fields, TASK_NAME, stat.name);
    snapshot_number(&scanner->fields, TASK_STATE, (uint8_t)stat.state);
    snapshot_number(&scanner->fields, TASK_CPU_NS, (uint64_t)MAX(process->cpu_ns, 0));
    add_parent_and_threads(&scanner->fields, &stat);
    scanner_send(scanner, process, FIELDS_STAT);
}

/* Recent kernels give the resident size in stat only roughly. That does for a first frame. */
static void add_rough_size(struct scanner *scanner, const struct scanned *process,
                           const struct task_stat *stat)
{
    if (scanner->request->kind != SCAN_FIRST_FRAME || process->live_tid)
        return;
    snapshot_number(&scanner->fields, TASK_VIRTUAL_BYTES, stat->virtual_bytes);
    snapshot_number(&scanner->fields, TASK_RESIDENT_BYTES,
                    stat->resident_pages * (uint64_t)getpagesize());
}

/* Its clock needs no file, so this interval's CPU time is not put into the next. */
static void take_unread(struct scanner *scanner, struct scanned *process)
{
    scanner->unread |= PARTIAL_UNREAD;
    if (!process->announced || process->cpu_ns < 0)
        return;
    snapshot_number(&scanner->fields, TASK_CPU_NS, (uint64_t)process->cpu_ns);
    scanner_send(scanner, process, FIELDS_STAT);
}

static void take_stat(void *context, const struct task_ref *task, struct buffer *text,
                      const struct read_result *result)
{
    struct scanner *scanner = context;
    struct scanned *process = task->item;
    struct task_stat stat, live;
    if (result->blocked) {
        take_status(scanner, process);
        return;
    }
    if (!text || !proc_parse_stat(text->data, &stat)) {
        const int error = result->error;
        process->gone = error == ENOENT || error == ESRCH || error == EPERM || error == EACCES;
        if (!process->gone && !text)
            take_unread(scanner, process);
        return;
    }
    take_identity(scanner, process, stat.id);
    /* The process lives on after its main thread, whose state and memory then say nothing. */
    process->live_tid = task_is_dead(&stat) && stat.threads > 1 ? proc_live_thread(task->pid) : 0;
    if (process->live_tid && proc_read_stat(task->pid, process->live_tid, &live)) {
        stat.state = live.state;
        stat.threads--;
    }
    if (stat.state != process->state) {
        process->due |= 1U << FIELDS_WAITS;
        /* Between running and sleeping is routine; anything else is looked into at once. */
        process->inspected_ns = strchr("RS", stat.state) ? process->inspected_ns : 0;
    }
    process->state = stat.state;
    process->threads = stat.threads;
    process->ppid = stat.ppid;
    process->is_kernel = stat.is_kernel_thread;

    add_rough_size(scanner, process, &stat);
    fields_add_stat(&scanner->fields, &stat);
    add_parent_and_threads(&scanner->fields, &stat);
    snapshot_number(&scanner->fields, TASK_IS_KERNEL, stat.is_kernel_thread);
    snapshot_number(&scanner->fields, TASK_CPU_NS,
                    process->cpu_ns >= 0 ? (uint64_t)process->cpu_ns
                                         : stat.cpu_ticks * (uint64_t)scanner->tick_ns);
    scanner_send(scanner, process, FIELDS_STAT);
}

void fields_read_stat(struct scanner *scanner)
{
    static const struct task_file file = {.name = "stat", .take = take_stat};
    AUTO_VEC task_refs refs = {0};
    vec_each (item, &scanner->due_processes) {
        struct scanned *process = *item;
        if (fields_are_due(process, FIELDS_STAT))
            vec_push(&refs, (struct task_ref){.pid = process->id.pid, .tid = 0, .item = process});
    }
    task_files_read(&scanner->files, &file, &refs, scanner);
}

/* Adds a set's fields to the scanner's; if none, they are unknown. `text` is NULL without a file.
 */
typedef void parser(struct scanner *scanner, struct scanned *process, struct buffer *text);

static void parse_memory(struct scanner *scanner, UNUSED struct scanned *process,
                         struct buffer *text)
{
    const char *cursor = text->data;
    uint64_t pages;
    static const enum task_field fields[] = {TASK_VIRTUAL_BYTES, TASK_RESIDENT_BYTES,
                                             TASK_SHARED_BYTES};
    for (size_t i = 0; i < COUNT_OF(fields) && scan_unsigned(&cursor, &pages); i++)
        snapshot_number(&scanner->fields, fields[i], pages * (uint64_t)getpagesize());
}

/*
 * Unlike the files in it, the directory belongs to the effective user even if it is not dumpable.
 */
static void parse_owner(struct scanner *scanner, struct scanned *process,
                        UNUSED struct buffer *text)
{
    struct stat status;
    if (stat(proc_path(process->id.pid, 0, "").text, &status) < 0)
        return;
    process->uid = status.st_uid;
    users_want(&scanner->users, status.st_uid);
    snapshot_number(&scanner->fields, TASK_UID, status.st_uid);
}

static void parse_descriptors(struct scanner *scanner, struct scanned *process,
                              UNUSED struct buffer *text)
{
    const struct proc_path path = proc_path(process->id.pid, process->live_tid, "fd");
    struct stat status;
    AUTO_VEC pid_list fds = {0};
    /* Since Linux 6.2 the directory's size is the count. */
    if (stat(path.text, &status) == 0 && status.st_size > 0)
        snapshot_number(&scanner->fields, TASK_DESCRIPTORS, (uint64_t)status.st_size);
    else if (proc_list(path.text, &fds))
        snapshot_number(&scanner->fields, TASK_DESCRIPTORS, fds.count);
}

static void add_kibibytes(struct scanner *scanner, const struct buffer *text, const char *label,
                          enum task_field field)
{
    uint64_t number;
    if (proc_field(text->data, label, &number))
        snapshot_number(&scanner->fields, field, number * KIB);
}

static void parse_swap(struct scanner *scanner, UNUSED struct scanned *process, struct buffer *text)
{
    add_kibibytes(scanner, text, "VmSwap:", TASK_SWAPPED_BYTES);
}

static void parse_io(struct scanner *scanner, struct scanned *process, UNUSED struct buffer *text)
{
    io_add_own(scanner, process);
}

static void parse_pss(struct scanner *scanner, UNUSED struct scanned *process, struct buffer *text)
{
    add_kibibytes(scanner, text, "Pss:", TASK_PSS_BYTES);
}

static void parse_regions(struct scanner *scanner, UNUSED struct scanned *process,
                          struct buffer *text)
{
    uint64_t lines = 0;
    for (const char *next = text->data; (next = strchr(next, '\n')); next++)
        lines++;
    snapshot_number(&scanner->fields, TASK_REGIONS, lines);
}

static void parse_cgroup(struct scanner *scanner, UNUSED struct scanned *process,
                         struct buffer *text)
{
    const char *path = cgroup_main_path(text->data);
    if (path)
        snapshot_text(&scanner->fields, TASK_CGROUP, path);
}

static void parse_command(struct scanner *scanner, struct scanned *process, struct buffer *text)
{
    /* If its user has changed since we looked, this must not be put down to the former one. */
    struct stat status;
    if (stat(proc_path(process->id.pid, 0, "").text, &status) == 0 && status.st_uid != process->uid)
        return;
    const bool is_cut = text->size == MAX_COMMAND && text->data[text->size - 1];
    proc_parse_command(text);
    buffer_add_text(text, is_cut ? "..." : "");
    snapshot_text(&scanner->fields, TASK_COMMAND, buffer_text(text));
}

static const struct field_set_kind {
    parser *parse;
    enum task_field first, last; /* the fields that it gives */
    const char *file;            /* in /proc/PID; NULL if the parser needs none */
    uint64_t limit;              /* as in struct task_file */
    unsigned need;               /* 0 if it is always read */
    bool of_memory;              /* it is 0 or empty for a process that has none */
    bool takes_mmap_lock;
} kinds[FIELD_SETS] = {
    [FIELDS_MEMORY] = {parse_memory, TASK_VIRTUAL_BYTES, TASK_SHARED_BYTES, .file = "statm",
                       .of_memory = true},
    [FIELDS_OWNER] = {parse_owner, TASK_UID, TASK_UID},
    [FIELDS_SWAP] = {parse_swap, TASK_SWAPPED_BYTES, TASK_SWAPPED_BYTES, .need = NEED_SWAP,
                     .file = "status", .of_memory = true},
    [FIELDS_DESCRIPTORS] = {parse_descriptors, TASK_DESCRIPTORS, TASK_DESCRIPTORS,
                            .need = NEED_DESCRIPTORS},
    [FIELDS_IO] = {parse_io, TASK_READ_BYTES, TASK_WRITTEN_BYTES, .need = NEED_IO},
    [FIELDS_CGROUP] = {parse_cgroup, TASK_CGROUP, TASK_CGROUP, .need = NEED_CGROUP,
                       .file = "cgroup"},
    /* Read even when it is not shown, since that is how a held mmap lock is found. */
    [FIELDS_COMMAND] = {parse_command, TASK_COMMAND, TASK_COMMAND, .file = "cmdline",
                        .limit = MAX_COMMAND, .of_memory = true, .takes_mmap_lock = true},
    [FIELDS_PSS] = {parse_pss, TASK_PSS_BYTES, TASK_PSS_BYTES, .need = NEED_PSS,
                    .file = "smaps_rollup", .of_memory = true, .takes_mmap_lock = true},
    [FIELDS_REGIONS] = {parse_regions, TASK_REGIONS, TASK_REGIONS, .need = NEED_REGIONS,
                        .file = "maps", .limit = UINT64_MAX, .of_memory = true,
                        .takes_mmap_lock = true},
};

struct pass {
    struct scanner *scanner;
    enum field_set set;
};

/* If nothing was added, the fields are sent as unknown, unless they never were known. */
static void conclude(const struct pass *pass, struct scanned *process)
{
    const struct field_set_kind *kind = &kinds[pass->set];
    struct scanner *scanner = pass->scanner;
    if (scanner->fields.size == 0 && process->hashes[pass->set])
        for (unsigned field = kind->first; field <= kind->last; field++)
            snapshot_unknown(&scanner->fields, field);
    scanner_send(scanner, process, pass->set);
}

static void take_file(void *context, const struct task_ref *task, struct buffer *text,
                      const struct read_result *result)
{
    const struct pass *pass = context;
    struct scanned *process = task->item;
    if (result->error == EAGAIN && !pass->scanner->files.lacks_helper)
        return;
    if (kinds[pass->set].takes_mmap_lock && !stuck_note_read(pass->scanner, process, result))
        return;
    if (text)
        kinds[pass->set].parse(pass->scanner, process, text);
    conclude(pass, process);
    process->due |= result->blocked || result->error == EAGAIN ? 1U << pass->set : 0;
}

/* Settles what can be without a file, and says whether one is still needed. */
static bool needs_file(const struct pass *pass, struct scanned *process)
{
    const struct field_set_kind *kind = &kinds[pass->set];
    struct scanner *scanner = pass->scanner;
    if (kind->need & scanner->needs & NEEDS_WALK && process->state != 'Z' &&
        scanner->now_ns < process->walk_due_ns[pass->set == FIELDS_REGIONS])
        return false;
    if (kind->need && !(scanner_needs(scanner, process) & kind->need)) {
        if (kind->need & NEEDS_WALK)
            process->walk_due_ns[pass->set == FIELDS_REGIONS] = 0;
        conclude(pass, process);
        return false;
    }
    if (kind->of_memory && (process->is_kernel || process->state == 'Z')) {
        stuck_note_read(scanner, process, &(struct read_result){0});
        for (unsigned field = kind->first; field <= kind->last && field < TASK_FIELDS; field++)
            snapshot_number(&scanner->fields, field, 0);
        if (kind->first == TASK_COMMAND)
            snapshot_text(&scanner->fields, TASK_COMMAND, "");
    } else if (kind->file) {
        return true;
    } else {
        kind->parse(scanner, process, NULL);
    }
    conclude(pass, process);
    return false;
}

/* Healthy processes come first, then those in trouble, and last those known to block. */
enum { HEALTHY, SUSPECT, LOCKED, RESTING, RANKS = RESTING };

static int rank_of(const struct pass *pass, const struct scanned *process)
{
    const struct stuck_state *stuck_state = process->stuck_state;
    if (!kinds[pass->set].takes_mmap_lock || !stuck_state)
        return HEALTHY;
    if (!stuck_state->locked_since_ns)
        return SUSPECT;
    const bool is_confirmed = stuck_state->tried_ns > stuck_state->locked_since_ns;
    const bool tried_lately = pass->scanner->now_ns - stuck_state->tried_ns < LOCKED_RETRY_NS;
    if (stuck_state->tried_ns == pass->scanner->now_ns ||
        (is_confirmed && tried_lately && !process->ran))
        return RESTING;
    return is_confirmed ? LOCKED : SUSPECT;
}

/* One at a time, so that the helper's CPU time tells how long each process's lock was held. */
static void walk_each(struct pass *pass, const struct task_file *file, const task_refs *tasks)
{
    struct scanner *scanner = pass->scanner;
    const struct reader *reader = &scanner->files.reader;
    vec_each (task, tasks) {
        struct scanned *process = task->item;
        const pid_t helper = reader->helper;
        const int64_t before_ns = helper ? proc_cpu_ns(helper) : 0;
        task_files_read(&scanner->files, file, &(task_refs){.items = task, .count = 1}, pass);
        const int64_t cost_ns = reader->helper ? proc_cpu_ns(reader->helper) - before_ns : 0;
        if (cost_ns >= SLOW_WALK_NS && !fields_are_due(process, pass->set))
            process->walk_due_ns[pass->set == FIELDS_REGIONS] =
                scanner->now_ns + cost_ns * WALK_REST_FACTOR;
    }
}

void field_set_read(struct scanner *scanner, enum field_set set)
{
    const struct field_set_kind *kind = &kinds[set];
    struct pass pass = {.scanner = scanner, .set = set};
    task_refs ranks[RANKS] = {0};
    vec_each (item, &scanner->due_processes) {
        struct scanned *process = *item;
        if (!fields_are_due(process, set) || !process->announced || !needs_file(&pass, process))
            continue;
        const int rank = rank_of(&pass, process);
        const pid_t tid = kind->of_memory ? process->live_tid : 0;
        if (rank != RESTING)
            vec_push(&ranks[rank],
                     (struct task_ref){.pid = process->id.pid, .tid = tid, .item = process});
    }
    const struct task_file file = {.name = kind->file,
                                   .limit = kind->limit,
                                   .takes_mmap_lock = kind->takes_mmap_lock,
                                   .take = take_file};
    for (size_t rank = 0; rank < RANKS; rank++) {
        if (kind->need & NEEDS_WALK)
            walk_each(&pass, &file, &ranks[rank]);
        else
            task_files_read(&scanner->files, &file, &ranks[rank], &pass);
        vec_free(&ranks[rank]);
    }
}
