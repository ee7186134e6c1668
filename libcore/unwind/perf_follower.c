#include "libcore/unwind/perf_follower.h"

#include <unistd.h>

#include "libcore/base/overlay.h"
#include "libcore/base/text.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/procfs.h"

enum {
    WAS_PRESENT = 1,
    WAS_WRITE = 2,
    WAS_FETCH = 16,
    WAS_KEYED = 32,
    LONGEST_STACK_STEP = 8 << 20
};

static void free_space(void *pointer)
{
    struct space *space = pointer;
    if (!space)
        return;
    vec_free(&space->areas);
    code_map_free(&space->code);
    free(space);
}

void spaces_init(struct spaces *spaces, struct trace_writer *writer)
{
    spaces->writer = writer;
    spaces->rereading = (struct time_budget){10, SECOND_NS / 10};
    module_cache_init(&spaces->code, writer->sink);
}

void spaces_free(struct spaces *spaces)
{
    map_free_with(&spaces->by_pid, free_space);
    module_cache_free(&spaces->code);
}

struct space *spaces_add(struct spaces *spaces, pid_t pid, const struct space *origin)
{
    struct space *space = NEW(struct space, ++spaces->count, .jit.process.pid = pid);
    if (origin) {
        space->areas = origin->areas;
        space->code.ranges = origin->code.ranges;
        vec_detach(&space->areas);
        vec_detach(&space->code.ranges);
        space->has_memory = origin->has_memory;
        space->is_compat = origin->is_compat;
        space->is_stale = origin->is_stale;
    }
    free_space(map_get(&spaces->by_pid, (uint64_t)pid));
    return map_put(&spaces->by_pid, (uint64_t)pid)->pointer = space;
}

static enum area_kind kind_of(const struct region *region)
{
    if (!region->path || strcmp(region->path, "[heap]") == 0 || text_after(region->path, "[anon"))
        return region->shared ? AREA_FILE : AREA_ANONYMOUS;
    if (strcmp(region->path, "[stack]") == 0)
        return AREA_STACK;
    if (!region->shared &&
        (strcmp(region->path, "/dev/zero") == 0 || text_after(region->path, "/anon_hugepage")))
        return AREA_ANONYMOUS;
    return region_has_file(region) && !region->is_device ? AREA_FILE : AREA_KERNEL;
}

static void add_region(struct spaces *spaces, struct space *space, pid_t tid,
                       const struct region *region)
{
    const enum area_kind kind = kind_of(region);
    space->has_memory = true;
    if (kind == AREA_STACK)
        space->is_compat = region->end <= UINT64_C(1) << 32;
    if (spaces->wants_code && region->protection & PROTECT_EXECUTE)
        module_cache_add(&spaces->code, space->jit.process.pid, tid, region, &space->code);
    if (!spaces->wants_areas || region->start >= region->end)
        return;
    const struct area area = {
        region->start,
        region->end,
        trace_writer_label(spaces->writer, region->path ?: "[anon]", SIZE_MAX),
        kind,
        region->protection,
        region->shared};
    vec_overlay(&space->areas, &area);
}

static void read_maps(struct spaces *spaces, struct space *space)
{
    AUTO_REGION_MAP struct region_map map = {0};
    const pid_t pid = space->jit.process.pid, tid = proc_live_thread(pid);
    space->is_stale = false;
    space->read_ns = clock_now_ns();
    if (tid && maps_read(&spaces->code.reader, tid, "maps", &map).blocked) {
        spaces->code.reader.timeout_ns = MIN(spaces->code.reader.timeout_ns, 50 * MILLISECOND_NS);
        trace_writer_tell(
            spaces->writer,
            "reading the mappings of process %d blocks, so its faults and frames have no "
            "names",
            pid);
    }
    vec_each (region, &map.regions)
        add_region(spaces, space, tid, region);
}

static void spaces_read(struct spaces *spaces, pid_t pid)
{
    read_maps(spaces, spaces_add(spaces, pid, NULL));
}

struct space *spaces_find(struct spaces *spaces, pid_t pid)
{
    struct space *space = map_get(&spaces->by_pid, (uint64_t)pid);
    if (space && space->is_stale && time_budget_begin(&spaces->rereading)) {
        read_maps(spaces, space);
        time_budget_end(&spaces->rereading);
    }
    return space;
}

static const struct area *find_area(const struct space *space, uint64_t address)
{
    const size_t index = space ? vec_ending_after(&space->areas, address) : 0;
    if (!space || index == space->areas.count)
        return NULL;
    /* Word that the stack has grown comes after the fault that makes it. */
    const struct area *area = &space->areas.items[index];
    return area->start <= address + (area->kind == AREA_STACK ? LONGEST_STACK_STEP : 0) ? area
                                                                                        : NULL;
}

void space_remap(struct space *space, uint64_t old_start, uint64_t start, uint64_t size)
{
    const struct area *old = find_area(space, old_start);
    if (!old || start + size <= start)
        return;
    struct area area = *old;
    area.start = start;
    area.end = start + size;
    vec_overlay(&space->areas, &area);
}

static void mark_spaces_stale(struct spaces *spaces)
{
    map_each (slot, &spaces->by_pid) {
        struct space *space = slot->value.pointer;
        space->is_stale = space->has_losses = true;
    }
}

static bool attach_all(struct spaces *spaces, struct perf *perf, struct error *error)
{
    pid_list pids = {0};
    if (!perf_attach_all(perf, NULL, error))
        return false;
    proc_list("/proc", &pids);
    vec_each (pid, &pids)
        spaces_read(spaces, *pid);
    vec_free(&pids);
    return true;
}

