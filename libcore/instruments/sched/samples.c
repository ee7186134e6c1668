/* Handles perf's records: processes and their mappings, page-ins, stacks and signposts. */

#include <errno.h>
#include <sys/stat.h>

#include "libcore/instruments/sched/sched_tracer.h"
#include "libcore/symbol/usdt.h"

enum { TAG_PAGE_IN, TAG_FIRST_SITE, TAG_SIGNPOST = TAG_FIRST_SITE + STACK_SITES };
enum { STACK_BYTES = 32 << 10, ATTACHMENTS_BETWEEN_SWEEPS = 32 };

static void take_plan(void *perf, pid_t pid, const struct copy_plan *plan)
{
    perf_add_copy_plan(perf, pid, plan);
}

/*
 * A tracepoint calls its probes in the order in which they were added. These are added before
 * those of tracefs, so a stack always comes just before the record that it belongs to. Calls need
 * the mappings of data too, since the place of the stack tells their ABI.
 */
void samples_open(struct sched_tracer *tracer)
{
    static const struct {
        const char *event, *filter;
        unsigned topic;
    } sites[STACK_SITES] = {
        [AT_BLOCKING] = {"sched/sched_switch", "prev_state & 3"},
        [AT_CALL] = {"raw_syscalls/sys_enter", NULL, TOPIC_CALLS},
        [AT_FAULT] = {"exceptions/page_fault_user", NULL, TOPIC_FAULTS},
    };
    tracer->perf = perf_new(&(struct perf_request){
        .counter = counter_find("major-faults", &(struct error){0}),
        .period = 1,
        .with_children = true,
        .is_bursty = tracer->options.stack_sites,
        .lacks_stacks = true,
        .with_data_maps = tracer->events.topics & (TOPIC_FAULTS | TOPIC_CALLS)});
    for (unsigned site = 0; site < STACK_SITES; site++)
        if (tracer->options.stack_sites >> site & 1 &&
            !(sites[site].topic & ~tracer->events.topics))
            perf_add_tracepoint(
                tracer->perf,
                &(struct perf_tracepoint){.tag = TAG_FIRST_SITE + site,
                                          .id = sched_events_id(&tracer->events, sites[site].event),
                                          .filter = sites[site].filter,
                                          .stack_bytes = STACK_BYTES,
                                          .with_kernel_stacks = site == AT_BLOCKING});
    if (tracer->options.stack_sites)
        tracer->follower.plans = (struct plan_sink){.take = take_plan, .context = tracer->perf};
}

static void arm(struct sched_tracer *tracer, int fd, uint64_t offset, const char *path,
                bool is_late)
{
    const struct trace_writer *writer = &tracer->writer;
    struct stat status = {0};
    fstat(fd, &status);
    if (map_put(&tracer->armed_files, hash_mix(status.st_dev, status.st_ino))->number++)
        return;
    if (reader_has_copied(fd))
        event_notify(writer->sink,
                     "the signposts in %s are not seen, since it is on a network or FUSE mount",
                     path);
    else if (!perf_add_uprobe(tracer->perf, TAG_SIGNPOST, fd, offset))
        event_notify(writer->sink, "the signposts in %s cannot be armed (%s)", path,
                     strerror(errno));
    else if (is_late)
        event_notify(writer->sink,
                     "the first signposts in %s may be missing; name it with --signposts-in", path);
}

/* Returns whether it has signposts. All of a file's signposts pass through one USDT probe. */
static bool arm_image(struct sched_tracer *tracer, const struct image *image, const char *path,
                      bool is_late)
{
    AUTO_VEC usdt_list probes = {0};
    const struct usdt_probe *site = NULL;
    usdt_read(image, &probes);
    vec_each (probe, &probes)
        if (strcmp(probe->provider, "auscult") == 0 && strcmp(probe->name, "signpost") == 0)
            site = probe;
    if (site)
        arm(tracer, image_fd(image), site->file_offset, path, is_late);
    return site;
}

