/* Who else maps a process's shared regions: every other process's maps are read to see. */

#include <errno.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/instruments/vm/scan_steps.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/proc/task_files.h"

#define TIMEOUT_NS (200 * MILLISECOND_NS)
#define BUDGET_NS (2 * SECOND_NS)

/* A stretch of one file or shared memory object. */
struct extent {
    uint64_t object, start, end;
};

typedef VEC(struct extent) extent_list;

struct sharer_search {
    struct region_scan *scan;
    VEC(const struct region *) shared;
    struct map objects; /* that those map */
    uint64_t ipc_namespace;
    size_t denied, silent;
};

static uint64_t ipc_namespace_of(pid_t tid)
{
    return proc_namespace(proc_path(tid, 0, "ns/ipc").text);
}

/* A System V segment has its id for an inode number, which is unique only in its namespace. */
static struct extent extent_of(const struct region *region, uint64_t ipc_namespace)
{
    const bool is_segment = text_after(region->path ?: "", "/SYSV");
    if (!region_can_be_matched(region))
        return (struct extent){0};
    return (struct extent){.object = hash_mix(hash_mix(region->device, region->inode),
                                              is_segment ? ipc_namespace + 1 : 0),
                           .start = region->file_offset,
                           .end = region->file_offset + (region->end - region->start)};
}

static int compare_extents(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return COMPARE(a->object, b->object) ?: COMPARE(a->start, b->start);
}

/* In order, and each with the furthest end so far in its object, so that one search will do. */
static extent_list list_extents(const struct sharer_search *search, pid_t tid,
                                const struct buffer *text)
{
    AUTO_REGION_MAP struct region_map map = {0};
    CLEANUP(maps_parser_free) struct maps_parser parser = {.map = &map};
    const uint64_t ipc_namespace = strstr(text->data, "/SYSV") ? ipc_namespace_of(tid) : 0;
    extent_list extents = {0};
    maps_parser_feed(&parser, text->data, text->size);
    vec_each (region, &map.regions) {
        const struct extent extent = extent_of(region, ipc_namespace);
        if (map_find(&search->objects, extent.object))
            vec_push(&extents, extent);
    }
    vec_sort(&extents, compare_extents);
    for (size_t i = 1; i < extents.count; i++)
        if (extents.items[i].object == extents.items[i - 1].object)
            extents.items[i].end = MAX(extents.items[i].end, extents.items[i - 1].end);
    return extents;
}

static bool overlaps(const extent_list *extents, struct extent wanted)
{
    const struct extent beyond = {.object = wanted.object, .start = wanted.end};
    const size_t end = vec_partition(extents, i, compare_extents(&extents->items[i], &beyond) < 0);
    return end && extents->items[end - 1].object == wanted.object &&
           extents->items[end - 1].end > wanted.start;
}

static void take_maps(void *context, const struct task_ref *task, struct buffer *text,
                      const struct read_result *result)
{
    struct sharer_search *search = context;
    struct region_scan *scan = search->scan;
    char name[TASK_NAME_SIZE];
    search->denied += result->error == EACCES || result->error == EPERM;
    search->silent += result->blocked || result->error == EAGAIN;
    if (!text)
        return;
    AUTO_VEC extent_list extents = list_extents(search, task->tid, text);
    if (extents.count && proc_read_name(task->pid, 0, name))
        vec_each (region, &search->shared)
            if (overlaps(&extents, extent_of(*region, search->ipc_namespace)))
                vec_push(&scan->sharers,
                         (struct sharer){.region_start = (*region)->start,
                                         .pid = task->pid,
                                         .name = intern_text(&scan->map.texts, name)});
}

static void read_all_maps(struct sharer_search *search)
{
    static const struct task_file file = {
        .name = "maps", .limit = UINT64_MAX, .takes_mmap_lock = true, .take = take_maps};
    struct task_reader reader = {.reader.timeout_ns = TIMEOUT_NS, .budget_ns = BUDGET_NS};
    AUTO_VEC pid_list pids = {0};
    AUTO_VEC task_refs tasks = {0};
    proc_list("/proc", &pids);
    vec_each (pid, &pids) {
        /* Unlike stat, status never waits for an exec. */
        struct task_stat stat;
        if (*pid == search->scan->process.id.pid || !proc_read_status(*pid, 0, &stat) ||
            *pid == getpid() || stat.ppid == getpid())
            continue;
        const pid_t tid = task_is_dead(&stat) ? proc_live_thread(*pid) : *pid;
        if (tid)
            vec_push(&tasks, (struct task_ref){.pid = *pid, .tid = tid});
    }
    task_files_read(&reader, &file, &tasks, search);
    reader_close(&reader.reader);
}

static int compare_sharers(const void *left, const void *right)
{
    const struct sharer *a = left, *b = right;
    return COMPARE(a->region_start, b->region_start) ?: COMPARE(a->pid, b->pid);
}

static void note_unread(struct region_scan *scan, size_t count, const char *reason)
{
    if (count)
        region_scan_warn(scan, "%zu other process%s may share too, but %s", count,
                         count == 1 ? "" : "es", reason);
}

void region_scan_find_sharers(pid_t tid, struct region_scan *scan)
{
    struct sharer_search search = {.scan = scan, .ipc_namespace = ipc_namespace_of(tid)};
    vec_each (region, &scan->map.regions) {
        const uint64_t object = extent_of(region, search.ipc_namespace).object;
        if (region->shared && object) {
            vec_push(&search.shared, region);
            map_put(&search.objects, object);
        }
    }
    if (search.shared.count)
        read_all_maps(&search);
    vec_sort(&scan->sharers, compare_sharers);
    note_unread(scan, search.denied, "may not be read; run with sudo");
    note_unread(scan, search.silent, "did not answer; see ptop --stuck");
    vec_free(&search.shared);
    map_free(&search.objects);
}
