/* What has to be known before a pause, so that it is short and its copy fits. */

#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/instruments/heap/scan.h"
#include "libcore/instruments/vm/public.h"
#include "libcore/linux/proc/memory_room.h"
#include "libcore/process/process_info.h"

/* The history of an allocation log is most of it, and is of no use here. */
static void add_log_ranges(const struct alloc_log_reader *reader, struct pause_request *request)
{
    const struct placed_image *library =
        module_map_find(reader->module_map, reader->parsed_log.address);
    if (library)
        vec_push(&request->allocator_code, library->code);
    vec_each (pool, &reader->parsed_log.pools)
        if (pool->is_history)
            vec_push(&request->skipped,
                     (struct range){page_start(pool->start, (uint64_t)getpagesize()),
                                    page_start(pool->start + pool->size, (uint64_t)getpagesize())});
}

/* Pages in swap come back in as they are read, and count against the target's own limits. */
static bool plan_copy(struct heap_scan *scan, struct pause_request *request)
{
    struct process_info info = {0};
    uint64_t skipped = 0;
    process_info_read_memory(&info, scan->reader->module_map->tid);
    /* The last pool is only partly used. */
    for (size_t i = 0; i + 1 < request->skipped.count; i++)
        skipped += request->skipped.items[i].end - request->skipped.items[i].start;
    request->expected_bytes = info.footprint_bytes - MIN(skipped, info.footprint_bytes);
    const uint64_t needed = request->expected_bytes + info.swapped_bytes;
    const uint64_t room = memory_room_bytes(getpid());
    const uint64_t target_room =
        info.swapped_bytes ? memory_room_bytes(scan->reader->module_map->tid) : 0;
    if (needed > room)
        return pause_fail_for_room(&scan->process, needed, room, &scan->error);
    return info.swapped_bytes <= target_room ||
           pause_fail_for_room(&scan->process, info.swapped_bytes, target_room, &scan->error);
}

static void describe_threads(struct memory_snapshot *snapshot, const thread_stacks *stacks)
{
    AUTO_MAP struct map by_id = {0};
    vec_each (stack, stacks)
        map_put(&by_id, (uint64_t)stack->tid)->pointer = stack;
    vec_each (thread, &snapshot->threads) {
        const struct thread_stack *stack = map_get(&by_id, (uint64_t)thread->tid);
        text_copy(thread->name, sizeof thread->name, stack ? stack->name : "");
        thread->descriptor = stack && stack->is_descriptor ? stack->inside : 0;
    }
}

bool scan_take_snapshot(struct heap_scan *scan, const struct placed_image *libc,
                        struct pause_options options)
{
    struct pause_request request = {.process = scan->process, .options = options};
    AUTO_VEC thread_stacks stacks = {0};
    if (libc)
        vec_push(&request.allocator_code, libc->code);
    add_log_ranges(scan->reader, &request);
    bool is_taken = plan_copy(scan, &request);
    if (is_taken) {
        ranges_settle(&request.allocator_code);
        ranges_settle(&request.skipped);
        region_scan_list_threads(scan->process.id.pid, &stacks);
        is_taken = pause_take_snapshot(&request, &scan->snapshot, &scan->error);
        describe_threads(&scan->snapshot, &stacks);
    }
    vec_free(&request.allocator_code);
    vec_free(&request.skipped);
    return is_taken;
}
