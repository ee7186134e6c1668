/* probe's source: it arms a set of probes, and passes on their hits or their counts. */

#include "libcore/base/text.h"
#include "libcore/collect/probing.h"
#include "libcore/source/probe/catalog.h"
#include "libcore/source/spaces.h"
#include "libcore/source/worker_source.h"

#define DRAINING_NS (10 * SECOND_NS)
#define NAP_NS (10 * MILLISECOND_NS)
#define COUNTING_PERIOD_NS (200 * MILLISECOND_NS)

enum { MAX_UNPOSTED_BYTES = 1 << 17 };

struct probe_run {
    struct postbag bag;
    struct arming arming;
    struct probing *probing;
    struct buffer hits;
    int64_t checked_ns;
    struct probing_status told;

    /* For stacks. */
    struct journal journal;
    struct perf *perf;
    struct spaces spaces;
};

static void post(struct probe_run *run, enum event_kind kind, const struct error *error)
{
    const int64_t offset_ns = run->journal.epoch_offset_ns;
    if (run->hits.size)
        postbag_add(&run->bag, &(struct event){EVENT_HITS, .hits = {offset_ns, run->hits.data,
                                                                    run->hits.size}});
    run->hits.size = 0;
    postbag_send(&run->bag, kind, clock_now_ns() + offset_ns, error);
}

static void take_change(void *spaces, const struct perf_record *record)
{
    spaces_take(spaces, record);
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
    if (run->arming.arms.items[hit->site].is_own)
        return;
    struct hit *copy = memcpy(add_hit(run), hit, HIT_SIZE(run->arming.shape));
    if (!stack)
        return;
    perf_look(run->perf);
    perf_drain_until(run->perf, (int64_t)hit->time_ns, take_change, &run->spaces);
    copy->has_stack = spaces_send_stack(&run->spaces, hit->pid, stack);
}

static bool check_up(struct probe_run *run, struct error *error)
{
    const struct probing_status status = probing_status(run->probing);
    probing_read_tallies(run->probing, &run->arming, (struct hit_taker){take_hit, run});
    if (status.lost > run->told.lost)
        postbag_add(&run->bag, &(struct event){EVENT_LOST, .count = status.lost - run->told.lost});
    const bool is_narrow = run->arming.targets.count && !run->arming.arms_everywhere &&
                           arming_has_user_probes(&run->arming);
    if (is_narrow && status.has_forked > run->told.has_forked)
        journal_tell(
            &run->journal,
            "a target has started another process, whose code is not probed; see --everywhere");
    if (is_narrow && status.has_new_leader > run->told.has_new_leader)
        journal_tell(&run->journal, "a target has exec'd in a later thread, and its code is probed "
                                    "no more; see --everywhere");
    if (status.has_new_privileges > run->told.has_new_privileges &&
        arming_needs_own_perf_events(&run->arming))
        journal_tell(&run->journal, "a target has run a setuid program, which has no timer and no "
                                    "stacks; give its pid once it runs");
    run->told = status;
    spaces_sweep(&run->spaces);
    postbag_add(
        &run->bag,
        &(struct event){EVENT_TICKS, clock_now_ns() + run->journal.epoch_offset_ns, .count = 1});
    return !status.is_disarmed ||
           fail(error, ERROR_FAILED, "the helper that held the probes was killed; try again");
}

/* Mappings are followed up to the time before which every hit has been taken. */
static bool take_turn(struct probe_run *run)
{
    const int64_t began_ns = clock_now_ns() - NAP_NS;
    const bool is_all = probing_read(run->probing, (struct hit_taker){take_hit, run});
    if (run->perf && is_all) {
        perf_look(run->perf);
        perf_drain_until(run->perf, began_ns, take_change, &run->spaces);
        run->journal.now_ns = began_ns;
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
    return check_up(run, error);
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
    postbag_add(&run->bag, &(struct event){EVENT_COST, .count = (uint64_t)least_ns / CALLS});
}

static bool begin(struct probe_run *run, struct error *error)
{
    const struct arming *arming = &run->arming;
    if (!(run->probing = probing_open(&run->arming, error)))
        return false;
    vec_each (arm, &arming->arms)
        if (arm->failure)
            journal_tell(
                &run->journal, "%s is left out, since the kernel refused to probe its %s (%s)",
                arm->function, arm->is_return ? "return" : "entry", strerror(arm->failure));
    if (arming->with_stacks) {
        run->spaces.wants_code = true;
        run->perf = perf_new(&(struct perf_request){counter_find("major-faults", error), UINT32_MAX,
                                                    .with_children = true, .lacks_stacks = true});
        if (!spaces_attach(&run->spaces, run->perf, &arming->targets, error))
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
    free(run);
}

static void run_main(struct worker *worker, void *state)
{
    struct probe_run *run = state;
    struct error error;
    run->bag.worker = worker;
    run->journal = (struct journal){{postbag_add, &run->bag}, clock_epoch_offset_ns()};
    spaces_init(&run->spaces, &run->journal);
    const bool succeeded = begin(run, &error) && keep_up(run, &error);
    probing_close(run->probing);
    perf_close(run->perf);
    spaces_free(&run->spaces);
    post(run, EVENT_END, succeeded ? NULL : &error);
    free_run(run);
}

static struct arm arm_of(const struct probe_wishes *wishes, const struct site *site)
{
    const struct probe *probe = &wishes->set->probes.items[site->probe];
    const bool needs_entry = probe->wants_entry || (wishes->pairs && probe->wants_return);
    struct arm arm = {probe->provider,
                      ((site->is_entry || site->is_for_loops) && needs_entry) ||
                          (site->leave && probe->wants_return),
                      site->leave,
                      probe->is_calibration,
                      probe->file,
                      site->file_offset,
                      site->semaphore,
                      site->number,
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
        run_main, free_run,
        "the probes are held up, by a process that has the same file and is stuck"};
    const struct probe_wishes *wishes = &request->probes;
    struct probe_run *run = alloc_zeroed(1, sizeof *run);
    struct arming *arming = &run->arming;
    *arming = (struct arming){.shape = wishes->set->shape,
                              .counts_only = wishes->counts_only,
                              .tallies = wishes->tallies,
                              .tallies_names = wishes->tallies_names,
                              .tallies_bins = wishes->tallies_bins,
                              .is_timed = wishes->is_timed || wishes->with_stacks,
                              .with_stacks = wishes->with_stacks,
                              .with_waits = wishes->with_waits,
                              .arms_everywhere = wishes->arms_everywhere};
    vec_each (site, &wishes->set->sites)
        vec_push(&arming->arms, arm_of(wishes, site));
    arming->with_frames = probe_set_has(wishes->set, is_paired_by_frames);
    vec_each (file, &wishes->set->files)
        vec_push(&arming->files, copy_fd(file->fd));
    vec_each (target, &targets->items) {
        vec_push(&arming->targets, target->process.id.pid);
        arming->launched = target->launched ? target->process.id.pid : 0;
    }
    return worker_source_open(kind, loop, sink, &plan, run, error);
}

const struct source_kind probe_source = {
    .name = "bpf",
    .subjects = SUBJECT_HITS,
    .open = open_source,
    .finish = worker_source_finish,
    .close = worker_source_close,
};
