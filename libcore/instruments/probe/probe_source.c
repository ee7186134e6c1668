/* probe's source: it attaches a set of probes, and passes on their hits or their counts. */

#include <errno.h>
#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/instruments/probe/catalog.h"
#include "libcore/instruments/probe/probing.h"
#include "libcore/session/worker_source.h"
#include "libcore/unwind/perf_follower.h"

#define DRAINING_NS (10 * SECOND_NS)
#define POLL_PERIOD_NS (10 * MILLISECOND_NS)
#define COUNTING_PERIOD_NS (200 * MILLISECOND_NS)

enum { MAX_UNSENT_BYTES = 1 << 17, MAX_NEW_ATTACHMENTS = 64 };

struct probe_run {
    struct batch_sender sender;
    struct attach_plan attach;
    struct probing *probing;
    struct buffer hits;
    int64_t checked_ns;
    struct probing_status reported;
    struct map reported_gaps; /* by kind and failure */
    struct map unreturned;    /* by a kernel function's entry site: entries less returns */

    /* For stacks. */
    struct trace_writer writer;
    struct perf *perf;
    struct perf_follower follower;
    size_t new_attachments; /* each takes descriptors for good */
};

static void send_batch(struct probe_run *run, enum event_kind kind, const struct error *error)
{
    const int64_t offset_ns = run->writer.epoch_offset_ns;
    if (run->hits.size)
        event_batch_add(&run->sender.batch,
                        &(struct event){EVENT_HITS, .hits = {.time_ns = offset_ns,
                                                             .bytes = run->hits.data,
                                                             .size = run->hits.size}});
    run->hits.size = 0;
    batch_sender_send(&run->sender, kind, clock_now_ns() + offset_ns, error);
}

static void take_change(void *follower, const struct perf_record *record)
{
    perf_follower_take(follower, record);
}

static struct hit *add_hit(struct probe_run *run)
{
    const size_t size = HIT_SIZE(run->attach.shape);
    if (run->hits.size > MAX_UNSENT_BYTES)
        send_batch(run, EVENT_CAUGHT_UP, NULL);
    struct hit *room = (void *)buffer_reserve(&run->hits, size);
    run->hits.size += size;
    return room;
}

static void take_hit(void *context, const struct hit *hit, const struct perf_record *stack)
{
    struct probe_run *run = context;
    const struct attach_point *point = &run->attach.points.items[hit->site];
    if (point->is_own)
        return;
    if (point->provider == PROVIDER_KERNEL) {
        const uint64_t count = hit->is_count ? hit->sums.count : 1;
        map_put(&run->unreturned, hit->site - point->is_return)->number +=
            point->is_return ? -count : count;
    }
    struct hit *copy = memcpy(add_hit(run), hit, HIT_SIZE(run->attach.shape));
    if (!stack)
        return;
    perf_refresh(run->perf);
    perf_drain_until(run->perf, (int64_t)hit->time_ns, take_change, &run->follower);
    copy->has_stack = perf_follower_send_stack(&run->follower, hit->pid, stack, false);
}

static void report_gap(struct probe_run *run, const struct probing_gap *gap)
{
    static const struct {
        const char *cause, *loss;
    } texts[] = {
        [GAP_IN_PERF_EVENTS] = {"a target has gained privileges in an exec",
                                "its first moments have no timer and no stacks"},
        [GAP_IN_USER_CODE] = {"a target has lost its first thread, or exec'd in a later one",
                              "its hits are missing for a moment; see --everywhere"},
        [GAP_IN_NEW_FILES] = {"the first thread of a target has exited",
                              "files that it loads from now on are not probed; see --everywhere"},
    };
    if (map_put(&run->reported_gaps, hash_mix(gap->kind, (uint64_t)gap->failure))->number++)
        return;
    if (gap->failure)
        event_notify(run->writer.sink, "%s, and could not be armed again (%s); give its pid anew",
                     texts[gap->kind].cause, strerror(gap->failure));
    else
        event_notify(run->writer.sink, "%s, so %s", texts[gap->kind].cause, texts[gap->kind].loss);
}

static void take_gaps(struct probe_run *run, bool is_last)
{
    AUTO_VEC gap_list gaps = {0};
    probing_take_gaps(run->probing, is_last, &gaps);
    vec_each (gap, &gaps) {
        const bool lacks_stacks = run->perf && gap->kind == GAP_IN_PERF_EVENTS && !is_last;
        if (lacks_stacks && run->new_attachments++ < MAX_NEW_ATTACHMENTS) {
            perf_refresh(run->perf);
            perf_drain_until(run->perf, clock_now_ns(), take_change, &run->follower);
            perf_follower_attach_again(&run->follower, gap->pid);
        } else if (lacks_stacks) {
            gap->failure = EMFILE;
        }
        report_gap(run, gap);
    }
}

