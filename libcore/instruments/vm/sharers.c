/* Who else maps a process's shared regions: every other process's maps are read to see. */

#include <errno.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/instruments/vm/steps.h"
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

struct canvass {
    struct survey *survey;
    VEC(const struct region *) shared;
    struct map objects; /* that those map */
    uint64_t ipc_namespace;
    size_t denied, silent;
};

static uint64_t ipc_namespace_of(pid_t tid)
{
    char link[64];
    return proc_read_link(proc_path(tid, 0, "ns/ipc").text, link, sizeof link)
               ? hash_bytes(link, strlen(link))
               : 0;
}

/* A System V segment has its id for an inode number, which is unique only in its namespace. */
static struct extent extent_of(const struct region *region, uint64_t ipc_namespace)
{
    const bool is_segment = text_after(region->path ?: "", "/SYSV");
    if (!region_can_be_matched(region))
        return (struct extent){0};
    return (struct extent){
        hash_mix(hash_mix(region->device, region->inode), is_segment ? ipc_namespace | 1 : 0),
        region->file_offset, region->file_offset + (region->end - region->start)};
}

static int compare_extents(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return COMPARE(a->object, b->object) ?: COMPARE(a->start, b->start);
}

/* In order, and each with the furthest end so far in its object, so that one search will do. */
static extent_list list_extents(const struct canvass *canvass, pid_t tid, const struct buffer *text)
{
    AUTO_REGION_MAP struct region_map map = {0};
    CLEANUP(maps_parser_free) struct maps_parser parser = {.map = &map};
    const uint64_t ipc_namespace = strstr(text->data, "/SYSV") ? ipc_namespace_of(tid) : 0;
    extent_list extents = {0};
    maps_parser_feed(&parser, text->data, text->size);
    vec_each (region, &map.regions) {
        const struct extent extent = extent_of(region, ipc_namespace);
        if (map_find(&canvass->objects, extent.object))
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
    const struct extent beyond = {wanted.object, wanted.end};
    const size_t end = vec_partition(extents, i, compare_extents(&extents->items[i], &beyond) < 0);
    return end && extents->items[end - 1].object == wanted.object &&
           extents->items[end - 1].end > wanted.start;
}

static void take_maps(void *context, const struct task_ref *task, struct buffer *text,
                      const struct read_result *result)
{
    struct canvass *canvass = context;
    struct survey *survey = canvass->survey;
    char name[TASK_NAME_SIZE];
    canvass->denied += result->error == EACCES || result->error == EPERM;
    canvass->silent += result->blocked || result->error == EAGAIN;
    if (!text)
        return;
    extent_list extents = list_extents(canvass, task->tid, text);
    if (extents.count && proc_read_name(task->pid, 0, name))
        vec_each (region, &canvass->shared)
            if (overlaps(&extents, extent_of(*region, canvass->ipc_namespace)))
                vec_push(&survey->sharers, (struct sharer){(*region)->start, task->pid,
                                                           intern_text(&survey->map.texts, name)});
    vec_free(&extents);
}

static void ask_everyone(struct canvass *canvass)
{
    static const struct task_file file = {"maps", UINT64_MAX, true, take_maps};
    struct task_reader reader = {{TIMEOUT_NS}, BUDGET_NS};
    pid_list pids = {0};
    task_refs tasks = {0};
    proc_list("/proc", &pids);
    vec_each (pid, &pids) {
        /* Unlike stat, status never waits for an exec. */
        struct task_stat stat;
        if (*pid == canvass->survey->process.id.pid || !proc_read_status(*pid, 0, &stat) ||
            *pid == getpid() || stat.ppid == getpid())
            continue;
        const pid_t tid = task_is_dead(&stat) ? proc_live_thread(*pid) : *pid;
        if (tid)
            vec_push(&tasks, (struct task_ref){*pid, tid});
    }
    task_files_read(&reader, &file, &tasks, canvass);
    reader_close(&reader.reader);
    vec_free(&tasks);
    vec_free(&pids);
}

static int compare_sharers(const void *left, const void *right)
{
    const struct sharer *a = left, *b = right;
    return COMPARE(a->region_start, b->region_start) ?: COMPARE(a->pid, b->pid);
}

static void note_unread(struct survey *survey, size_t count, const char *reason)
{
    if (count)
        vec_push(&survey->warnings,
                 region_map_text(&survey->map, "%zu other process%s may share too, but %s", count,
                                 count == 1 ? "" : "es", reason));
}

void survey_find_sharers(pid_t tid, struct survey *survey)
{
    struct canvass canvass = {survey, .ipc_namespace = ipc_namespace_of(tid)};
    vec_each (region, &survey->map.regions) {
        const uint64_t object = extent_of(region, canvass.ipc_namespace).object;
        if (region->shared && object) {
            vec_push(&canvass.shared, region);
            map_put(&canvass.objects, object);
        }
    }
    if (canvass.shared.count)
        ask_everyone(&canvass);
    vec_sort(&survey->sharers, compare_sharers);
    note_unread(survey, canvass.denied, "may not be read; run with sudo");
    note_unread(survey, canvass.silent, "did not answer; see ptop --stuck");
    vec_free(&canvass.shared);
    map_free(&canvass.objects);
}
