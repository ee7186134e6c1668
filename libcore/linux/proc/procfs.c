#include "libcore/linux/proc/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/parse.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"

static char *add_number(char *out, pid_t number)
{
    char digits[sizeof "4294967295"];
    size_t count = 0;
    for (unsigned rest = (unsigned)number; count == 0 || rest; rest /= 10)
        digits[count++] = (char)('0' + rest % 10);
    while (count)
        *out++ = digits[--count];
    *out++ = '/';
    return out;
}

/* Without printf, which shows when ten thousand processes are scanned. */
struct proc_path proc_path(pid_t pid, pid_t tid, const char *file)
{
    struct proc_path path;
    char *end = add_number(stpcpy(path.text, "/proc/"), pid);
    if (tid)
        end = add_number(stpcpy(end, "task/"), tid);
    text_copy(end, sizeof path.text - (size_t)(end - path.text), file);
    return path;
}

struct proc_path proc_fd_path(pid_t pid, const char *directory, int fd)
{
    struct proc_path path = proc_path(pid, 0, directory);
    char *end = add_number(stpcpy(path.text + strlen(path.text), "/"), fd);
    end[-1] = '\0';
    return path;
}

int proc_compare_pids(const void *left, const void *right)
{
    return COMPARE(*(const pid_t *)left, *(const pid_t *)right);
}

static bool end_text(char *text, ssize_t length)
{
    text[MAX(length, 0)] = '\0';
    shortage_note(length < 0 ? errno : 0);
    return length >= 0;
}

bool proc_read(const char *path, char *text, size_t capacity)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return end_text(text, fd < 0 ? -1 : read(fd, text, capacity - 1));
}

bool proc_read_all(const char *path, struct buffer *text)
{
    return proc_read_all_at(AT_FDCWD, path, text);
}

bool proc_read_all_at(int directory, const char *path, struct buffer *text)
{
    enum { STEP = 4096 };
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = -1;
    text->size = 0;
    while (fd >= 0 && (length = read(fd, buffer_reserve(text, STEP), STEP)) > 0)
        text->size += (size_t)length;
    shortage_note(length < 0 ? errno : 0);
    return length == 0;
}

bool proc_read_link(const char *path, char *text, size_t capacity)
{
    return end_text(text, readlink(path, text, capacity - 1));
}

bool proc_field(const char *text, const char *label, uint64_t *number)
{
    for (const char *found = text; (found = strstr(found, label)); found++) {
        const char *value = found + strlen(label);
        if ((found == text || found[-1] == '\n') && scan_unsigned(&value, number))
            return true;
    }
    return false;
}

uint64_t proc_read_field(const char *path, const char *label)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t number = 0;
    if (proc_read_all(path, &text))
        proc_field(buffer_text(&text), label, &number);
    return number;
}

bool proc_list(const char *directory, pid_list *numbers)
{
    _Alignas(struct dirent64) char entries[32768];
    AUTO_CLOSE int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    ssize_t size = -1;
    numbers->count = 0;
    while (fd >= 0 && (size = getdents64(fd, entries, sizeof entries)) > 0) {
        for (const char *next = entries; next < entries + size;) {
            const struct dirent64 *entry = (const void *)next;
            int64_t number;
            if (parse_integer(entry->d_name, 0, INT32_MAX, &number))
                vec_push(numbers, (pid_t)number);
            next += entry->d_reclen;
        }
    }
    shortage_note(size < 0 ? errno : 0);
    return size == 0;
}

bool proc_list_threads(pid_t pid, pid_list *tids)
{
    return proc_list(proc_path(pid, 0, "task").text, tids);
}

void proc_add_pids(const char *text, pid_list *pids)
{
    for (uint64_t pid; text += strspn(text, "\n"), scan_unsigned(&text, &pid);)
        if (pid && pid <= INT32_MAX)
            vec_push(pids, (pid_t)pid);
}

bool proc_add_children(pid_t pid, pid_list *children)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_VEC pid_list tids = {0};
    proc_list_threads(pid, &tids);
    vec_each (tid, &tids)
        if (proc_read_all(proc_path(pid, *tid, "children").text, &text))
            proc_add_pids(buffer_text(&text), children);
    return children->count || access("/proc/thread-self/children", F_OK) == 0;
}

