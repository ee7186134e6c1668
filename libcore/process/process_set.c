#include "libcore/process/process_set.h"

#include "libcore/base/range_overlay.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/procfs.h"

#define SHORT_TIMEOUT_NS (50 * MILLISECOND_NS)

static void end_program(const struct process_set *set, struct followed_process *process)
{
    if (process->runtimes)
        set->loader.free_runtimes(process->runtimes);
}

static void free_process(const struct process_set *set, struct followed_process *process)
{
    if (!process)
        return;
    end_program(set, process);
    address_space_free(&process->space);
    free(process);
}

void process_set_clear(struct process_set *set)
{
    map_each (slot, &set->by_pid)
        free_process(set, slot->value.pointer);
    map_free(&set->by_pid);
}

struct followed_process *process_set_find_or_add(struct process_set *set, pid_t pid)
{
    union map_value *slot = map_put(&set->by_pid, (uint64_t)pid);
    if (!slot->pointer)
        slot->pointer = NEW(struct followed_process, .id.pid = pid,
                            .space_number = ++set->space_count, .rereading = &set->rereading);
    return slot->pointer;
}

void process_set_remove(struct process_set *set, pid_t pid)
{
    free_process(set, process_set_find(set, pid));
    map_remove(&set->by_pid, (uint64_t)pid);
}

static void replace_space(struct process_set *set, pid_t pid, const struct followed_process *origin)
{
    const bool is_known = process_set_find(set, pid);
    struct followed_process *process = process_set_find_or_add(set, pid);
    end_program(set, process);
    address_space_assign(&process->space, origin ? &origin->space : NULL);
    *process = (struct followed_process){
        .id = process->id,
        .space = process->space,
        .space_number = is_known ? ++set->space_count : process->space_number,
        .parent_pid = origin ? origin->id.pid : 0,
        .parent_space_number = origin ? origin->space_number : 0,
        .has_new_code = true,
        .rereading = process->rereading,
        .is_stale = origin && (origin->is_stale || origin->is_unreadable),
    };
}

void process_set_note_fork(struct process_set *set, pid_t pid, pid_t parent_pid)
{
    if (pid != parent_pid)
        replace_space(set, pid, process_set_find(set, parent_pid));
}

void process_set_note_exec(struct process_set *set, pid_t pid)
{
    replace_space(set, pid, NULL);
}

void process_set_note_mmap(struct process_set *set, pid_t pid, pid_t tid,
                           const struct region *region)
{
    struct followed_process *process = process_set_find_or_add(set, pid);
    struct address_space *space = &process->space;
    const enum mapping_kind kind = mapping_kind_of(region);
    space->has_memory = true;
    if (kind == MAPPING_STACK)
        space->is_compat = region->end <= UINT64_C(1) << 32;
    if (set->loader.load && region->protection & PROTECT_EXECUTE) {
        const struct code_range range = set->loader.load(set->loader.context, pid, tid, region);
        vec_overlay(&space->code.ranges, &range);
        process->has_new_code = true;
    }
    if (!set->labels || region->start >= region->end)
        return;
    const struct mapping mapping = {
        .start = region->start,
        .end = region->end,
        .label = trace_writer_label(set->labels, region->path ?: "[anon]", SIZE_MAX),
        .kind = kind,
        .protection = region->protection,
        .is_shared = region->shared};
    vec_overlay(&space->mappings, &mapping);
}

/* After one read has blocked, other processes are likely stuck too, and the run has to end on time.
 */
static struct read_result read_regions(struct process_set *set, pid_t tid, struct region_map *map)
{
    const int64_t timeout_ns = set->reader->timeout_ns;
    if (set->has_blocked)
        set->reader->timeout_ns = MIN(timeout_ns, SHORT_TIMEOUT_NS);
    const struct read_result result = maps_read(set->reader, tid, "maps", map);
    set->reader->timeout_ns = timeout_ns;
    set->has_blocked |= result.blocked;
    return result;
}

struct read_result process_set_read_maps(struct process_set *set, struct followed_process *process)
{
    AUTO_REGION_MAP struct region_map map = {0};
    const pid_t pid = process->id.pid, tid = proc_live_thread(pid);
    const bool is_first = !process->read_ns && !process->space.has_memory;
    process->is_stale = false;
    process->read_ns = clock_now_ns();
    if (process->is_unreadable)
        return (struct read_result){0};
    const struct read_result result = read_regions(set, tid, &map);
    if (result.blocked && is_first)
        event_notify(set->sink,
                     "reading the mappings of process %d blocks, so its %s have no names", pid,
                     set->labels ? "faults and frames" : "frames");
    vec_each (region, &map.regions)
        process_set_note_mmap(set, pid, tid, region);
    return result;
}

bool process_set_reread_maps(struct process_set *set, struct followed_process *process)
{
    if (!time_budget_begin(process->rereading))
        return false;
    process_set_read_maps(set, process);
    time_budget_end(process->rereading);
    return true;
}

void process_set_find_jit_map(struct process_set *set, struct followed_process *process)
{
    const bool has_jit = vec_any(range, &process->space.code.ranges, range->may_be_jit);
    AUTO_CLOSE int fd = has_jit ? jit_map_open(set->reader, process->id, &process->jit) : -1;
    if (fd >= 0)
        event_send(set->sink,
                   (struct event){.kind = EVENT_JIT_MAP, .pid = process->id.pid, .fd = fd});
}

struct followed_process *process_set_find_origin(const struct process_set *set,
                                                 const struct followed_process *process)
{
    struct followed_process *parent = process_set_find(set, process->parent_pid);
    return parent && parent->space_number == process->parent_space_number ? parent : NULL;
}
