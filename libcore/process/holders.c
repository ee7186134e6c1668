#include "libcore/process/holders.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"

static void free_children(void *children)
{
    vec_free((child_list *)children);
    free(children);
}

void holder_index_free(struct holder_index *index)
{
    vec_free(&index->files);
    map_free(&index->last_file);
    map_free_with(&index->children, free_children);
}

void holders_read(struct holder_index *index)
{
    pid_list pids = {0}, fds = {0};
    char name[PATH_MAX];
    if (!index->among)
        proc_list("/proc", &pids);
    vec_each (pid, index->among ?: &pids) {
        if (!proc_list(proc_path(*pid, 0, "fd").text, &fds))
            index->was_denied |= errno == EACCES;
        vec_each (fd, &fds) {
            if (!proc_read_link(proc_fd_path(*pid, "fd", *fd).text, name, sizeof name))
                continue;
            union map_value *last = map_put(&index->last_file, hash_bytes(name, strlen(name)));
            vec_push(&index->files, (struct open_file){*pid, *fd, last->number});
            last->number = index->files.count;
        }
    }
    vec_free(&pids);
    vec_free(&fds);
    index->has_files = true;
}

static bool is_used_so(const struct open_file *file, enum file_use use, const char *note)
{
    char info[4096];
    struct stat link;
    /* The link's own permissions tell how the file was opened. */
    if ((use == USE_READ || use == USE_WRITE) &&
        (lstat(proc_fd_path(file->pid, "fd", file->fd).text, &link) < 0 ||
         !(link.st_mode & (use == USE_READ ? S_IRUSR : S_IWUSR))))
        return false;
    return !note ||
           (proc_read(proc_fd_path(file->pid, "fdinfo", file->fd).text, info, sizeof info) &&
            strstr(info, note));
}

void holders_of_file(struct holder_index *index, const char *name, enum file_use use,
                     const char *note, pid_list *pids)
{
    if (!index->has_files)
        holders_read(index);
    pids->count = 0;
    const union map_value *last = map_find(&index->last_file, hash_bytes(name, strlen(name)));
    for (size_t next = last ? last->number : 0; next;
         next = index->files.items[next - 1].previous) {
        const struct open_file *file = &index->files.items[next - 1];
        if (!(pids->count && pids->items[pids->count - 1] == file->pid) &&
            is_used_so(file, use, note))
            vec_push(pids, file->pid);
    }
    vec_sort(pids, proc_compare_pids);
}

void holders_note_child(struct holder_index *index, pid_t parent, struct process_id child)
{
    union map_value *slot = map_put(&index->children, (uint64_t)parent);
    child_list *children = slot->pointer ?: (slot->pointer = alloc_zeroed(1, sizeof(child_list)));
    vec_push(children, child);
}

const child_list *holders_children(const struct holder_index *index, pid_t parent)
{
    static const child_list none;
    return map_get(&index->children, (uint64_t)parent) ?: &none;
}

/* One line of /proc/locks: "7: [->] KIND ADVISORY WRITE PID DEVICE:INODE START END". */
static bool parse_lock(const char *line, bool *is_waiting, uint64_t *inode, struct file_lock *lock)
{
    if (!scan_unsigned(&line, inode) || !scan_char(&line, ':'))
        return false;
    *is_waiting = scan_char(&line, '-') && scan_char(&line, '>');
    line += strspn(line, " ");
    *lock = (struct file_lock){.by_process = text_after(line, "POSIX")};
    for (int words = 0; words < 3; words++) {
        line += strcspn(line, " \n");
        line += strspn(line, " ");
    }
    int64_t pid;
    if (!scan_signed(&line, &pid))
        return false;
    lock->pid = (pid_t)CLAMP(pid, 0, INT32_MAX);
    text_copy(lock->extent, MIN(strcspn(line, "\n") + 2, sizeof lock->extent), line);
    return scan_hex(&line, inode) && scan_char(&line, ':') && scan_hex(&line, inode) &&
           scan_char(&line, ':') && scan_unsigned(&line, inode);
}

/* Those who wait for a lock are listed right after it; for an open file's lock, without a pid. */
bool locks_find_blocker(const char *locks, pid_t waiter, uint64_t inode, struct file_lock *lock)
{
    struct file_lock held = {0}, next;
    bool found = false, is_waiting;
    uint64_t next_inode;
    for (const char *line = locks; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        if (!parse_lock(line, &is_waiting, &next_inode, &next))
            continue;
        if (!is_waiting) {
            held = next;
        } else if ((inode ? next_inode == inode : next.pid != 0) &&
                   (!next.pid || next.pid == waiter)) {
            if (!found)
                *lock = held;
            lock->guess |= lock->pid != held.pid || strcmp(lock->extent, held.extent) != 0;
            found = true;
        }
    }
    return found;
}
