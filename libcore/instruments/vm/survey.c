#include <errno.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/base/worker.h"
#include "libcore/instruments/vm/steps.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/process_info.h"
#include "libcore/process/target.h"

enum { TRIES = 3, EXEC_TIME_US = 10000 };
#define TIMEOUT_NS (1200 * MILLISECOND_NS)
#define SHORT_TIMEOUT_NS (150 * MILLISECOND_NS)

const char survey_maps_changed[] = "its mappings changed while they were read";

void survey_free(void *pointer)
{
    struct survey *survey = pointer;
    if (!survey)
        return;
    region_map_free(&survey->map);
    vec_free(&survey->warnings);
    vec_free(&survey->sharers);
    free(survey);
}

/* What is read on another thread while smaps is, since both are mostly the kernel's work. */
struct aside {
    pid_t pid, tid;
    bool has_pss;
    uint64_t pss_bytes;
    thread_stacks threads;
    struct process_info info;
};

/* smaps rounds each region's share down to a kibibyte, so their sum falls short of the whole. */
static void read_aside(void *data)
{
    struct aside *aside = data;
    AUTO_READER struct reader reader = {.timeout_ns = TIMEOUT_NS};
    AUTO_REGION_MAP struct region_map rollup = {0};
    const struct read_result result = maps_read(&reader, aside->tid, "smaps_rollup", &rollup);
    aside->has_pss = !result.error && rollup.regions.count == 1;
    if (aside->has_pss)
        aside->pss_bytes = rollup.regions.items[0].use.pss_bytes;
    /* The program's path and the threads would wait for an exec lock too, and with no deadline. */
    if (!result.blocked || strcmp(read_result_lock(&result) ?: "", "mmap lock") == 0)
        process_info_read(&aside->info, aside->tid);
    if (!result.blocked)
        survey_list_threads(aside->pid, &aside->threads);
}

static struct read_result read_regions(struct reader *reader, struct survey *survey,
                                       struct aside *aside)
{
    const int64_t began_ns = clock_now_ns();
    struct worker *worker = worker_call_begin(read_aside, aside, sizeof *aside);
    const struct read_result result = maps_read(reader, aside->tid, "smaps", &survey->map);
    const int64_t now_ns = clock_now_ns();
    const int64_t timeout_ns = result.error ? SHORT_TIMEOUT_NS : TIMEOUT_NS + now_ns - began_ns;
    if (!worker && !result.error) {
        read_aside(aside);
    } else if (worker && !worker_call_end(worker, aside, sizeof *aside, now_ns + timeout_ns)) {
        worker_stop(worker);
        if (!result.error)
            process_info_read(&aside->info, aside->tid);
        vec_push(&survey->warnings, "its threads did not answer in time, so their stacks count as "
                                    "anonymous, and PSS may be low");
    }
    return result;
}

