/* What has to be known before a pause, so that it is short and harms nothing. */

#include <inttypes.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/collect/cgroup.h"
#include "libcore/collect/pause/pause.h"
#include "libcore/collect/portrait.h"
#include "libcore/collect/procfs.h"
#include "libcore/collect/ptrace.h"
#include "libcore/model/wait_kinds.h"
#include "libcore/source/heap/scan.h"
#include "libcore/source/survey/steps.h"
#include "libcore/source/thread_probe.h"

#define PATIENCE_NS SECOND_NS

/* The history of a ledger is most of it, and is of no use here. */
static void spare_ledger(const struct ledger_reader *reader, struct pause_request *request)
{
    const struct placed_image *library = atlas_find(reader->atlas, reader->book.address);
    if (library)
        vec_push(&request->delicate, library->code);
    vec_each (pool, &reader->book.pools)
        if (pool->is_history)
            vec_push(&request->skipped,
                     (struct range){page_start(pool->start, (uint64_t)getpagesize()),
                                    page_start(pool->start + pool->size, (uint64_t)getpagesize())});
}

/* A copy that brought on the OOM killer would be harm indeed. The analysis needs half as much
 * again. */
static bool plan_copy(const struct heap_scan *scan, struct pause_request *request,
                      struct error *error)
{
    struct portrait portrait = {0};
    char text[512];
    uint64_t available_kib = UINT64_MAX >> 10, skipped = 0;
    portrait_read_memory(&portrait, scan->reader->atlas->tid);
    if (proc_read("/proc/meminfo", text, sizeof text))
        proc_field(text, "MemAvailable:", &available_kib);
    /* The last pool is only partly used. */
    for (size_t i = 0; i + 1 < request->skipped.count; i++)
        skipped += request->skipped.items[i].end - request->skipped.items[i].start;
    request->expected_bytes = portrait.footprint_bytes - MIN(skipped, portrait.footprint_bytes);
    const uint64_t room = MIN(available_kib << 10, cgroup_read_own_room());
    return request->expected_bytes / 2 * 3 <= room ||
           fail(error, ERROR_FAILED,
                "a copy of process %d (%s) needs %" PRIu64 " MiB, and only %" PRIu64
                " are available; free some, or see vmmap",
                scan->process.id.pid, scan->process.name, request->expected_bytes / 2 * 3 >> 20,
                room >> 20);
}

/* Keeps only the threads that a stop would harm. Those that queue for the mmap lock soon get it. */
static void find_spared(struct task_reader *reader, facts_list *threads,
                        struct pause_request *request)
{
    size_t kept = 0;
    thread_probe_list(threads, request->process.id.pid);
    thread_probe(reader, threads, true);
    vec_each (facts, threads) {
        if (!facts->denied && facts->state && !syscall_maps_memory(wait_call(facts)) &&
            ptrace_would_harm(facts, wait_call(facts))) {
            vec_push(&request->spared, facts->tid);
            threads->items[kept++] = *facts;
        }
    }
    threads->count = kept;
}

static bool have_run(struct task_reader *reader, const facts_list *spared)
{
    facts_list later = {0};
    bool has_run = false;
    vec_each (facts, spared)
        vec_push(&later, (struct thread_facts){facts->pid, facts->tid});
    thread_probe(reader, &later, true);
    for (size_t i = 0; i < later.count; i++)
        has_run |= later.items[i].turns != spared->items[i].turns ||
                   !proc_position_equal(&later.items[i].position, &spared->items[i].position);
    vec_free(&later);
    return has_run;
}

static void describe_threads(struct still *still, const thread_stacks *stacks)
{
    AUTO_MAP struct map by_id = {0};
    vec_each (stack, stacks)
        map_put(&by_id, (uint64_t)stack->tid)->pointer = stack;
    vec_each (thread, &still->threads) {
        const struct thread_stack *stack = map_get(&by_id, (uint64_t)thread->tid);
        text_copy(thread->name, sizeof thread->name, stack ? stack->name : "");
        thread->descriptor = stack && stack->is_descriptor ? stack->inside : 0;
    }
}

bool scan_take_still(struct heap_scan *scan, const struct placed_image *libc, struct error *error)
{
    CLEANUP(pause_request_free) struct pause_request request = {scan->process};
    struct task_reader reader = {{.patience_ns = PATIENCE_NS}, PATIENCE_NS};
    facts_list spared = {0};
    thread_stacks stacks = {0};
    if (libc)
        vec_push(&request.delicate, libc->code);
    spare_ledger(scan->reader, &request);
    if (!plan_copy(scan, &request, error))
        return false;
    ranges_settle(&request.delicate);
    ranges_settle(&request.skipped);
    survey_list_threads(scan->process.id.pid, &stacks);
    find_spared(&reader, &spared, &request);

    const bool is_taken = pause_take_still(&request, &scan->still, error);
    scan->still.has_blur = is_taken && have_run(&reader, &spared);
    describe_threads(&scan->still, &stacks);
    reader_close(&reader.reader);
    vec_free(&spared);
    vec_free(&stacks);
    return is_taken;
}
