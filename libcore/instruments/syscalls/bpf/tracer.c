/* System calls from BPF: reads what the programs produce. Nothing here waits for a target. */

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/epoll.h>

#include "libcore/base/varint.h"
#include "libcore/instruments/syscalls/bpf/decoder.h"
#include "libcore/instruments/syscalls/bpf/loader.h"
#include "libcore/linux/bpf/copy_plans.h"
#include "libcore/linux/bpf/ring.h"

enum { LARGEST_RECORD = 1 << 20 };

struct bpf_tracer {
    struct tracer tracer;
    struct skeleton programs;
    struct bpf_ring ring;
    struct bpf_decoder decoder;
    struct map busy;       /* the threads that were last seen in a call whose entry was sent */
    struct buffer listing; /* the last that the iterator gave */
    struct map held;       /* by tid, the entries in that */
    bool is_drained, may_sweep;
};

static struct bpf_tracer *self_of(struct tracer *tracer)
{
    return CONTAINER_OF(tracer, struct bpf_tracer, tracer);
}

static bool check(UNUSED const struct trace_plan *plan, struct error *error)
{
    return bpf_programs_are_allowed(error);
}

/* The ring itself is readable whenever it has records. This is only once a program has woken us. */
static void watch_ring(struct bpf_tracer *self)
{
    AUTO_CLOSE int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd >= 0 && epoll_ctl(fd, EPOLL_CTL_ADD, skeleton_map(&self->programs, "records"),
                             &(struct epoll_event){.events = EPOLLIN | EPOLLET}) == 0)
        self->tracer.wake_fd = take_fd(&fd);
}

static struct tracer *open_tracer(const struct trace_plan *plan, struct trace_sink sink,
                                  struct error *error)
{
    struct bpf_tracer *self =
        NEW(struct bpf_tracer, .tracer = {.kind = &bpf_tracer, .plan = plan, .sink = sink},
            .decoder.sink = sink);
    const bool is_open =
        bpf_programs_open(&self->programs, plan, sink.notices, error) &&
        (bpf_ring_map(&self->ring, skeleton_map(&self->programs, "records"), LARGEST_RECORD) ||
         fail(error, ERROR_FAILED, "cannot map BPF's buffer: %s", strerror(errno)));
    if (is_open && plan->stacks)
        watch_ring(self);
    return is_open ? &self->tracer : NULL;
}

static bool follow(struct tracer *tracer, pid_t pid, bool launched, struct error *error)
{
    return bpf_programs_mark(&self_of(tracer)->programs, pid, (struct wire_role){.followed = true},
                             launched) ||
           errno == ESRCH || errno == ENOENT ||
           fail(error, ERROR_FAILED, "cannot trace process %d: %s", pid, strerror(errno));
}

static void add_copy_plan(struct tracer *tracer, pid_t pid, const struct copy_plan *plan)
{
    copy_plans_add(&self_of(tracer)->programs, pid, plan, false);
}

static struct wire_counters read_counters(const struct bpf_tracer *self)
{
    struct wire_counters counts = {0};
    bpf_map_lookup_elem(skeleton_map(&self->programs, ".bss"), &(__u32){0}, &counts);
    return counts;
}

static bool work(struct tracer *tracer, UNUSED int64_t until_ns)
{
    struct bpf_tracer *self = self_of(tracer);
    if (tracer->wake_fd)
        epoll_wait(tracer->wake_fd, &(struct epoll_event){0}, 1, 0);
    self->is_drained = bpf_ring_read(&self->ring, bpf_decoder_take, &self->decoder);
    if (!self->is_drained)
        return true;
    self->may_sweep = true;
    const struct wire_counters counts = read_counters(self);
    bpf_decoder_note_lost(&self->decoder, counts.lost_calls);
    if (counts.has_multishot_results)
        event_notify(tracer->sink.notices,
                     "of a multishot io_uring operation only the last result is shown");
    return false;
}

static void add_usage(struct usage_sums *sums, const __u64 *usage)
{
    sums->switches += usage[WIRE_VOLUNTARY] + usage[WIRE_PREEMPTIONS];
    sums->preemptions += usage[WIRE_PREEMPTIONS];
    sums->faults += usage[WIRE_MINOR_FAULTS] + usage[WIRE_MAJOR_FAULTS];
    sums->major_faults += usage[WIRE_MAJOR_FAULTS];
    sums->ticks += usage[WIRE_USER_TICKS] + usage[WIRE_SYSTEM_TICKS];
    sums->system_ticks += usage[WIRE_SYSTEM_TICKS];
    sums->cpu_ns += usage[WIRE_CPU_NS];
    sums->alive_ns += usage[WIRE_CLOCK_NS];
}

