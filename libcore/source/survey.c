#include "libcore/source/survey.h"

#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/collect/maps.h"
#include "libcore/collect/procfs.h"
#include "libcore/collect/target.h"
#include "libcore/symbol/image.h"

#define PATIENCE_NS SECOND_NS
enum { ELF_HEADERS_SIZE = 65536, POSITION_TRIES = 3 };

void survey_free(void *pointer)
{
    struct survey *survey = pointer;
    if (survey)
        region_map_free(&survey->map);
    free(survey);
}

/* Only files with code are opened. After one that does not answer, the rest stay plain files. */
static void find_images(struct reader *reader, pid_t tid, const struct region_map *map,
                        struct region_evidence *evidence)
{
    AUTO_MAP struct map tried = {0};
    struct read_result result = {0};
    vec_each (region, &map->regions) {
        if (!(region->protection & PROTECT_EXECUTE) || !region_has_file(region) || result.blocked ||
            map_put(&tried, hash_mix(region->device, region->inode))->number++)
            continue;
        struct image *image =
            image_open(maps_open_file(reader, tid, region, ELF_HEADERS_SIZE, &result));
        if (image)
            vec_push(&evidence->images,
                     (struct mapped_image){region->device, region->inode, *image_layout(image)});
        image_close(image);
    }
}

/* Only a thread that is off the CPU shows its stack pointer. */
static void find_stacks(pid_t pid, struct region_evidence *evidence)
{
    pid_list tids = {0};
    proc_list_threads(pid, &tids);
    vec_each (tid, &tids) {
        struct task_stat stat;
        struct task_position position = {.running = true};
        if (!proc_read_stat(pid, *tid, &stat))
            continue;
        for (int i = 0; i < POSITION_TRIES && position.running; i++)
            proc_read_position(pid, *tid, &position);
        struct thread_stack *stack =
            vec_push(&evidence->threads, (struct thread_stack){.tid = *tid, .sp = position.sp});
        text_copy(stack->name, sizeof stack->name, stat.name);
    }
    vec_free(&tids);
}

/* smaps rounds each region's share down to a kibibyte, so their sum falls short of the whole. */
static void correct_total_pss(struct reader *reader, pid_t tid, struct region_total *total)
{
    AUTO_REGION_MAP struct region_map rollup = {0};
    if (!maps_read(reader, tid, "smaps_rollup", &rollup).error && rollup.regions.count == 1)
        total->use.pss_bytes = rollup.regions.items[0].use.pss_bytes;
}

static bool take_survey(struct reader *reader, struct survey *survey)
{
    const pid_t pid = survey->process.id.pid, tid = proc_live_thread(pid);
    const struct read_result result = maps_read(reader, tid, "smaps", &survey->map);
    if (result.error)
        return process_fail_read(&survey->process, "the regions", &result, &survey->error);

    CLEANUP(region_evidence_free)
    struct region_evidence evidence = {.pid = pid, .page_size = survey->page_size};
    find_images(reader, tid, &survey->map, &evidence);
    find_stacks(pid, &evidence);
    regions_classify(&survey->map, &evidence);
    survey->summary = regions_summarize(&survey->map);
    correct_total_pss(reader, tid, &survey->summary.total);
    proc_read_link(proc_path(tid, 0, "exe").text, survey->program, sizeof survey->program);

    /* The file just ends when the process does, so only now is it known to have been whole. */
    struct task_stat stat;
    if (!proc_read_stat(pid, tid, &stat) || !stat.virtual_bytes ||
        !process_is_present(survey->process.id))
        return process_fail_gone(&survey->process, &survey->error);
    if (tid == pid)
        text_copy(survey->process.name, sizeof survey->process.name, stat.name);
    return true;
}

struct surveyor {
    struct process_label process;
    struct reader reader;
};

static void *perform(void *state, UNUSED const void *request)
{
    struct surveyor *surveyor = state;
    const int64_t start_ns = clock_now_ns();
    struct survey *survey =
        NEW(struct survey, .process = surveyor->process, .time_ns = clock_read_ns(CLOCK_REALTIME),
            .page_size = (uint64_t)getpagesize());
    take_survey(&surveyor->reader, survey);
    survey->cost_ns = clock_now_ns() - start_ns;
    return survey;
}

static void free_surveyor(void *state)
{
    reader_close(&((struct surveyor *)state)->reader);
    free(state);
}

struct errand *surveyor_start(struct loop *loop, const struct process_label *process,
                              void (*receive)(void *owner, void *survey), void *owner)
{
    static const struct errand_kind kind = {perform, free_surveyor, survey_free};
    struct surveyor *surveyor = NEW(struct surveyor, *process, {.patience_ns = PATIENCE_NS});
    return errand_start(loop, &kind, surveyor, receive, owner);
}
