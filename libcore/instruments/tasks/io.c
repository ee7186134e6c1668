/*
 * What a process has read and written itself. Its io file adds up its live threads, those that have
 * exited, and the children that it has reaped. The threads' own files have only the first. So the
 * process's file counts for an interval in which it has reaped no child, and theirs for one in
 * which no thread has exited. If both have happened, what the children were last seen to have is
 * taken off, and the rest is counted and marked as uncertain.
 */

#include <errno.h>
#include <unistd.h>

#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/instruments/tasks/scanner_state.h"
#include "libcore/linux/proc/procfs.h"

struct io_bytes {
    uint64_t read, written;
};

/* Zero is the state at the process's birth. */
struct own_io {
    struct io_bytes own, uncertain, whole;
    struct io_bytes by_threads; /* all that has been seen in the threads' files */
    int64_t read_uncertain_ns, written_uncertain_ns; /* when `uncertain` last grew */
    bool was_updated, had_threads;
    uint64_t child_faults; /* from before `whole` was read */
    int64_t exited_cpu_ns; /* the least that its exited threads had used by then */
    size_t live_children;  /* by then; with SIGCHLD ignored, only their number tells that some go */
    struct map threads, children; /* by id: a struct io_bytes */
};

struct thread_pass {
    const struct map *before;
    struct map now;
    struct io_bytes increase;
    int64_t cpu_ns; /* of the live threads */
    size_t timed;   /* how many of them that has */
};

static struct own_io *io_of(struct scanned *process)
{
    return process->io ?: (process->io = alloc_zeroed(1, sizeof *process->io));
}

void io_forget(struct scanned *process)
{
    if (process->io) {
        map_free_with(&process->io->threads, free);
        map_free_with(&process->io->children, free);
    }
    free(process->io);
    process->io = NULL;
}

static bool parse_bytes(const char *text, struct io_bytes *bytes)
{
    return proc_field(text, "read_bytes:", &bytes->read) &&
           proc_field(text, "write_bytes:", &bytes->written);
}

static void add_increase(struct io_bytes *sum, struct io_bytes before, struct io_bytes now)
{
    sum->read += now.read - MIN(before.read, now.read);
    sum->written += now.written - MIN(before.written, now.written);
}

static void take_thread(void *context, const struct task_ref *task, struct buffer *text,
                        UNUSED const struct read_result *result)
{
    struct thread_pass *pass = context;
    struct io_bytes bytes;
    if (!text || !parse_bytes(text->data, &bytes) || map_find(&pass->now, (uint64_t)task->tid))
        return;
    const struct io_bytes *before = map_get(pass->before, (uint64_t)task->tid);
    add_increase(&pass->increase, before ? *before : (struct io_bytes){0}, bytes);
    map_put(&pass->now, (uint64_t)task->tid)->pointer = alloc_copy(&bytes, sizeof bytes);
}

static void take_thread_time(void *context, UNUSED const struct task_ref *task, struct buffer *text,
                             UNUSED const struct read_result *result)
{
    struct thread_pass *pass = context;
    struct task_schedule schedule;
    if (!text || !proc_parse_schedule(text->data, &schedule))
        return;
    pass->cpu_ns += (int64_t)schedule.cpu_ns;
    pass->timed++;
}

static void take_child(UNUSED void *context, const struct task_ref *task, struct buffer *text,
                       UNUSED const struct read_result *result)
{
    struct io_bytes bytes;
    if (!text || !parse_bytes(text->data, &bytes) || !(bytes.read || bytes.written))
        return;
    union map_value *slot = map_put(&io_of(task->item)->children, (uint64_t)task->pid);
    free(slot->pointer);
    slot->pointer = alloc_copy(&bytes, sizeof bytes);
}

void io_note_children(struct scanner *scanner)
{
    static const struct task_file file = {.name = "io", .take = take_child};
    if (!(scanner->needs & NEED_IO))
        return;
    AUTO_VEC task_refs refs = {0};
    vec_each (item, &scanner->due_processes) {
        struct scanned *parent =
            fields_are_due(*item, FIELDS_IO) ? pid_scan_find(scanner, (*item)->ppid) : NULL;
        if (parent && parent->announced && !parent->is_kernel &&
            scanner_needs(scanner, parent) & NEED_IO)
            vec_push(&refs, (struct task_ref){.pid = (*item)->id.pid, .item = parent});
    }
    task_files_read(&scanner->files, &file, &refs, NULL);
}

/* Forgets the children that have gone, and returns what they were last seen to have. */
static struct io_bytes take_reaped(struct own_io *io)
{
    struct io_bytes sum = {0};
    AUTO_VEC pid_list gone = {0};
    map_each (slot, &io->children)
        if (access(proc_path((pid_t)slot->key, 0, "").text, F_OK) < 0 && errno == ENOENT)
            vec_push(&gone, (pid_t)slot->key);
    vec_each (pid, &gone) {
        AUTO_FREE struct io_bytes *bytes = map_get(&io->children, (uint64_t)*pid);
        add_increase(&sum, (struct io_bytes){0}, *bytes);
        map_remove(&io->children, (uint64_t)*pid);
    }
    return sum;
}

static void take_copy(void *copy, UNUSED const struct task_ref *task, struct buffer *text,
                      UNUSED const struct read_result *result)
{
    text_copy(copy, READER_SMALL_FILE, text ? text->data : "");
}

/* `text` has READER_SMALL_FILE bytes, and is empty on failure. */
static const char *read_own_file(struct scanner *scanner, pid_t pid, const char *name, char *text)
{
    task_files_read(&scanner->files, &(struct task_file){.name = name, .take = take_copy},
                    &(task_refs){.items = &(struct task_ref){.pid = pid}, .count = 1}, text);
    return text;
}