bool proc_read_name(pid_t pid, pid_t tid, char *name)
{
    const bool succeeded = proc_read(proc_path(pid, tid, "comm").text, name, TASK_NAME_SIZE);
    name[strlen(name) - (*name != '\0')] = '\0';
    return succeeded;
}

/* The fields of stat, numbered as in proc(5). */
enum {
    STAT_PPID = 4,
    STAT_FLAGS = 9,
    STAT_MINOR_FAULTS = 10,
    STAT_CHILD_MINOR_FAULTS = 11,
    STAT_MAJOR_FAULTS = 12,
    STAT_USER_TICKS = 14,
    STAT_SYSTEM_TICKS = 15,
    STAT_PRIORITY = 18,
    STAT_NICE = 19,
    STAT_THREADS = 20,
    STAT_START_TICKS = 22,
    STAT_VIRTUAL_BYTES = 23,
    STAT_RESIDENT_PAGES = 24,
    STAT_CODE_END = 27,
    STAT_STACK_START = 28,
    STAT_LAST_CPU = 39,
    KERNEL_THREAD_FLAG = 0x00200000,
};

static bool scan_stat_fields(const char *text, uint64_t *fields)
{
    for (size_t i = STAT_PPID; i <= STAT_LAST_CPU; i++) {
        const bool negative = scan_char(&text, '-');
        if (!scan_unsigned(&text, &fields[i]))
            return false;
        if (negative)
            fields[i] = -fields[i];
    }
    return true;
}

bool proc_parse_stat(const char *text, struct task_stat *stat)
{
    /* The name is not escaped, and may hold parentheses, blanks and newlines. */
    const char *name_end = strrchr(text, ')');
    uint64_t pid, fields[STAT_LAST_CPU + 1];
    if (!scan_unsigned(&text, &pid) || !scan_char(&text, '(') || !name_end || name_end[1] != ' ' ||
        !name_end[2] || !scan_stat_fields(name_end + 3, fields)) {
        errno = EBADMSG;
        return false;
    }
    *stat = (struct task_stat){
        .id = {(pid_t)pid, fields[STAT_START_TICKS]},
        .state = name_end[2],
        .is_kernel_thread = fields[STAT_FLAGS] & KERNEL_THREAD_FLAG,
        .ppid = (pid_t)fields[STAT_PPID],
        .priority = (int)fields[STAT_PRIORITY],
        .nice = (int)fields[STAT_NICE],
        .last_cpu = (int)fields[STAT_LAST_CPU],
        .threads = (uint32_t)fields[STAT_THREADS],
        .minor_faults = fields[STAT_MINOR_FAULTS],
        .child_minor_faults = fields[STAT_CHILD_MINOR_FAULTS],
        .major_faults = fields[STAT_MAJOR_FAULTS],
        .cpu_ticks = fields[STAT_USER_TICKS] + fields[STAT_SYSTEM_TICKS],
        .system_ticks = fields[STAT_SYSTEM_TICKS],
        .stack_start = fields[STAT_STACK_START],
        .code_end = fields[STAT_CODE_END],
        .virtual_bytes = fields[STAT_VIRTUAL_BYTES],
        .resident_pages = fields[STAT_RESIDENT_PAGES],
    };
    text_copy(stat->name, MIN(sizeof stat->name, (size_t)(name_end - text) + 1), text);
    return true;
}

bool proc_read_stat(pid_t pid, pid_t tid, struct task_stat *stat)
{
    char text[1536];
    return proc_read(proc_path(pid, tid, "stat").text, text, sizeof text) &&
           proc_parse_stat(text, stat);
}

static pid_t status_number(const char *text, const char *label)
{
    uint64_t number;
    return proc_field(text, label, &number) ? (pid_t)number : 0;
}

bool proc_read_status(pid_t pid, pid_t tid, struct task_stat *stat)
{
    char text[4096];
    *stat = (struct task_stat){0};
    const char *state = proc_read(proc_path(pid, tid, "status").text, text, sizeof text)
                            ? strstr(text, "\nState:\t")
                            : NULL;
    if (!state || !proc_read_name(pid, tid, stat->name))
        return false;
    stat->state = state[strlen("\nState:\t")];
    stat->id.pid = status_number(text, "Tgid:");
    stat->ppid = status_number(text, "PPid:");
    stat->tracer = status_number(text, "TracerPid:");
    stat->threads = (uint32_t)status_number(text, "Threads:");
    return true;
}

