#include "libcore/linux/proc/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"

#define MOUNT "/sys/fs/cgroup"
/* Version 1 writes "no limit" as a huge number. */
#define HUGE_LIMIT (UINT64_C(1) << 60)
enum { TEXT_SIZE = 4096, MILLION = 1000000 };

/* A group's directory, which can be walked up to its hierarchy's root. */
struct group {
    char directory[CGROUP_PATH_SIZE + 32];
    size_t root_length;
};

/* Splits "ID:CONTROLLERS:PATH", and returns the path or NULL. */
static char *split_line(char *line, char **controllers)
{
    strsep(&line, ":");
    *controllers = strsep(&line, ":");
    return line;
}

const char *cgroup_main_path(char *text)
{
    const char *best = NULL;
    for (char *line, *controllers; (line = strsep(&text, "\n"));) {
        const char *path = split_line(line, &controllers);
        /* On a machine with both versions, the unified tree may hold everything at its root. */
        if (path && (!best || (*controllers ? strlen(path) > strlen(best) : strlen(path) > 1)))
            best = path;
    }
    return best;
}

static bool lists(char *controllers, const char *wanted)
{
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, wanted) == 0)
            return true;
    return false;
}

/* The version 1 group of a controller if there is one, else the unified group. */
static struct group group_of(const char *membership, const char *controller)
{
    char text[TEXT_SIZE];
    text_copy(text, sizeof text, membership);
    const char *hierarchy = access(MOUNT "/unified", F_OK) == 0 ? "unified" : ".", *own = "/";
    for (char *rest = text, *line, *controllers; (line = strsep(&rest, "\n"));) {
        const char *path = split_line(line, &controllers);
        const bool is_unified = path && !*controllers;
        if (path && !is_unified && lists(controllers, controller)) {
            hierarchy = controller;
            own = path;
            break;
        }
        own = is_unified ? path : own;
    }
    struct group group = {.root_length = strlen(MOUNT "/") + strlen(hierarchy)};
    snprintf(group.directory, sizeof group.directory, MOUNT "/%s%s", hierarchy,
             strcmp(own, "/") ? own : "");
    return group;
}

static bool go_up(struct group *group)
{
    char *slash = strrchr(group->directory + group->root_length, '/');
    if (slash)
        *slash = '\0';
    return slash;
}

static bool read_file(const struct group *group, const char *file, char *text)
{
    char path[sizeof group->directory + 32];
    snprintf(path, sizeof path, "%s/%s", group->directory, file);
    return proc_read(path, text, TEXT_SIZE);
}

/* The number after a label, which is empty for a file of one number. */
static bool read_number(const struct group *group, const char *file, const char *label,
                        uint64_t *number)
{
    char text[TEXT_SIZE];
    const char *cursor = text;
    return read_file(group, file, text) &&
           (*label ? proc_field(text, label, number) : scan_unsigned(&cursor, number));
}

static bool read_cpu_limit(const struct group *group, uint64_t *millionths)
{
    char text[TEXT_SIZE];
    const char *cursor = text;
    uint64_t quota = 0, period = 0;
    const bool limited = read_file(group, "cpu.max", text)
                             ? scan_unsigned(&cursor, &quota) && scan_unsigned(&cursor, &period)
                             : read_number(group, "cpu.cfs_quota_us", "", &quota) &&
                                   read_number(group, "cpu.cfs_period_us", "", &period);
    *millionths = period ? quota * MILLION / period : 0;
    return limited && period;
}

static bool read_memory_limit(const struct group *group, uint64_t *limit)
{
    uint64_t high = HUGE_LIMIT, max = HUGE_LIMIT;
    read_number(group, "memory.high", "", &high);
    if (!read_number(group, "memory.max", "", &max))
        read_number(group, "memory.limit_in_bytes", "", &max);
    *limit = MIN(high, max);
    return *limit < HUGE_LIMIT;
}

/* Moves `group` up to whichever of its ancestors has the lowest limit. */
static bool find_tightest(struct group *group, bool (*read_limit)(const struct group *, uint64_t *),
                          uint64_t *lowest)
{
    struct group level = *group;
    *lowest = UINT64_MAX;
    do {
        uint64_t limit;
        if (read_limit(&level, &limit) && limit < *lowest) {
            *lowest = limit;
            *group = level;
        }
    } while (go_up(&level));
    return *lowest != UINT64_MAX;
}

static void add_number(struct buffer *out, enum system_field field, const struct group *group,
                       const char *file, const char *label, uint64_t unit)
{
    uint64_t number;
    if (read_number(group, file, label, &number))
        snapshot_number(out, field, number * unit);
}

