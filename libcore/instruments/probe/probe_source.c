/* probe's source: it arms a set of probes, and passes on their hits or their counts. */

#include <errno.h>
#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/instruments/probe/catalog.h"
#include "libcore/instruments/probe/probing.h"
#include "libcore/instruments/probe/public.h"
#include "libcore/session/worker_source.h"
#include "libcore/unwind/perf_follower.h"

#define DRAINING_NS (10 * SECOND_NS)
#define NAP_NS (10 * MILLISECOND_NS)
#define COUNTING_PERIOD_NS (200 * MILLISECOND_NS)

enum { MAX_UNPOSTED_BYTES = 1 << 17, MAX_NEW_ATTACHMENTS = 64 };

struct probe_run {
    struct batch_sender bag;
    struct arming arming;
    struct probing *probing;
    struct buffer hits;
    int64_t checked_ns;
    struct probing_status told;
    struct map told_gaps; /* by kind and failure */
    struct map
        unreturned; /* by the entry site of a kernel function, its entries less its returns */

    /* For stacks. */
    struct trace_writer writer;
    struct perf *perf;
    struct perf_follower follower;
    size_t new_attachments; /* each takes descriptors for good */
};

static void post(struct probe_run *run, enum event_kind kind, const struct error *error)
{
    const int64_t offset_ns = run->writer.epoch_offset_ns;
    if (run->hits.size)
        batch_sender_add(&run->bag, &(struct event){EVENT_HITS, .hits = {offset_ns, run->hits.data,
                                                                         run->hits.size}});
    run->hits.size = 0;
    batch_sender_send(&run->bag, kind, clock_now_ns() + offset_ns, error);
}

static void take_change(void *follower, const struct perf_record *record)
{
    perf_follower_take(follower, record);
}

static struct hit *add_hit(struct probe_run *run)
{
    const size_t size = HIT_SIZE(run->arming.shape);
    if (run->hits.size > MAX_UNPOSTED_BYTES)
        post(run, EVENT_CAUGHT_UP, NULL);
    struct hit *room = (void *)buffer_reserve(&run->hits, size);
    run->hits.size += size;
    return room;
}

static void take_hit(void *context, const struct hit *hit, const struct perf_record *stack)
{
    struct probe_run *run = context;
    const struct arm *arm = &run->arming.arms.items[hit->site];
    if (arm->is_own)
        return;
    if (arm->provider == PROVIDER_KERNEL) {
        const uint64_t count = hit->is_count ? hit->sums.count : 1;
        map_put(&run->unreturned, hit->site - arm->is_return)->number +=
            arm->is_return ? -count : count;
    }
    struct hit *copy = memcpy(add_hit(run), hit, HIT_SIZE(run->arming.shape));
    if (!stack)
        return;
    perf_look(run->perf);
    perf_drain_until(run->perf, (int64_t)hit->time_ns, take_change, &run->follower);
    copy->has_stack = perf_follower_send_stack(&run->follower, hit->pid, stack);
}

static void tell_of_gap(struct probe_run *run, const struct probing_gap *gap)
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
    if (map_put(&run->told_gaps, hash_mix(gap->kind, (uint64_t)gap->failure))->number++)
        return;
    if (gap->failure)
        trace_writer_tell(&run->writer, "%s, and could not be armed again (%s); give its pid anew",
                          texts[gap->kind].cause, strerror(gap->failure));
    else
        trace_writer_tell(&run->writer, "%s, so %s", texts[gap->kind].cause, texts[gap->kind].loss);
}

static void take_gaps(struct probe_run *run, bool is_last)
{
    gap_list gaps = {0};
    probing_take_gaps(run->probing, &run->arming, is_last, &gaps);
    vec_each (gap, &gaps) {
        const bool lacks_stacks = run->perf && gap->kind == GAP_IN_PERF_EVENTS && !is_last;
        if (lacks_stacks && run->new_attachments++ < MAX_NEW_ATTACHMENTS) {
            perf_look(run->perf);
            perf_drain_until(run->perf, clock_now_ns(), take_change, &run->follower);
            perf_follower_attach_again(&run->follower, gap->pid);
        } else if (lacks_stacks) {
            gap->failure = EMFILE;
        }
        tell_of_gap(run, gap);
    }
    vec_free(&gaps);
}