pid_t proc_innermost_id(pid_t pid, pid_t tid)
{
    char text[4096];
    const char *cursor = proc_read(proc_path(pid, tid, "status").text, text, sizeof text)
                             ? strstr(text, "\nNSpid:")
                             : NULL;
    uint64_t id = (uint64_t)tid;
    for (cursor = cursor ? cursor + strlen("\nNSpid:") : ""; scan_unsigned(&cursor, &id);)
        continue;
    return (pid_t)id;
}

bool proc_parse_schedule(const char *text, struct task_schedule *schedule)
{
    return scan_unsigned(&text, &schedule->cpu_ns) && scan_unsigned(&text, &schedule->delay_ns) &&
           scan_unsigned(&text, &schedule->turns) && schedule->turns;
}

struct task_schedule proc_read_schedule(pid_t pid, pid_t tid)
{
    char text[96];
    struct task_schedule schedule;
    return proc_read(proc_path(pid, tid, "schedstat").text, text, sizeof text) &&
                   proc_parse_schedule(text, &schedule)
               ? schedule
               : (struct task_schedule){0};
}

/* The compiler's copies of a function have suffixes like ".isra.0". */
void proc_parse_channel(const char *text, char *channel)
{
    const size_t length = strcmp(text, "0") == 0 ? 0 : strcspn(text, ".+\n");
    text_copy(channel, MIN(length + 1, WAIT_CHANNEL_SIZE), text);
}

const char *proc_parse_command(struct buffer *text)
{
    while (text->size && !text->data[text->size - 1])
        text->size--;
    for (size_t i = 0; i < text->size; i++)
        if (!text->data[i])
            text->data[i] = ' ';
    return buffer_text(text);
}

/* The clock that clock_getcpuclockid() gives, without its extra call to see that it is there. */
int64_t proc_cpu_ns(pid_t pid)
{
    enum { SCHEDULER_CLOCK = 2 };
    return clock_read_ns((clockid_t)(~(unsigned)pid << 3 | SCHEDULER_CLOCK));
}

bool proc_is_ours(void)
{
    char self[16];
    return proc_read_link("/proc/self", self, sizeof self) &&
           parse_integer(self, getpid(), getpid(), &(int64_t){0});
}

pid_t proc_live_thread(pid_t pid)
{
    struct task_stat stat;
    if (proc_read_stat(pid, pid, &stat) && !task_is_dead(&stat))
        return pid;

    AUTO_VEC pid_list tids = {0};
    proc_list_threads(pid, &tids);
    vec_each (tid, &tids)
        if (proc_read_stat(pid, *tid, &stat) && !task_is_dead(&stat))
            return *tid;
    return 0;
}

bool proc_parse_position(const char *text, struct task_position *position)
{
    *position = (struct task_position){.running = text_after(text, "running")};
    if (position->running)
        return true;

    int64_t number = -1;
    bool valid = scan_signed(&text, &number);
    position->in_call = number >= 0;
    position->number = (uint32_t)number;
    for (size_t i = 0; position->in_call && i < SYSCALL_ARGUMENTS; i++)
        valid = valid && scan_hex(&text, &position->arguments[i]);
    if (valid && scan_hex(&text, &position->sp) && scan_hex(&text, &position->pc))
        return true;
    errno = EBADMSG;
    return false;
}

bool proc_position_equal(const struct task_position *a, const struct task_position *b)
{
    return a->running == b->running && a->number == b->number && a->sp == b->sp && a->pc == b->pc &&
           memcmp(a->arguments, b->arguments, sizeof a->arguments) == 0;
}

bool proc_read_position(pid_t pid, pid_t tid, struct task_position *position)
{
    char text[256];
    return proc_read(proc_path(pid, tid, "syscall").text, text, sizeof text) &&
           proc_parse_position(text, position);
}

uint32_t proc_namespace(const char *link)
{
    struct stat status;
    return stat(link, &status) == 0 ? (uint32_t)status.st_ino : 0;
}

uint32_t proc_pid_namespace(void)
{
    return proc_namespace("/proc/self/ns/pid");
}

pid_t proc_last_pid(void)
{
    char text[128];
    const char *last = proc_read("/proc/loadavg", text, sizeof text) ? strrchr(text, ' ') : NULL;
    uint64_t pid;
    return last && scan_unsigned(&last, &pid) && pid <= INT32_MAX ? (pid_t)pid : 0;
}
