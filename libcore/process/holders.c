#include "libcore/process/holders.h"

#include <errno.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"

void holder_index_free(struct holder_index *index)
{
    vec_free(&index->files);
    map_free(&index->last_file);
}

void holders_read(struct holder_index *index)
{
    AUTO_VEC pid_list pids = {0};
    if (!index->among)
        proc_list("/proc", &pids);
    vec_each (pid, index->among ?: &pids) {
        AUTO_DESCRIPTOR_LIST descriptor_list list = {0};
        if (!descriptor_list_read(&list, *pid, SIZE_MAX))
            index->was_denied |= errno == EACCES;
        vec_each (file, &list) {
            union map_value *last =
                map_put(&index->last_file, hash_bytes(file->name, strlen(file->name)));
            vec_push(&index->files,
                     (struct held_file){.pid = *pid, .fd = file->fd, .previous = last->number});
            last->number = index->files.count;
        }
    }
    index->has_files = true;
}

static bool matches(const struct held_file *file, enum file_use use, const char *line)
{
    struct fdinfo info;
    return descriptor_is_open_for(file->pid, file->fd, use) &&
           (!line || (fdinfo_read(&info, file->pid, file->fd) && strstr(info.text, line)));
}

void holders_of_file(struct holder_index *index, const char *name, enum file_use use,
                     const char *line, pid_list *pids)
{
    if (!index->has_files)
        holders_read(index);
    pids->count = 0;
    const union map_value *last = map_find(&index->last_file, hash_bytes(name, strlen(name)));
    for (size_t next = last ? last->number : 0; next;
         next = index->files.items[next - 1].previous) {
        const struct held_file *file = &index->files.items[next - 1];
        if (!(pids->count && pids->items[pids->count - 1] == file->pid) && matches(file, use, line))
            vec_push(pids, file->pid);
    }
    vec_sort(pids, proc_compare_pids);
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