/*
 * A kretprobe follows only a few calls at once, of all processes, and does not say what it missed.
 */
static void tell_of_missing_returns(struct probe_run *run)
{
    map_each (slot, &run->unreturned) {
        const struct arm *arm = &run->arming.arms.items[slot->key + 1];
        if ((int64_t)slot->value.number > 0 && arm->is_armed && !arm->failure)
            trace_writer_tell(&run->writer,
                              "no return was seen for %" PRIu64
                              " call%s of %s: still under way, or missed "
                              "by the kernel, which follows only a few at once",
                              slot->value.number, plural(slot->value.number), arm->function);
    }
}

static bool check_up(struct probe_run *run, struct error *error)
{
    const struct probing_status status = probing_status(run->probing);
    probing_read_tallies(run->probing, &run->arming, (struct hit_taker){take_hit, run});
    if (status.lost > run->told.lost)
        batch_sender_add(&run->bag,
                         &(struct event){EVENT_LOST, .count = status.lost - run->told.lost});
    if (arming_is_of_targets_only(&run->arming) && status.has_forked > run->told.has_forked)
        trace_writer_tell(
            &run->writer,
            "a target has started another process, whose code is not probed; see --everywhere");
    run->told = status;
    perf_follower_sweep(&run->follower);
    batch_sender_add(
        &run->bag,
        &(struct event){EVENT_TICKS, clock_now_ns() + run->writer.epoch_offset_ns, .count = 1});
    return !status.is_disarmed ||
           fail(error, ERROR_SHORTAGE, "the helper that held the probes was killed; try again");
}

/* Mappings are followed up to the time before which every hit has been taken. */
static bool take_turn(struct probe_run *run)
{
    const int64_t began_ns = clock_now_ns() - NAP_NS;
    const bool is_all = probing_read(run->probing, (struct hit_taker){take_hit, run});
    if (run->perf && is_all) {
        perf_look(run->perf);
        perf_drain_until(run->perf, began_ns, take_change, &run->follower);
        run->writer.now_ns = began_ns;
    }
    return is_all;
}

static bool keep_up(struct probe_run *run, struct error *error)
{
    const int64_t nap_ns = run->arming.counts_only ? COUNTING_PERIOD_NS
                           : run->perf             ? NAP_NS / 5
                                                   : NAP_NS;
    for (bool is_all = true; !worker_is_stopping(run->bag.worker);) {
        AUTO_FREE void *order =
            worker_next_request(run->bag.worker, is_all ? clock_now_ns() + nap_ns : 0);
        if (order)
            break;
        is_all = take_turn(run);
        if (is_all)
            take_gaps(run, false);
        if (clock_now_ns() >= run->checked_ns + COUNTING_PERIOD_NS) {
            run->checked_ns = clock_now_ns();
            if (!check_up(run, error))
                return false;
        }
        if (run->hits.size || run->bag.batch)
            post(run, EVENT_CAUGHT_UP, NULL);
    }
    probing_switch(run->probing, false);
    for (const int64_t end_ns = clock_now_ns() + DRAINING_NS;
         !take_turn(run) && clock_now_ns() < end_ns;)
        continue;
    probing_read_unfinished(run->probing, (struct hit_taker){take_hit, run});
    take_gaps(run, true);
    const bool is_armed = check_up(run, error);
    tell_of_missing_returns(run);
    return is_armed;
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
    batch_sender_add(&run->bag, &(struct event){EVENT_COST, .count = (uint64_t)least_ns / CALLS});
}

static bool begin(struct probe_run *run, struct error *error)
{
    const struct arming *arming = &run->arming;
    if (!(run->probing = probing_open(&run->arming, error)))
        return false;
    bool needs_loaded_file = false;
    vec_each (arm, &arming->arms)
        needs_loaded_file |= arm->is_armed && arm->needs_loaded_file;
    if (needs_loaded_file)
        trace_writer_tell(
            &run->writer,
            "a static probe is in a file whose segments share pages, so its hits end if "
            "the target loads that file again, as by an exec");
    vec_each (arm, &arming->arms)
        if (arm->failure)
            trace_writer_tell(
                &run->writer, "%s is left out, since the kernel refused to probe its %s (%s)",
                arm->function, arm->is_return ? "return" : "entry", strerror(arm->failure));
    if (arming->with_stacks) {
        run->perf = perf_new(&(struct perf_request){.counter = counter_find("major-faults", error),
                                                    .period = UINT32_MAX,
                                                    .with_children = true,
                                                    .lacks_stacks = true});
        if (!perf_follower_attach(&run->follower, run->perf, &arming->targets, error))
            return false;
    }
    if (arming->arms.items[arming->arms.count - 1].is_own)
        calibrate(run);
    probing_switch(run->probing, true);
    post(run, EVENT_READY, NULL);
    return true;
}