/*
 * A kretprobe follows only a few calls at once, of all processes, and does not say what it missed.
 */
static void report_missing_returns(struct probe_run *run)
{
    map_each (slot, &run->unreturned) {
        const struct attach_point *point = &run->attach.points.items[slot->key + 1];
        if ((int64_t)slot->value.number > 0 && point->is_enabled && !point->failure)
            event_notify(run->writer.sink,
                         "no return was seen for %" PRIu64
                         " call%s of %s: still under way, or missed "
                         "by the kernel, which follows only a few at once",
                         slot->value.number, plural(slot->value.number), point->function);
    }
}

static bool report_status(struct probe_run *run, struct error *error)
{
    const struct probing_status status = probing_status(run->probing);
    probing_read_aggregates(run->probing);
    if (status.lost > run->reported.lost)
        event_batch_add(&run->sender.batch,
                        &(struct event){EVENT_LOST, .count = status.lost - run->reported.lost});
    if (attach_plan_is_of_targets_only(&run->attach) &&
        status.has_forked > run->reported.has_forked)
        event_notify(
            run->writer.sink,
            "a target has started another process, whose code is not probed; see --everywhere");
    run->reported = status;
    perf_follower_sweep(&run->follower);
    event_batch_add(
        &run->sender.batch,
        &(struct event){EVENT_TICKS, clock_now_ns() + run->writer.epoch_offset_ns, .count = 1});
    return !status.is_detached ||
           fail(error, ERROR_SHORTAGE, "the helper that held the probes was killed; try again");
}

/* Mappings are followed up to the time before which every hit has been taken. */
static bool drain_hits(struct probe_run *run)
{
    const int64_t began_ns = clock_now_ns() - POLL_PERIOD_NS / 5;
    const bool is_all = probing_read(run->probing);
    if (run->perf && is_all) {
        perf_refresh(run->perf);
        perf_drain_until(run->perf, began_ns, take_change, &run->follower);
        run->writer.now_ns = began_ns;
        perf_follower_offer_plans(&run->follower);
    }
    return is_all;
}

static bool poll_hits(struct probe_run *run, struct error *error)
{
    const int64_t period_ns = run->attach.options.counts_only ? COUNTING_PERIOD_NS
                              : run->perf                     ? POLL_PERIOD_NS / 5
                                                              : POLL_PERIOD_NS;
    for (bool is_all = true; !worker_is_stopping(run->sender.worker);) {
        AUTO_FREE void *request =
            worker_next_request(run->sender.worker, is_all ? clock_now_ns() + period_ns : 0);
        if (request)
            break;
        is_all = drain_hits(run);
        if (is_all)
            take_gaps(run, false);
        if (clock_now_ns() >= run->checked_ns + COUNTING_PERIOD_NS) {
            run->checked_ns = clock_now_ns();
            if (!report_status(run, error))
                return false;
        }
        if (run->hits.size || run->sender.batch.events.count)
            send_batch(run, EVENT_CAUGHT_UP, NULL);
    }
    probing_switch(run->probing, false);
    for (const int64_t end_ns = clock_now_ns() + DRAINING_NS;
         !drain_hits(run) && clock_now_ns() < end_ns;)
        continue;
    probing_read_unfinished(run->probing);
    take_gaps(run, true);
    const bool is_enabled = report_status(run, error);
    report_missing_returns(run);
    return is_enabled;
}

/* The least of several rounds, since any may be interrupted. */
static void calibrate(struct probe_run *run)
{
    enum { ROUNDS = 10, CALLS = 20 };
    int64_t least_ns = NEVER_NS;
    for (int round = 0; round < ROUNDS; round++) {
        const int64_t start_ns = clock_now_ns();
        for (int i = 0; i < CALLS; i++)
            catalog_calibration_call();
        least_ns = MIN(least_ns, clock_now_ns() - start_ns);
    }
    event_batch_add(&run->sender.batch,
                    &(struct event){EVENT_COST, .count = (uint64_t)least_ns / CALLS});
}

static void take_plan(void *probing, pid_t pid, const struct copy_plan *plan)
{
    probing_add_copy_plan(probing, pid, plan);
}

