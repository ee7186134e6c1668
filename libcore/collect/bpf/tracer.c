/* System calls from BPF: reads what the programs produce. Nothing here waits for a target. */

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/collect/bpf/decoder.h"
#include "libcore/collect/bpf/loader.h"

enum { RECORDS_PER_TURN = 16384 };

struct bpf_tracer {
    struct tracer tracer;
    struct bpf_programs programs;
    struct ring_buffer *ring;
    struct bpf_decoder decoder;
    struct map busy; /* the threads that were last seen in a call whose entry was sent */
    size_t turn_left;
    bool may_sweep;
};

static struct bpf_tracer *self_of(struct tracer *tracer)
{
    return CONTAINER_OF(tracer, struct bpf_tracer, tracer);
}

static int take_record(void *context, void *record, size_t size)
{
    struct bpf_tracer *self = context;
    bpf_decoder_take(&self->decoder, record, size);
    return --self->turn_left ? 0 : -EAGAIN;
}

static bool check(UNUSED const struct trace_plan *plan, struct error *error)
{
    return bpf_programs_are_allowed(error);
}

static void close_tracer(struct tracer *tracer)
{
    struct bpf_tracer *self = self_of(tracer);
    ring_buffer__free(self->ring);
    bpf_programs_close(&self->programs);
    bpf_decoder_free(&self->decoder);
    map_free(&self->busy);
    free(self);
}

static struct tracer *open_tracer(const struct trace_plan *plan, struct trace_sink sink,
                                  struct error *error)
{
    struct bpf_tracer *self =
        NEW(struct bpf_tracer, .tracer = {&bpf_tracer, plan, sink}, .decoder.sink = sink);
    if (bpf_programs_open(&self->programs, plan, error)) {
        self->ring =
            ring_buffer__new(bpf_programs_map(&self->programs, "records"), take_record, self, NULL);
        if (!self->ring)
            error_set(error, ERROR_FAILED, "cannot map BPF's buffer: %s", strerror(errno));
    }
    if (!self->ring) {
        close_tracer(&self->tracer);
        return NULL;
    }
    if (self->programs.lacks_disks)
        sink.notice(sink.context, "disk I/O is missing: this kernel has no tracepoints for it");
    return &self->tracer;
}

static bool follow(struct tracer *tracer, pid_t pid, bool launched, struct error *error)
{
    return bpf_programs_mark(&self_of(tracer)->programs, pid, (struct wire_role){.followed = true},
                             launched) ||
           errno == ESRCH || errno == ENOENT ||
           fail(error, ERROR_FAILED, "cannot trace process %d: %s", pid, strerror(errno));
}

static struct wire_counters read_counters(const struct bpf_tracer *self)
{
    struct wire_counters counters = {0};
    bpf_map_lookup_elem(bpf_programs_map(&self->programs, ".bss"), &(__u32){0}, &counters);
    return counters;
}

static bool work(struct tracer *tracer, UNUSED int64_t until_ns)
{
    struct bpf_tracer *self = self_of(tracer);
    self->turn_left = RECORDS_PER_TURN;
    ring_buffer__consume(self->ring);
    if (self->turn_left == 0)
        return true;
    self->may_sweep = true;
    bpf_decoder_note_lost(&self->decoder, read_counters(self).lost_calls);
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

static void read_iterator(const struct bpf_tracer *self, struct buffer *bytes)
{
    enum { STEP = 32768 };
    AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(self->programs.thread_lister));
    /* The iterator gives EAGAIN after a long stretch of tasks without output. */
    for (ssize_t size; fd >= 0 && (size = read(fd, buffer_reserve(bytes, STEP), STEP)) != 0;) {
        if (size < 0 && errno != EAGAIN)
            break;
        bytes->size += (size_t)MAX(size, 0);
    }
}

/* The sums of those that have exited come first, so that one that exits now is not added twice. */
static void list_threads(struct tracer *tracer, raw_thread_list *threads, struct usage_sums *sums)
{
    struct bpf_tracer *self = self_of(tracer);
    const struct wire_counters counters = read_counters(self);
    AUTO_BUFFER struct buffer bytes = {0};
    read_iterator(self, &bytes);
    map_free(&self->busy);
    if (sums)
        add_usage(sums, counters.exited_usage);
    for (size_t i = 0; i < bytes.size / sizeof(struct wire_thread); i++) {
        const struct wire_thread *wire = (const struct wire_thread *)bytes.data + i;
        struct raw_thread *thread = vec_push(threads, (struct raw_thread){
                                                          .pid = (pid_t)wire->pid,
                                                          .tid = (pid_t)wire->tid,
                                                          .calls = wire->calls,
                                                          .in_call = wire->in_call,
                                                          .id = syscall_id(wire->number, wire->compat),
                                                          .entered_ns = (int64_t)wire->entered_ns,
                                                      });
        memcpy(thread->arguments, wire->arguments, sizeof wire->arguments);
        memcpy(thread->name, wire->name, sizeof wire->name);
        memcpy(thread->process_name, wire->process_name, sizeof wire->process_name);
        if (wire->entered_ns && !wire->entry_lost)
            map_put(&self->busy, wire->tid);
        if (sums)
            add_usage(sums, wire->usage);
    }
    if (self->may_sweep)
        bpf_decoder_sweep(&self->decoder, &self->busy);
    self->may_sweep = false;
}

/* While records wait to be taken, the entry that we hold may be of an earlier call. */
static bool describe(struct tracer *tracer, pid_t tid, struct raw_call *call)
{
    struct bpf_tracer *self = self_of(tracer);
    return self->turn_left && map_find(&self->busy, (uint64_t)tid) &&
           bpf_decoder_describe(&self->decoder, tid, call);
}

static void read_totals(struct tracer *tracer, struct totals_sink sink)
{
    const int fd = bpf_programs_map(&self_of(tracer)->programs, "totals");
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
        sink.add(sink.context, syscall_id(key.number, key.compat), &totals);
    }
}

static void stop(struct tracer *tracer)
{
    bpf_programs_detach(&self_of(tracer)->programs);
}

const struct tracer_kind bpf_tracer = {
    .applies_scope = true,
    .sees_rings = true,
    .check = check,
    .open = open_tracer,
    .follow = follow,
    .work = work,
    .list_threads = list_threads,
    .describe = describe,
    .read_totals = read_totals,
    .stop = stop,
    .close = close_tracer,
};