static struct raw_thread thread_of(const struct wire_thread *wire)
{
    struct raw_thread thread = {
        .pid = (pid_t)wire->pid,
        .tid = (pid_t)wire->tid,
        .calls = wire->calls,
        .in_call = wire->in_call,
        .id = syscall_id(wire->number, wire->compat),
        .entered_ns = (int64_t)wire->entered_ns,
    };
    memcpy(thread.arguments, wire->arguments, sizeof wire->arguments);
    memcpy(thread.name, wire->name, sizeof wire->name);
    memcpy(thread.process_name, wire->process_name, sizeof wire->process_name);
    return thread;
}

/* If the thread moved on while it was copied, the copy may be torn. */
static void take_held(struct bpf_tracer *self, const struct wire_thread *wire, struct bytes *rest)
{
    const char *held = bytes_take(rest, sizeof(struct wire_call));
    const char *entered_ns = bytes_take(rest, sizeof wire->entered_ns);
    if (entered_ns && memcmp(entered_ns, &wire->entered_ns, sizeof wire->entered_ns) == 0)
        map_put(&self->held, wire->tid)->pointer = (void *)held;
}

/* The sums of those that have exited come first, so that one that exits now is not added twice. */
static void list_threads(struct tracer *tracer, raw_thread_list *threads, struct usage_sums *sums)
{
    struct bpf_tracer *self = self_of(tracer);
    if (sums)
        add_usage(sums, read_counters(self).exited_usage);
    skeleton_iterate(&self->programs, &self->listing);
    map_free(&self->busy);
    map_free(&self->held);
    struct bytes rest = bytes_of(self->listing.data, self->listing.size);
    for (const struct wire_thread *wire; (wire = (const void *)bytes_take(&rest, sizeof *wire));) {
        vec_push(threads, thread_of(wire));
        if (wire->is_sent)
            map_put(&self->busy, wire->tid);
        if (wire->is_held)
            take_held(self, wire, &rest);
        if (sums)
            add_usage(sums, wire->usage);
    }
    if (self->may_sweep)
        bpf_decoder_sweep(&self->decoder, &self->busy);
    self->may_sweep = false;
}

/* While records wait to be taken, the entry that we were sent may be of an earlier call. */
static bool describe(struct tracer *tracer, pid_t tid, struct raw_call *call)
{
    struct bpf_tracer *self = self_of(tracer);
    const struct wire_call *held = map_get(&self->held, (uint64_t)tid);
    return (held || (self->is_drained && map_find(&self->busy, (uint64_t)tid))) &&
           bpf_decoder_describe(&self->decoder, tid, held, call);
}

static void read_totals(struct tracer *tracer, struct call_tally *tally)
{
    const int fd = skeleton_map(&self_of(tracer)->programs, "totals");
    struct wire_totals_key key;
    struct wire_totals wire;
    for (const void *previous = NULL; bpf_map_get_next_key(fd, previous, &key) == 0;
         previous = &key) {
        if (bpf_map_lookup_elem(fd, &key, &wire) < 0 || wire.count == 0)
            continue;
        struct call_totals totals = {.count = wire.count,
                                     .cpu_ns = wire.cpu_ns,
                                     .wait_ns = wire.wait_ns,
                                     .max_ns = wire.max_ns};
        memcpy(totals.failures, wire.failures, sizeof wire.failures);
        memcpy(totals.latency.buckets, wire.buckets, sizeof wire.buckets);
        call_totals_merge(call_tally_of(tally, syscall_id(key.number, key.compat)), &totals);
    }
}

static void stop(struct tracer *tracer)
{
    skeleton_detach(&self_of(tracer)->programs);
}

const struct tracer_kind bpf_tracer = {
    .applies_scope = true,
    .counts_losses = true,
    .sees_rings = true,
    .check = check,
    .open = open_tracer,
    .follow = follow,
    .add_copy_plan = add_copy_plan,
    .work = work,
    .list_threads = list_threads,
    .describe = describe,
    .read_totals = read_totals,
    .stop = stop,
};