static bool begin(struct probe_run *run, struct error *error)
{
    const struct attach_plan *attach = &run->attach;
    if (!(run->probing = probing_open(&run->attach, (struct hit_sink){take_hit, run}, error)))
        return false;
    if (vec_any(point, &attach->points, point->is_enabled && point->needs_loaded_file))
        event_notify(run->writer.sink,
                     "a static probe is in a file whose segments share pages, so its hits end if "
                     "the target loads that file again, as by an exec");
    vec_each (point, &attach->points)
        if (point->failure)
            event_notify(
                run->writer.sink, "%s is left out, since the kernel refused to probe its %s (%s)",
                point->function, point->is_return ? "return" : "entry", strerror(point->failure));
    if (attach->options.with_stacks) {
        run->perf = perf_new(&(struct perf_request){.counter = counter_find("major-faults", error),
                                                    .period = UINT32_MAX,
                                                    .with_children = true,
                                                    .lacks_stacks = true});
        run->follower.plans = (struct plan_sink){.take = take_plan, .context = run->probing};
        if (!perf_follower_attach(&run->follower, run->perf, &attach->targets, error))
            return false;
    }
    if (attach->points.items[attach->points.count - 1].is_own)
        calibrate(run);
    probing_switch(run->probing, true);
    send_batch(run, EVENT_READY, NULL);
    return true;
}

static void free_run(void *state)
{
    struct probe_run *run = state;
    vec_each (fd, &run->attach.files)
        close_fd(fd);
    vec_free(&run->attach.files);
    vec_free(&run->attach.points);
    vec_free(&run->attach.targets);
    vec_free(&run->attach.family);
    buffer_free(&run->hits);
    map_free(&run->reported_gaps);
    map_free(&run->unreturned);
    free(run);
}

static void run_main(struct worker *worker, void *state)
{
    struct probe_run *run = state;
    struct error error;
    run->sender.worker = worker;
    run->writer = (struct trace_writer){.sink = {event_batch_add, &run->sender.batch},
                                        .epoch_offset_ns = clock_epoch_offset_ns()};
    perf_follower_init(&run->follower, &run->writer);
    const bool succeeded = begin(run, &error) && poll_hits(run, &error);
    probing_close(run->probing);
    perf_close(run->perf);
    unwinder_free(&run->follower.unwinder);
    send_batch(run, EVENT_END, succeeded ? NULL : &error);
    free_run(run);
}

static struct attach_point attach_point_of(const struct probe_options *options,
                                           const struct site *site)
{
    const struct probe *probe = &options->set->probes.items[site->probe];
    const bool needs_entry =
        probe->wants_entry ||
        ((options->pairs || probe->provider == PROVIDER_KERNEL) && probe->wants_return);
    struct attach_point point = {.provider = probe->provider,
                                 .is_enabled =
                                     ((site->is_entry || site->is_for_loops) && needs_entry) ||
                                     (site->exit_kind && probe->wants_return),
                                 .is_return = site->exit_kind,
                                 .is_own = probe->is_calibration,
                                 .needs_loaded_file = site->needs_loaded_file,
                                 .file = probe->file,
                                 .file_offset = site->file_offset,
                                 .semaphore = site->semaphore,
                                 .number = site->number,
                                 .plan = site->plan};
    point.plan.is_in_go_program = probe->is_in_go_program;
    text_copy(point.function, sizeof point.function, probe->point ?: probe->function);
    for (size_t i = 0; i < MAX_PROBE_ARGUMENTS; i++) {
        struct fetch *fetch = &point.plan.arguments[i];
        fetch->kind = probe->wanted >> i & 1 ? fetch->kind : FETCH_NONE;
        fetch->text = probe->wanted_as_text >> i & 1 && site->is_entry ? fetch->text ?: TEXT_OF_USER
                                                                       : TEXT_NONE;
    }
    return point;
}

static struct source *open_source(const struct source_kind *kind, struct loop *loop,
                                  const struct source_request *request,
                                  const struct target_list *targets, struct event_sink sink,
                                  struct error *error)
{
    static const struct worker_plan plan = {
        .run = run_main,
        .discard = free_run,
        .held_up = "the probes are held up, by a process that has the same file and is stuck"};
    const struct probe_options *options = &request->probes;
    struct probe_run *run = alloc_zeroed(1, sizeof *run);
    struct attach_plan *attach = &run->attach;
    *attach = (struct attach_plan){.shape = options->set->shape, .options = *options};
    attach->options.set = NULL;
    attach->options.is_timed |= options->with_stacks;
    vec_each (site, &options->set->sites)
        vec_push(&attach->points, attach_point_of(options, site));
    attach->with_frames =
        vec_any(probe, &options->set->probes,
                probe->provider == PROVIDER_PID && (probe->wants_return || probe->loops_to_start));
    vec_each (file, &options->set->files)
        vec_push(&attach->files, copy_fd(file->fd));
    vec_each (target, &targets->items) {
        vec_push(&attach->targets, target->process.id.pid);
        attach->launched = target->launched ? target->process.id.pid : 0;
    }
    return worker_source_open(kind, loop, sink, &plan, run, error);
}

const struct source_kind probe_source = {
    .name = "bpf",
    .open = open_source,
    .finish = worker_source_finish,
    .close = worker_source_close,
};