static struct thread_pass read_threads(struct scanner *scanner, const struct scanned *process)
{
    static const struct task_file file = {.name = "io", .take = take_thread};
    static const struct task_file times = {.name = "schedstat", .take = take_thread_time};
    struct thread_pass pass = {.before = &process->io->threads};
    AUTO_VEC pid_list tids = {0};
    AUTO_VEC task_refs refs = {0};
    if (has_only_main_thread(process))
        vec_push(&tids, process->id.pid);
    else
        proc_list_threads(process->id.pid, &tids);
    vec_each (tid, &tids)
        vec_push(&refs, (struct task_ref){.pid = process->id.pid, .tid = *tid});
    task_files_read(&scanner->files, &file, &refs, &pass);
    task_files_read(&scanner->files, &times, &refs, &pass);
    return pass;
}

/* The kernel adds a child's page faults to its parent's at the same moment as its I/O. */
static uint64_t read_child_faults(struct scanner *scanner, pid_t pid)
{
    char text[READER_SMALL_FILE];
    struct task_stat stat;
    return proc_parse_stat(read_own_file(scanner, pid, "stat", text), &stat)
               ? stat.child_minor_faults
               : UINT64_MAX;
}

static bool read_whole(struct scanner *scanner, pid_t pid, struct io_bytes *whole)
{
    char text[READER_SMALL_FILE];
    return parse_bytes(read_own_file(scanner, pid, "io", text), whole);
}

/*
 * The process's clock has the time of its exited threads too, so those are what it has beyond the
 * live ones'. Read before them it gives a lower bound, and read after them an upper one.
 */
static bool may_have_lost_thread(const struct scanner *scanner, struct scanned *process,
                                 const struct thread_pass *threads)
{
    struct own_io *io = process->io;
    const int64_t now_ns = scanner->has_clocks ? proc_cpu_ns(process->id.pid) : -1;
    io->had_threads |= threads->now.count > 1;
    if (now_ns < 0 || process->cpu_ns < 0 || threads->timed != threads->now.count)
        return true;
    const bool has_grown = now_ns - threads->cpu_ns > io->exited_cpu_ns;
    io->exited_cpu_ns = MAX(io->exited_cpu_ns, process->cpu_ns - threads->cpu_ns);
    io->had_threads |= io->exited_cpu_ns > 0;
    return io->had_threads && has_grown;
}

/* `explained` is the process's count before, plus all that is known of its increase. */
static void add_uncertain(const struct scanner *scanner, struct own_io *io,
                          struct io_bytes explained, struct io_bytes whole)
{
    add_increase(&io->uncertain, explained, whole);
    if (whole.read > explained.read)
        io->read_uncertain_ns = scanner->now_ns;
    if (whole.written > explained.written)
        io->written_uncertain_ns = scanner->now_ns;
}

/*
 * A child may be reaped at any moment, so the faults are read both before and after the process's
 * file. The threads and the children that have gone come first, which makes both lower bounds.
 */
static bool update(struct scanner *scanner, struct scanned *process)
{
    const pid_t pid = process->id.pid;
    struct own_io *io = process->io;
    struct thread_pass threads = read_threads(scanner, process);
    struct io_bytes explained = take_reaped(io), whole;
    const uint64_t faults = read_child_faults(scanner, pid);
    if (!read_whole(scanner, pid, &whole) ||
        (shortage_noted() && threads.now.count < process->threads)) {
        map_free_with(&threads.now, free);
        return false;
    }
    const bool lost_thread = may_have_lost_thread(scanner, process, &threads);
    if (faults != UINT64_MAX && read_child_faults(scanner, pid) == io->child_faults) {
        add_increase(&io->own, io->whole, whole);
    } else {
        if (io->had_threads)
            add_increase(&io->own, (struct io_bytes){0}, threads.increase);
        add_increase(&explained, (struct io_bytes){0}, io->whole);
        add_increase(&explained, (struct io_bytes){0}, threads.increase);
        if (lost_thread)
            add_uncertain(scanner, io, explained, whole);
        /* One that has gone meanwhile may be in this count already. */
        take_reaped(io);
    }
    add_increase(&io->by_threads, (struct io_bytes){0}, threads.increase);
    add_increase(&io->own, io->own, io->by_threads);
    map_free_with(&io->threads, free);
    io->threads = threads.now;
    io->whole = whole;
    io->child_faults = faults;
    io->was_updated = true;
    io->live_children = io->children.count;
    return true;
}

static void add_mark(struct buffer *fields, enum task_field field, int64_t time_ns)
{
    if (time_ns)
        snapshot_number(fields, field, (uint64_t)time_ns);
}

void io_add_own(struct scanner *scanner, struct scanned *process)
{
    const uint64_t faults = read_child_faults(scanner, process->id.pid);
    struct io_bytes whole;
    if (!read_whole(scanner, process->id.pid, &whole))
        return;
    struct own_io *io = io_of(process);
    /* While the count stands still, any child that it has reaped had nothing to add. */
    if (io->was_updated && whole.read == io->whole.read && whole.written == io->whole.written &&
        io->children.count <= 2 * io->live_children)
        io->child_faults = faults;
    else if (!update(scanner, process))
        return;
    snapshot_number(&scanner->fields, TASK_READ_BYTES,
                    MIN(io->own.read + io->uncertain.read, io->whole.read));
    snapshot_number(&scanner->fields, TASK_WRITTEN_BYTES,
                    MIN(io->own.written + io->uncertain.written, io->whole.written));
    add_mark(&scanner->fields, TASK_READ_UNCERTAIN_NS, io->read_uncertain_ns);
    add_mark(&scanner->fields, TASK_WRITTEN_UNCERTAIN_NS, io->written_uncertain_ns);
}