void cgroup_read_own_limits(struct buffer *out)
{
    char membership[TEXT_SIZE];
    uint64_t limit;
    if (!proc_read("/proc/self/cgroup", membership, sizeof membership))
        return;
    /* Each version's file is tried; only one of them is there. */
    struct group cpu = group_of(membership, "cpu");
    if (find_tightest(&cpu, read_cpu_limit, &limit)) {
        snapshot_number(out, SYSTEM_CGROUP_CPU_LIMIT, limit);
        add_number(out, SYSTEM_CGROUP_CPU_NS, &cpu, "cpu.stat", "usage_usec", MICROSECOND_NS);
        add_number(out, SYSTEM_CGROUP_CPU_NS, &cpu, "cpuacct.usage", "", 1);
        add_number(out, SYSTEM_CGROUP_PERIODS, &cpu, "cpu.stat", "nr_periods", 1);
        add_number(out, SYSTEM_CGROUP_THROTTLED_PERIODS, &cpu, "cpu.stat", "nr_throttled", 1);
    }
    struct group memory = group_of(membership, "memory");
    if (find_tightest(&memory, read_memory_limit, &limit)) {
        snapshot_number(out, SYSTEM_CGROUP_MEMORY_LIMIT, limit);
        add_number(out, SYSTEM_CGROUP_MEMORY, &memory, "memory.current", "", 1);
        add_number(out, SYSTEM_CGROUP_MEMORY, &memory, "memory.usage_in_bytes", "", 1);
    }
}

/* The sum of some of memory.stat's lines. Version 1 has those of the subtree under other names. */
static uint64_t sum_statistics(const char *text, const char *const *labels)
{
    uint64_t sum = 0;
    for (uint64_t bytes; *labels; labels++)
        sum += proc_field(text, *labels, &bytes) ? bytes : 0;
    return sum;
}

/* Pages that are dirty or mapped are not counted on: reclaim may not keep up, or makes it thrash.
 */
static uint64_t read_unreclaimable(const struct group *group)
{
    static const char *const cached[2][3] = {{"total_inactive_file ", "total_active_file "},
                                             {"inactive_file ", "active_file "}};
    static const char *const busy[2][4] = {
        {"total_dirty ", "total_writeback ", "total_mapped_file "},
        {"file_dirty ", "file_writeback ", "file_mapped "}};
    char text[TEXT_SIZE];
    uint64_t used = 0;
    const bool is_unified = read_number(group, "memory.current", "", &used);
    if (!is_unified)
        read_number(group, "memory.usage_in_bytes", "", &used);
    read_file(group, "memory.stat", text);
    /* Mapped shared memory is among the mapped files, but is not in their lists. */
    const uint64_t cache =
        sum_statistics(text, cached[is_unified]) +
        sum_statistics(text, (const char *[]){is_unified ? "shmem " : "total_shmem ", NULL});
    const uint64_t spare = MIN(cache - MIN(sum_statistics(text, busy[is_unified]), cache),
                               sum_statistics(text, cached[is_unified]));
    return used - MIN(spare, used);
}

void cgroup_read_memory_limits(pid_t pid, cgroup_memory_limits *limits)
{
    char membership[TEXT_SIZE];
    proc_read(proc_path(pid, 0, "cgroup").text, membership, sizeof membership);
    struct group group = group_of(membership, "memory");
    do {
        uint64_t limit;
        if (read_memory_limit(&group, &limit))
            vec_push(limits, (struct cgroup_memory_limit){
                                 .limit_bytes = limit,
                                 .free_bytes = limit - MIN(read_unreclaimable(&group), limit)});
    } while (go_up(&group));
}

static bool is_frozen(const char *membership)
{
    char text[TEXT_SIZE];
    uint64_t frozen = 0;
    const struct group unified = group_of(membership, ""), old = group_of(membership, "freezer");
    return (read_number(&unified, "cgroup.events", "frozen", &frozen) && frozen) ||
           (read_file(&old, "freezer.state", text) && text_after(text, "FROZEN"));
}

struct cgroup_state cgroup_read_state(pid_t pid)
{
    struct cgroup_state state = {0};
    char membership[TEXT_SIZE];
    if (!proc_read(proc_path(pid, 0, "cgroup").text, membership, sizeof membership))
        return state;
    struct group cpu = group_of(membership, "cpu");
    if (find_tightest(&cpu, read_cpu_limit, &(uint64_t){0}))
        read_number(&cpu, "cpu.stat", "nr_throttled", &state.throttled_periods);
    state.frozen = is_frozen(membership);
    text_copy(state.path, sizeof state.path, cgroup_main_path(membership) ?: "");
    return state;
}

char *cgroup_find_directory(const char *name, struct error *error)
{
    static const char *const roots[] = {"/sys/fs/cgroup/", "/sys/fs/cgroup/unified/", ""};
    AUTO_BUFFER struct buffer path = {0};
    bool is_older = false;
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        struct statfs system;
        if (!*name || statfs(buffer_format(&path, "%s%s/.", roots[i], name), &system) < 0)
            continue;
        is_older |= system.f_type == CGROUP_SUPER_MAGIC;
        char *directory = system.f_type == CGROUP2_SUPER_MAGIC ? realpath(path.data, NULL) : NULL;
        if (directory)
            return directory;
    }
    error_set(error, ERROR_GONE,
              is_older ? "the cgroup '%s' is of version 1; give one of version 2"
                       : "there is no cgroup '%s'; /proc/PID/cgroup names that of a process",
              name);
    return NULL;
}

void cgroup_add_members(const char *directory, pid_list *pids)
{
    AUTO_BUFFER struct buffer path = {0};
    AUTO_BUFFER struct buffer text = {0};
    if (proc_read_all(buffer_format(&path, "%s/cgroup.procs", directory), &text))
        proc_add_pids(buffer_text(&text), pids);
    DIR *entries = opendir(directory);
    shortage_note(entries ? 0 : errno);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        cgroup_add_members(buffer_format(&path, "%s/%s", directory, entry->d_name), pids);
    }
    if (entries)
        closedir(entries);
}