static void free_run(void *state)
{
    struct probe_run *run = state;
    vec_each (fd, &run->arming.files)
        close_fd(fd);
    vec_free(&run->arming.files);
    vec_free(&run->arming.arms);
    vec_free(&run->arming.targets);
    vec_free(&run->arming.family);
    buffer_free(&run->hits);
    map_free(&run->told_gaps);
    map_free(&run->unreturned);
    free(run);
}

static void run_main(struct worker *worker, void *state)
{
    struct probe_run *run = state;
    struct error error;
    run->bag.worker = worker;
    run->writer = (struct trace_writer){.sink = {batch_sender_add, &run->bag},
                                        .epoch_offset_ns = clock_epoch_offset_ns()};
    perf_follower_init(&run->follower, &run->writer);
    const bool succeeded = begin(run, &error) && keep_up(run, &error);
    probing_close(run->probing);
    perf_close(run->perf);
    unwinder_free(&run->follower.unwinder);
    post(run, EVENT_END, succeeded ? NULL : &error);
    free_run(run);
}

static struct arm arm_of(const struct probe_options *options, const struct site *site)
{
    const struct probe *probe = &options->set->probes.items[site->probe];
    const bool needs_entry =
        probe->wants_entry ||
        ((options->pairs || probe->provider == PROVIDER_KERNEL) && probe->wants_return);
    struct arm arm = {.provider = probe->provider,
                      .is_armed = ((site->is_entry || site->is_for_loops) && needs_entry) ||
                                  (site->leave && probe->wants_return),
                      .is_return = site->leave,
                      .is_own = probe->is_calibration,
                      .needs_loaded_file = site->needs_loaded_file,
                      .file = probe->file,
                      .file_offset = site->file_offset,
                      .semaphore = site->semaphore,
                      .number = site->number,
                      .plan = site->plan};
    arm.plan.is_in_go_program = probe->is_in_go_program;
    text_copy(arm.function, sizeof arm.function, probe->point ?: probe->function);
    for (size_t i = 0; i < MAX_PROBE_ARGUMENTS; i++) {
        struct fetch *fetch = &arm.plan.arguments[i];
        fetch->kind = probe->wanted >> i & 1 ? fetch->kind : FETCH_NONE;
        fetch->text = probe->wanted_as_text >> i & 1 && site->is_entry ? fetch->text ?: TEXT_OF_USER
                                                                       : TEXT_NONE;
    }
    return arm;
}

static bool is_paired_by_frames(const struct probe *probe)
{
    return probe->provider == PROVIDER_PID && (probe->wants_return || probe->loops_to_start);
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
    struct arming *arming = &run->arming;
    *arming = (struct arming){.shape = options->set->shape,
                              .counts_only = options->counts_only,
                              .tallies = options->tallies,
                              .tallies_names = options->tallies_names,
                              .tallies_bins = options->tallies_bins,
                              .is_timed = options->is_timed || options->with_stacks,
                              .with_stacks = options->with_stacks,
                              .with_waits = options->with_waits,
                              .arms_everywhere = options->arms_everywhere};
    vec_each (site, &options->set->sites)
        vec_push(&arming->arms, arm_of(options, site));
    arming->with_frames = probe_set_has(options->set, is_paired_by_frames);
    vec_each (file, &options->set->files)
        vec_push(&arming->files, copy_fd(file->fd));
    vec_each (target, &targets->items) {
        vec_push(&arming->targets, target->process.id.pid);
        arming->launched = target->launched ? target->process.id.pid : 0;
    }
    return worker_source_open(kind, loop, sink, &plan, run, error);
}

const struct source_kind probe_source = {
    .name = "bpf",
    .stream_types = STREAM_HITS,
    .open = open_source,
    .finish = worker_source_finish,
    .close = worker_source_close,
};
