#include <errno.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/base/worker.h"
#include "libcore/instruments/vm/scan_steps.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/process_checks.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/process_info.h"

enum { TRIES = 3, EXEC_TIME_US = 10000 };
#define TIMEOUT_NS (1200 * MILLISECOND_NS)
#define SHORT_TIMEOUT_NS (150 * MILLISECOND_NS)

const char region_scan_maps_changed[] = "its mappings changed while they were read";

void region_scan_free(void *pointer)
{
    struct region_scan *scan = pointer;
    if (!scan)
        return;
    region_map_free(&scan->map);
    vec_free(&scan->warnings);
    vec_free(&scan->sharers);
    free(scan);
}

/* What is read on another thread while smaps is, since both are mostly the kernel's work. */
struct extras {
    pid_t pid, tid;
    bool has_pss;
    uint64_t pss_bytes;
    thread_stacks threads;
    struct process_info info;
};

/* smaps rounds each region's share down to a kibibyte, so their sum falls short of the whole. */
static void read_extras(void *data)
{
    struct extras *extras = data;
    AUTO_READER struct reader reader = {.timeout_ns = TIMEOUT_NS};
    AUTO_REGION_MAP struct region_map rollup = {0};
    const struct read_result result = maps_read(&reader, extras->tid, "smaps_rollup", &rollup);
    extras->has_pss = !result.error && rollup.regions.count == 1;
    if (extras->has_pss)
        extras->pss_bytes = rollup.regions.items[0].use.pss_bytes;
    /* The program's path and the threads would wait for an exec lock too, and with no deadline. */
    if (!result.blocked || strcmp(read_result_lock(&result) ?: "", "mmap lock") == 0)
        process_info_read(&extras->info, extras->tid);
    if (!result.blocked)
        region_scan_list_threads(extras->pid, &extras->threads);
}

static struct read_result read_regions(struct reader *reader, struct region_scan *scan,
                                       struct extras *extras)
{
    const int64_t began_ns = clock_now_ns();
    struct worker *worker = worker_call_begin(read_extras, extras, sizeof *extras);
    const struct read_result result = maps_read(reader, extras->tid, "smaps", &scan->map);
    const int64_t now_ns = clock_now_ns();
    const int64_t timeout_ns = result.error ? SHORT_TIMEOUT_NS : TIMEOUT_NS + now_ns - began_ns;
    if (!worker && !result.error) {
        read_extras(extras);
    } else if (worker && !worker_call_end(worker, extras, sizeof *extras, now_ns + timeout_ns)) {
        worker_stop(worker);
        if (!result.error)
            process_info_read(&extras->info, extras->tid);
        vec_push(&scan->warnings, "its threads did not answer in time, so their stacks count as "
                                  "anonymous, and PSS may be low");
    }
    return result;
}

/* Only a 64-bit process has anything up there, and it always has its stack. */
static unsigned word_size_of(const struct region_map *map)
{
    if (vec_any(region, &map->regions, region->end > UINT32_MAX))
        return sizeof(uint64_t);
    return map->regions.count ? sizeof(uint32_t) : 0;
}

/* Unknown memory may also be the lesser part of a region that has another type. */
static bool may_have_header_in_swap(const struct region_map *map)
{
    vec_each (region, &map->regions) {
        uint64_t known_bytes = 0;
        for (size_t i = 0; i < region->part_count; i++) {
            const struct region_part *part = &map->parts.items[region->first_part + i];
            known_bytes += part->end - part->start;
        }
        if (region->use.swapped_bytes && region_is_blank(region) &&
            (region->type == REGION_ANONYMOUS || region->type == REGION_NAMED ||
             (region->part_count && known_bytes < region->end - region->start)))
            return true;
    }
    return false;
}

static void note_warnings(struct region_scan *scan, const struct page_reader *pages,
                          const struct region_evidence *evidence, size_t unsearched)
{
    const int error = pages->failure.error;
    const size_t unseen =
        vec_sum(thread, &evidence->threads, !thread->inside && thread->tid != evidence->pid);
    if (unseen)
        region_scan_warn(scan, "%zu thread%s did not show where its stack is", unseen,
                         unseen == 1 ? "" : "s each");
    if (unsearched)
        region_scan_warn(
            scan, "there is too much to search: %zu region%s may hold more of malloc's blocks",
            unsearched, plural(unsearched));
    if (error)
        region_scan_warn(scan,
                         "malloc's arenas and large blocks may count as anonymous: its "
                         "memory %s",
                         error == EACCES || error == EPERM ? "may not be read; run with sudo"
                                                           : "did not answer");
    else if (may_have_header_in_swap(&scan->map))
        vec_push(&scan->warnings,
                 "pages in swap are not read, so some of malloc's may count as anonymous");
    if (scan->info.virtual_bytes != scan->summary.total.use.virtual_bytes)
        vec_push(&scan->warnings, region_scan_maps_changed);
}

