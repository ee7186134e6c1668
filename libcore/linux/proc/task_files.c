#include "libcore/linux/proc/task_files.h"

#include <assert.h>
#include <errno.h>

#include "libcore/linux/proc/procfs.h"

enum { SLICE = 512 };

struct pass {
    struct task_reader *reader;
    const struct task_file *file;
    void *context;
    const struct task_ref *next, *end;
    struct buffer text;
};

static void add_data(void *context, UNUSED size_t index, const char *bytes, size_t size)
{
    struct pass *pass = context;
    buffer_add(&pass->text, bytes, size);
}

static void deliver(struct pass *pass, const struct read_result *result)
{
    assert(pass->next < pass->end);
    buffer_text(&pass->text);
    pass->file->take(pass->context, pass->next++, result->error ? NULL : &pass->text, result);
    pass->text.size = 0;
}

static bool end_file(void *context, UNUSED size_t index, const struct read_result *result)
{
    struct pass *pass = context;
    pass->reader->lacks_helper = result->lacks_helper;
    if (result->lacks_helper)
        return false;
    const pid_t pid = pass->next->pid;
    deliver(pass, result);
    if (!result->blocked)
        return true;
    pass->reader->budget_ns -= pass->reader->reader.timeout_ns;
    while (pass->next < pass->end && pass->next->pid == pid)
        deliver(pass, result);
    return false;
}

static void read_slice(struct pass *pass)
{
    const size_t count = MIN((size_t)(pass->end - pass->next), SLICE);
    AUTO_FREE struct proc_path *paths = alloc_resize(NULL, count, sizeof *paths);
    const char *pointers[SLICE];
    for (size_t i = 0; i < count; i++) {
        paths[i] = proc_path(pass->next[i].pid, pass->next[i].tid, pass->file->name);
        pointers[i] = paths[i].text;
    }
    reader_read(&pass->reader->reader, pointers, count, 0, pass->file->limit ?: READER_SMALL_FILE,
                (struct read_sink){.data = add_data, .done = end_file, .context = pass});
}

static void read_without_helper(struct pass *pass)
{
    const struct proc_path path = proc_path(pass->next->pid, pass->next->tid, pass->file->name);
    struct read_result result = {.error = EAGAIN};
    if (!pass->file->takes_mmap_lock)
        result.error = proc_read_all(path.text, &pass->text) ? 0 : errno;
    deliver(pass, &result);
}

void task_files_read(struct task_reader *reader, const struct task_file *file,
                     const task_refs *tasks, void *context)
{
    if (tasks->count == 0)
        return;
    struct pass pass = {.reader = reader,
                        .file = file,
                        .context = context,
                        .next = tasks->items,
                        .end = tasks->items + tasks->count};
    do {
        if (file->takes_mmap_lock ? reader->budget_ns <= 0 : reader->is_direct)
            break;
        read_slice(&pass);
    } while (pass.next < pass.end && !reader->lacks_helper);
    while (pass.next < pass.end)
        read_without_helper(&pass);
    buffer_free(&pass.text);
}