/* A process is attached before its children are listed, so that none falls between. */
bool spaces_attach(struct spaces *spaces, struct perf *perf, const pid_list *targets,
                   struct error *error)
{
    spaces->perf = perf;
    if (!targets->count)
        return attach_all(spaces, perf, error);
    pid_list family = *targets;
    bool has_failed = false;
    vec_detach(&family);
    for (size_t i = 0; i < family.count && !has_failed; i++) {
        struct process_label process = {{family.items[i]}};
        const pid_t pid = process.id.pid;
        if (pid == getpid() || map_find(&spaces->by_pid, (uint64_t)pid))
            continue;
        proc_read_name(pid, 0, process.name);
        if (!perf_attach(perf, &process, error)) {
            has_failed = error->kind != ERROR_GONE;
            continue;
        }
        spaces_read(spaces, pid);
        proc_add_children(pid, &family);
    }
    vec_free(&family);
    return !has_failed && spaces->by_pid.count;
}

static void forget(struct spaces *spaces, pid_t pid)
{
    free_space(map_get(&spaces->by_pid, (uint64_t)pid));
    map_remove(&spaces->by_pid, (uint64_t)pid);
}

void spaces_attach_anew(struct spaces *spaces, struct perf *perf, pid_t pid)
{
    forget(spaces, pid);
    spaces_attach(spaces, perf, &(pid_list){.items = &pid, .count = 1}, &(struct error){0});
}

void spaces_take(struct spaces *spaces, const struct perf_record *record)
{
    struct space *known = map_get(&spaces->by_pid, (uint64_t)record->pid);
    /* What was read from /proc after a fork is more recent than the parent's. */
    if (record->kind == PERF_STARTED && record->pid != record->parent_pid &&
        !(known && known->read_ns > record->time_ns))
        spaces_add(spaces, record->pid, map_get(&spaces->by_pid, (uint64_t)record->parent_pid));
    else if (record->kind == PERF_EXECUTED)
        spaces_add(spaces, record->pid, NULL);
    else if (record->kind == PERF_MAPPED && known)
        add_region(spaces, known, record->tid, &record->region);
    else if (record->kind == PERF_EXITED && known)
        known->has_losses = true;
    else if (record->kind == PERF_DROPPED)
        mark_spaces_stale(spaces);
}

bool spaces_send_stack(struct spaces *spaces, pid_t pid, const struct perf_record *sample)
{
    struct space *space = spaces_find(spaces, pid);
    const size_t depth =
        perf_stack_unwind(sample, space ? &space->code : &(struct code_map){0}, spaces->frames);
    if (space)
        space->has_new_stacks = true;
    if (depth)
        event_send(spaces->writer->sink,
                   (struct event){EVENT_SAMPLE, .sample = {spaces->frames, depth, 1}});
    return depth;
}

static void find_jit_map(struct spaces *spaces, struct space *space)
{
    const pid_t pid = space->jit.process.pid;
    struct task_stat stat;
    if (space->jit.is_found || !code_map_has_fileless(&space->code))
        return;
    if (!space->jit.process.start_ticks && proc_read_stat(pid, pid, &stat))
        space->jit.process = stat.id;
    module_cache_find_jit_map(&spaces->code, &space->jit);
}

static void follow_cpus(struct spaces *spaces)
{
    if (!spaces->perf || !perf_has_new_cpus(spaces->perf))
        return;
    pid_list pids = {0};
    map_each (slot, &spaces->by_pid)
        if (!((const struct space *)slot->value.pointer)->gone_ns)
            vec_push(&pids, (pid_t)slot->key);
    const char *notice = perf_attach_new_cpus(spaces->perf, &pids);
    if (notice != spaces->cpu_notice)
        trace_writer_tell(spaces->writer, "%s", notice);
    spaces->cpu_notice = notice;
    mark_spaces_stale(spaces);
    vec_free(&pids);
}

void spaces_sweep(struct spaces *spaces)
{
    pid_list gone = {0};
    follow_cpus(spaces);
    map_each (slot, &spaces->by_pid) {
        struct space *space = slot->value.pointer;
        if (space->gone_ns && space->gone_ns < spaces->writer->now_ns)
            vec_push(&gone, (pid_t)slot->key);
        else if (space->has_losses && !space->gone_ns && !proc_live_thread((pid_t)slot->key))
            space->gone_ns = clock_now_ns();
        if (space->has_new_stacks)
            find_jit_map(spaces, space);
        space->has_losses = space->has_new_stacks = false;
    }
    vec_each (pid, &gone)
        forget(spaces, *pid);
    vec_free(&gone);
}

enum fault_kind space_classify(const struct space *space, uint64_t address, uint64_t error_code,
                               uint32_t *label)
{
    const struct area *area = find_area(space, address);
    const bool writes = error_code & WAS_WRITE;
    const unsigned needed = writes ? PROTECT_WRITE
                            : error_code & WAS_FETCH
                                ? PROTECT_EXECUTE
                                : PROTECT_READ | PROTECT_WRITE | PROTECT_EXECUTE;
    *label = area ? area->label : 0;
    if (!area)
        return FAULT_UNKNOWN;
    if (!(area->protection & needed) || error_code & WAS_KEYED || area->kind == AREA_KERNEL)
        return FAULT_OTHER;
    if (error_code & WAS_PRESENT)
        return writes && !area->is_shared ? FAULT_COPY_ON_WRITE : FAULT_OTHER;
    if (area->kind != AREA_FILE)
        return FAULT_ZERO_FILL;
    return writes && !area->is_shared ? FAULT_COPY_ON_WRITE : FAULT_PAGE_CACHE;
}