static void examine(struct reader *reader, struct region_scan *scan, struct extras *extras)
{
    struct region_map *map = &scan->map;
    struct page_reader pages = {.reader = reader, .tid = extras->tid, .page_size = scan->page_size};
    scan->word_size = word_size_of(map);
    CLEANUP(region_evidence_free)
    struct region_evidence evidence = {
        .pid = extras->pid,
        .shape = {.word_size = scan->word_size, .page_size = scan->page_size},
        .threads = extras->threads};
    extras->threads = (thread_stacks){0};
    region_scan_find_images(&pages, map, &evidence);
    region_scan_bound_stacks(&pages, map, &evidence);
    const size_t unsearched = region_scan_search_malloc(&pages, map, &evidence);
    regions_classify(map, &evidence);

    scan->summary = regions_summarize(map, scan->info.program);
    if (extras->has_pss)
        scan->summary.total.use.pss_bytes = extras->pss_bytes;
    note_warnings(scan, &pages, &evidence, unsearched);
    region_scan_check_deleted(reader, extras->tid, scan);
    if (scan->options.has_address)
        region_scan_locate(&pages, scan);
    if (scan->options.finds_sharers)
        region_scan_find_sharers(extras->tid, scan);
}

/* smaps just ends when the process exits or execs, so only afterwards is it known to be whole. */
static bool check_whole(struct region_scan *scan, pid_t tid, const struct task_stat *before)
{
    const struct process_label *process = &scan->process;
    struct task_stat stat;
    if (!proc_read_stat(process->id.pid, tid, &stat) || !stat.virtual_bytes ||
        !process_is_present(process->id))
        return process_fail_gone(process, &scan->error);
    if (tid == process->id.pid)
        text_copy(scan->process.name, sizeof process->name, stat.name);
    /*
     * The stack comes last, and is not there during an exec. Its start is 0 if we may not know it.
     */
    bool has_stack = false;
    for (size_t i = scan->map.regions.count; i-- > 0 && !has_stack;)
        has_stack = strcmp(scan->map.regions.items[i].path ?: "", "[stack]") == 0;
    const bool needs_none = stat.stack_start && stat.virtual_bytes == before->virtual_bytes;
    return (stat.stack_start == before->stack_start && (has_stack || needs_none)) ||
           fail(&scan->error, ERROR_AMBIGUOUS,
                "process %d (%s) keeps executing new programs; try again", process->id.pid,
                process->name);
}

static void take_scan(struct reader *reader, struct region_scan *scan)
{
    const pid_t pid = scan->process.id.pid, tid = proc_live_thread(pid);
    struct extras extras = {.pid = pid, .tid = tid};
    struct task_stat before = {0};
    proc_read_stat(pid, tid, &before);
    process_info_read_memory(&extras.info, tid);
    const struct read_result result = read_regions(reader, scan, &extras);
    scan->info = extras.info;
    scan->summary.total = (struct region_total){.label = "TOTAL",
                                                .is_rough = true,
                                                .use = {.virtual_bytes = scan->info.virtual_bytes,
                                                        .resident_bytes = scan->info.resident_bytes,
                                                        .swapped_bytes = scan->info.swapped_bytes}};
    if (result.error)
        process_fail_read(&scan->process, "the regions", &result, &scan->error);
    else if (check_whole(scan, tid, &before))
        examine(reader, scan, &extras);
    if (scan->error.kind)
        scan->map.regions.count = scan->warnings.count = 0;
    vec_free(&extras.threads);
}

struct region_scanner {
    struct process_label process;
    struct region_scan_options options;
    struct reader reader;
};

static void *perform(void *state, UNUSED const void *request)
{
    struct region_scanner *scanner = state;
    const int64_t start_ns = clock_now_ns();
    struct region_scan *scan =
        NEW(struct region_scan, .process = scanner->process, .options = scanner->options,
            .time_ns = clock_read_ns(CLOCK_REALTIME), .page_size = (uint64_t)getpagesize());
    for (int tries = 0; tries == 0 || (tries < TRIES && scan->error.kind == ERROR_AMBIGUOUS);
         tries++) {
        scan->error.kind = ERROR_NONE;
        if (tries)
            usleep(EXEC_TIME_US);
        take_scan(&scanner->reader, scan);
    }
    reader_shutdown(&scanner->reader);
    scan->cost_ns = clock_now_ns() - start_ns;
    return scan;
}

static void free_scanner(void *state)
{
    reader_close(&((struct region_scanner *)state)->reader);
    free(state);
}

struct job *region_scanner_start(struct loop *loop, const struct process_label *process,
                                 struct region_scan_options options,
                                 void (*receive)(void *owner, void *scan), void *owner)
{
    static const struct job_kind kind = {perform, free_scanner, region_scan_free};
    struct region_scanner *scanner = NEW(struct region_scanner, .process = *process,
                                         .options = options, .reader = {.timeout_ns = TIMEOUT_NS});
    return job_start(loop, &kind, scanner, receive, owner);
}