bool samples_arm_file(struct sched_tracer *tracer, const char *path, struct error *error)
{
    struct read_result result;
    AUTO_FREE char *absolute = realpath(path, NULL);
    const int fd = absolute ? reader_open(&tracer->follower.unwinder.modules.reader, absolute, 0,
                                          1 << 26, &result)
                            : -1;
    struct image *image = fd < 0 ? NULL : image_open(fd);
    const bool has_any = image && arm_image(tracer, image, path, false);
    if (image)
        image_close(image);
    return has_any || fail(error, ERROR_UNFIT, "%s %s; give a program or library with signposts",
                           path, fd < 0 ? "cannot be opened" : "has no signposts");
}

void samples_arm_modules(struct sched_tracer *tracer, bool is_late)
{
    const struct module_cache *modules = &tracer->follower.unwinder.modules;
    for (; tracer->armed_modules < modules->items.count; tracer->armed_modules++) {
        const struct code_module *module = modules->items.items[tracer->armed_modules];
        if (module->image && tracer->events.topics & TOPIC_SIGNPOSTS)
            arm_image(tracer, module->image, module->module.path, is_late);
    }
}

void samples_reattach(struct sched_tracer *tracer, const struct task *task)
{
    const size_t count = ++tracer->privileged_execs;
    perf_follower_attach_again(&tracer->follower, task->pid);
    perf_enable_tracepoints(tracer->perf);
    samples_arm_modules(tracer, true);
    if (count % ATTACHMENTS_BETWEEN_SWEEPS == 0)
        perf_close_ended(tracer->perf);
    if (count == 1)
        event_notify(tracer->writer.sink,
                     "process %d (%s) gained privileges in an exec; such programs lack their first "
                     "stacks, page-ins and regions",
                     task->pid, task->name);
}

static void take_signpost(struct sched_tracer *tracer, const struct perf_record *record,
                          uint64_t thread)
{
    const struct registers *registers = &record->registers;
    struct trace_record signpost = {TRACE_SIGNPOST, record->cpu, .thread = thread,
                                    .count = 2 + SIGNPOST_VALUES};
    for (size_t i = 0; registers->abi && i < signpost.count; i++)
        signpost.values[i] = registers->values[registers->abi->arguments[i]];
    if (registers->abi && signpost.values[0] < SIGNPOST_KINDS)
        trace_writer_add(&tracer->writer, &signpost);
}

static void take_sample(struct sched_tracer *tracer, struct task *task,
                        const struct perf_record *record)
{
    const uint64_t thread = task_number(tracer, task);
    task->is_sampled = record->tag != TAG_SIGNPOST && record->tag != TAG_PAGE_IN;
    if (record->tag == TAG_SIGNPOST)
        take_signpost(tracer, record, thread);
    else if (task->is_sampled &&
             perf_follower_send_stack(&tracer->follower, record->pid, record,
                                      record->tag == TAG_FIRST_SITE + AT_BLOCKING))
        NOTE(&tracer->writer, TRACE_STACK, record->cpu, .thread = thread,
             TRACE_VALUES(record->tag - TAG_FIRST_SITE));
    else if (record->tag == TAG_PAGE_IN && tracer->events.topics & TOPIC_FAULTS)
        NOTE(&tracer->writer, TRACE_PAGE_IN, record->cpu, .thread = thread);
}

void samples_take(void *context, const struct perf_record *record)
{
    struct sched_tracer *tracer = context;
    const pid_t tid = record->kind == PERF_STARTED ? record->parent_tid : record->tid;
    struct task *task = map_get(&tracer->tasks_by_tid, (uint64_t)tid);
    tracer->writer.now_ns = record->time_ns;
    perf_follower_take(&tracer->follower, record);
    if (record->kind == PERF_SAMPLED && task_is_traced(task) && tracer->writer.round)
        take_sample(tracer, task, record);
    else if (record->kind == PERF_MAPPED)
        samples_arm_modules(tracer, tracer->writer.round);
    else if (record->kind == PERF_STARTED && task)
        task->child_tid = record->tid;
    else if (record->kind == PERF_EXITED && task)
        task->is_exiting = true;
    else if (record->kind == PERF_DROPPED)
        NOTE(&tracer->writer, TRACE_DROPPED, record->cpu, TRACE_VALUES(record->dropped));
}