/* Only a 64-bit process has anything up there, and it always has its stack. */
static unsigned word_size_of(const struct region_map *map)
{
    vec_each (region, &map->regions)
        if (region->end > UINT32_MAX)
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

static void note_warnings(struct survey *survey, const struct page_reader *pages,
                          const struct region_evidence *evidence, size_t unsearched)
{
    const int error = pages->failure.error;
    size_t unseen = 0;
    vec_each (thread, &evidence->threads)
        unseen += !thread->inside && thread->tid != evidence->pid;
    if (unseen)
        vec_push(&survey->warnings,
                 region_map_text(&survey->map, "%zu thread%s did not show where its stack is",
                                 unseen, unseen == 1 ? "" : "s each"));
    if (unsearched)
        vec_push(&survey->warnings,
                 region_map_text(
                     &survey->map,
                     "there is too much to search: %zu region%s may hold more of malloc's blocks",
                     unsearched, plural(unsearched)));
    if (error)
        vec_push(&survey->warnings,
                 region_map_text(&survey->map,
                                 "malloc's arenas and large blocks may count as anonymous: its "
                                 "memory %s",
                                 error == EACCES || error == EPERM
                                     ? "may not be read; run with sudo"
                                     : "did not answer"));
    else if (may_have_header_in_swap(&survey->map))
        vec_push(&survey->warnings,
                 "pages in swap are not read, so some of malloc's may count as anonymous");
    if (survey->info.virtual_bytes != survey->summary.total.use.virtual_bytes)
        vec_push(&survey->warnings, survey_maps_changed);
}

static void examine(struct reader *reader, struct survey *survey, struct aside *aside)
{
    struct region_map *map = &survey->map;
    struct page_reader pages = {reader, aside->tid, survey->page_size};
    survey->word_size = word_size_of(map);
    CLEANUP(region_evidence_free)
    struct region_evidence evidence = {
        aside->pid, {survey->word_size, survey->page_size}, .threads = aside->threads};
    aside->threads = (thread_stacks){0};
    survey_find_images(&pages, map, &evidence);
    survey_bound_stacks(&pages, map, &evidence);
    const size_t unsearched = survey_search_malloc(&pages, map, &evidence);
    regions_classify(map, &evidence);

    survey->summary = regions_summarize(map, survey->info.program);
    if (aside->has_pss)
        survey->summary.total.use.pss_bytes = aside->pss_bytes;
    note_warnings(survey, &pages, &evidence, unsearched);
    survey_check_deleted(reader, aside->tid, survey);
    if (survey->options.has_address)
        survey_locate(&pages, survey);
    if (survey->options.finds_sharers)
        survey_find_sharers(aside->tid, survey);
}

static struct region_total rough_total(const struct process_info *info)
{
    return (struct region_total){"TOTAL", .is_rough = true,
                                 .use = {.virtual_bytes = info->virtual_bytes,
                                         .resident_bytes = info->resident_bytes,
                                         .swapped_bytes = info->swapped_bytes}};
}

/* smaps just ends when the process exits or execs, so only afterwards is it known to be whole. */
static bool check_whole(struct survey *survey, pid_t tid, const struct task_stat *before)
{
    const struct process_label *process = &survey->process;
    struct task_stat stat;
    if (!proc_read_stat(process->id.pid, tid, &stat) || !stat.virtual_bytes ||
        !process_is_present(process->id))
        return process_fail_gone(process, &survey->error);
    if (tid == process->id.pid)
        text_copy(survey->process.name, sizeof process->name, stat.name);
    /*
     * The stack comes last, and is not there during an exec. Its start is 0 if we may not know it.
     */
    bool has_stack = false;
    for (size_t i = survey->map.regions.count; i-- > 0 && !has_stack;)
        has_stack = strcmp(survey->map.regions.items[i].path ?: "", "[stack]") == 0;
    const bool needs_none = stat.stack_start && stat.virtual_bytes == before->virtual_bytes;
    return (stat.stack_start == before->stack_start && (has_stack || needs_none)) ||
           fail(&survey->error, ERROR_AMBIGUOUS,
                "process %d (%s) keeps executing new programs; try again", process->id.pid,
                process->name);
}

static void take_survey(struct reader *reader, struct survey *survey)
{
    const pid_t pid = survey->process.id.pid, tid = proc_live_thread(pid);
    struct aside aside = {pid, tid};
    struct task_stat before = {0};
    proc_read_stat(pid, tid, &before);
    process_info_read_memory(&aside.info, tid);
    const struct read_result result = read_regions(reader, survey, &aside);
    survey->info = aside.info;
    survey->summary.total = rough_total(&survey->info);
    if (result.error)
        process_fail_read(&survey->process, "the regions", &result, &survey->error);
    else if (check_whole(survey, tid, &before))
        examine(reader, survey, &aside);
    if (survey->error.kind)
        survey->map.regions.count = survey->warnings.count = 0;
    vec_free(&aside.threads);
}

struct surveyor {
    struct process_label process;
    struct survey_options options;
    struct reader reader;
};

static void *perform(void *state, UNUSED const void *request)
{
    struct surveyor *surveyor = state;
    const int64_t start_ns = clock_now_ns();
    struct survey *survey =
        NEW(struct survey, .process = surveyor->process, .options = surveyor->options,
            .time_ns = clock_read_ns(CLOCK_REALTIME), .page_size = (uint64_t)getpagesize());
    for (int tries = 0; tries == 0 || (tries < TRIES && survey->error.kind == ERROR_AMBIGUOUS);
         tries++) {
        survey->error.kind = ERROR_NONE;
        if (tries)
            usleep(EXEC_TIME_US);
        take_survey(&surveyor->reader, survey);
    }
    reader_dismiss(&surveyor->reader);
    survey->cost_ns = clock_now_ns() - start_ns;
    return survey;
}

static void free_surveyor(void *state)
{
    reader_close(&((struct surveyor *)state)->reader);
    free(state);
}

struct job *surveyor_start(struct loop *loop, const struct process_label *process,
                           struct survey_options options,
                           void (*receive)(void *owner, void *survey), void *owner)
{
    static const struct job_kind kind = {perform, free_surveyor, survey_free};
    struct surveyor *surveyor = NEW(struct surveyor, *process, options, {.timeout_ns = TIMEOUT_NS});
    return job_start(loop, &kind, surveyor, receive, owner);
}
