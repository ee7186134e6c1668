/*
 * What a process has read and written itself. Its io file adds up its live threads, those that have
 * exited, and the children that it has reaped. The threads' own files have only the first. So the
 * process's file counts for an interval in which it has reaped no child, and theirs for the others.
 */

#include "libcore/base/parse.h"
#include "libcore/collect/procfs.h"
#include "libcore/source/scan/watched.h"

enum { SMALL_FILE = 2048 };

struct io_bytes {
    uint64_t read, written;
};

/* Zero is the state at the process's birth. */
struct own_io {
    struct io_bytes own, whole;
    struct io_bytes by_threads; /* all that has been seen in the threads' files */
    bool had_threads;
    uint64_t child_faults; /* from before `whole` was read */
    struct map threads;    /* by tid: a struct io_bytes */
};

struct thread_pass {
    const struct map *before;
    struct map now;
    struct io_bytes increase;
};

void io_forget(struct watched *process)
{
    if (process->io)
        map_free_with(&process->io->threads, free);
    free(process->io);
    process->io = NULL;
}

/* The kernel adds a child's page faults to this field of stat at the same moment as its I/O. */
static uint64_t parse_child_faults(const char *stat)
{
    enum { PARENT_FIELD = 4, CHILD_FAULTS_FIELD = 11 };
    const char *cursor = strrchr(stat, ')');
    int64_t number = -1;
    if (!cursor || strlen(cursor) < strlen(") S"))
        return UINT64_MAX;
    cursor += strlen(") S");
    for (int field = PARENT_FIELD; field <= CHILD_FAULTS_FIELD; field++)
        if (!scan_signed(&cursor, &number))
            return UINT64_MAX;
    return (uint64_t)number;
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

static void take_child_faults(void *faults, UNUSED const struct task_ref *task, struct buffer *text,
                              UNUSED const struct read_result *result)
{
    *(uint64_t *)faults = parse_child_faults(text ? text->data : "");
}

static void take_whole(void *whole, UNUSED const struct task_ref *task, struct buffer *text,
                       UNUSED const struct read_result *result)
{
    if (text)
        parse_bytes(text->data, whole);
}

static void read_own_file(struct scanner *scanner, pid_t pid, struct task_file file, void *context)
{
    file.limit = SMALL_FILE;
    task_files_read(&scanner->files, &file,
                    &(task_refs){.items = &(struct task_ref){.pid = pid}, .count = 1}, context);
}

static struct thread_pass read_threads(struct scanner *scanner, const struct watched *process)
{
    static const struct task_file file = {"io", SMALL_FILE, .take = take_thread};
    struct thread_pass pass = {.before = &process->io->threads};
    pid_list tids = {0};
    task_refs refs = {0};
    if (process->threads == 1 && !process->live_tid)
        vec_push(&tids, process->id.pid);
    else
        proc_list_threads(process->id.pid, &tids);
    vec_each (tid, &tids)
        vec_push(&refs, (struct task_ref){.pid = process->id.pid, .tid = *tid});
    task_files_read(&scanner->files, &file, &refs, &pass);
    vec_free(&refs);
    vec_free(&tids);
    return pass;
}

static uint64_t read_child_faults(struct scanner *scanner, pid_t pid)
{
    uint64_t faults = UINT64_MAX;
    read_own_file(scanner, pid, (struct task_file){"stat", .take = take_child_faults}, &faults);
    return faults;
}

static bool read_whole(struct scanner *scanner, pid_t pid, struct io_bytes *whole)
{
    whole->read = UINT64_MAX;
    read_own_file(scanner, pid, (struct task_file){"io", .take = take_whole}, whole);
    return whole->read != UINT64_MAX;
}

/*
 * A child may be reaped at any moment, so the faults are read both before and after the process's
 * file. The threads are read first, which makes their sum a lower bound.
 */
static void update(struct scanner *scanner, struct watched *process)
{
    const pid_t pid = process->id.pid;
    struct own_io *io = process->io;
    const struct thread_pass threads = read_threads(scanner, process);
    const uint64_t faults = read_child_faults(scanner, pid);
    struct io_bytes whole;
    if (!read_whole(scanner, pid, &whole))
        whole = io->whole;
    io->had_threads |= threads.now.count > 1;
    if (faults != UINT64_MAX && read_child_faults(scanner, pid) == io->child_faults)
        add_increase(&io->own, io->whole, whole);
    else if (io->had_threads)
        add_increase(&io->own, (struct io_bytes){0}, threads.increase);
    add_increase(&io->by_threads, (struct io_bytes){0}, threads.increase);
    add_increase(&io->own, io->own, io->by_threads);
    map_free_with(&io->threads, free);
    io->threads = threads.now;
    io->whole = whole;
    io->child_faults = faults;
}

void io_add_own(struct scanner *scanner, struct watched *process)
{
    struct io_bytes whole;
    if (!read_whole(scanner, process->id.pid, &whole))
        return;
    const struct own_io *io = process->io ?: (process->io = alloc_zeroed(1, sizeof *io));
    if (whole.read != io->whole.read || whole.written != io->whole.written)
        update(scanner, process);
    snapshot_number(&scanner->fields, TASK_READ_BYTES, io->own.read);
    snapshot_number(&scanner->fields, TASK_WRITTEN_BYTES, io->own.written);
}
