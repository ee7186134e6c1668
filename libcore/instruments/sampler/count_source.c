/* Counts of events over a whole run, without samples. */

#include <errno.h>

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/base/worker.h"
#include "libcore/linux/perf/count.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/process_walk.h"
#include "libcore/session/source.h"

#define TIMEOUT_NS (5 * SECOND_NS)

/* All that the thread which opens them touches. If that is abandoned, this stays with it. */
struct counting {
    VEC(struct target) processes;
    bool is_wide, are_counters_named;
    char *cgroup;
    struct perf_count counts[COUNTER_COUNT];
    const char *obstacles[COUNTER_COUNT];
    struct error error;
};

struct counts_source {
    struct source source;
    struct loop *loop;
    struct event_sink sink;
    struct counting counting;
    struct watch *timer;
    int64_t began_ns;
    uint64_t earlier_counts[COUNTER_COUNT]; /* from while the others were being opened */
    cpu_list cpus;                          /* those that were online then */
};

static void add_descendants(struct counting *counting)
{
    AUTO_WALK struct process_walk walk = {0};
    vec_each (target, &counting->processes)
        process_walk_add(&walk, target->process.id.pid);
    for (struct target child = {0}; (child.process.id.pid = process_walk_next(&walk));)
        if (walk.depth > 0 && proc_read_name(child.process.id.pid, 0, child.process.name))
            vec_push(&counting->processes, child);
}

static bool attach(const struct counting *counting, struct perf_count *count, struct error *error)
{
    if (counting->is_wide)
        return perf_count_all(count, counting->cgroup, error);
    vec_each (target, &counting->processes)
        if (!perf_count_process(count, &target->process, target->launched, error) &&
            error->kind != ERROR_GONE)
            return false;
    return count->targets;
}

static void open_counts(void *data)
{
    struct counting *counting = data;
    struct error error;
    add_descendants(counting);
    for (size_t i = 0; i < COUNTER_COUNT && !counting->error.kind; i++) {
        struct perf_count *count = &counting->counts[i];
        if (!count->counter)
            continue;
        counting->obstacles[i] = i ? counter_obstacle(count->counter) : NULL;
        const bool is_needed = counting->are_counters_named || is_shortage(errno);
        if (counting->obstacles[i] ? is_needed && !counter_check(count->counter, &error)
                                   : !attach(counting, count, &error))
            counting->error = error;
    }
}

static void send_ready(void *context)
{
    struct counts_source *source = context;
    bool omits_kernel = false;
    cpu_list_online(&source->cpus);
    source->began_ns = clock_now_ns();
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        if (source->counting.counts[i].counter)
            source->earlier_counts[i] = perf_count_read(&source->counting.counts[i]).count;
    event_send(source->sink,
               (struct event){.kind = EVENT_READY, .time_ns = clock_read_ns(CLOCK_REALTIME)});
    /* The clock runs on in the kernel. */
    for (size_t i = 1; i < COUNTER_COUNT; i++)
        omits_kernel |= source->counting.counts[i].omits_kernel;
    if (omits_kernel)
        event_notify(source->sink, "events in the kernel are not counted; run with sudo");
}

/* Counts on threads follow them to any CPU. */
static void check_cpus(const struct counts_source *source)
{
    AUTO_VEC cpu_list cpus = {0};
    if (source->counting.is_wide && source->cpus.count && cpu_list_online(&cpus) &&
        (cpus.count != source->cpus.count ||
         memcmp(cpus.items, source->cpus.items, cpus.count * sizeof *cpus.items) != 0))
        event_notify(source->sink, "CPUs came online or went offline meanwhile; only those "
                                   "that were online at the start are counted");
}

static void send_readings(void *context)
{
    struct counts_source *source = context;
    struct counter_reading readings[COUNTER_COUNT] = {0};
    for (size_t i = 0; source->began_ns && i < COUNTER_COUNT; i++)
        if (source->counting.counts[i].counter)
            readings[i] = perf_count_read(&source->counting.counts[i]);
    const int64_t elapsed_ns = clock_now_ns() - source->began_ns;
    check_cpus(source);
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        struct counter_reading *reading = &readings[i];
        reading->obstacle = source->counting.obstacles[i] ?: reading->obstacle;
        reading->count -= MIN(source->earlier_counts[i], reading->count);
        reading->elapsed_ns = elapsed_ns;
        if (reading->counter)
            event_send(source->sink, (struct event){.kind = EVENT_READING, .reading = reading});
    }
    event_send(source->sink, (struct event){.kind = EVENT_END});
}

static void close_source(struct source *base)
{
    struct counts_source *source = CONTAINER_OF(base, struct counts_source, source);
    loop_cancel(&source->timer);
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        perf_count_close(&source->counting.counts[i]);
    vec_free(&source->counting.processes);
    vec_free(&source->cpus);
    free(source->counting.cgroup);
    free(source);
}

static struct source *open_source(const struct source_kind *kind, struct loop *loop,
                                  const struct source_request *request,
                                  const struct target_list *targets, struct event_sink sink,
                                  struct error *error)
{
    struct counts_source *source =
        NEW(struct counts_source, .source = {.kind = kind}, .loop = loop, .sink = sink);
    struct counting *counting = &source->counting;
    vec_each (target, &targets->items)
        vec_push(&counting->processes, *target);
    counting->is_wide = scope_is_open(&request->scope);
    counting->are_counters_named = request->counted;
    counting->cgroup = request->scope.cgroup ? alloc_text(request->scope.cgroup) : NULL;
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        counting->counts[i].counter =
            !request->counted || request->counted >> i & 1 ? &counters[i] : NULL;

    if (!worker_call(open_counts, counting, sizeof *counting, TIMEOUT_NS)) {
        *counting = (struct counting){0};
        error_set(&counting->error, ERROR_BLOCKED,
                  "a target is stuck in an exec, and takes no counter; see ptop --stuck");
    }
    if (counting->error.kind) {
        *error = counting->error;
        close_source(&source->source);
        return NULL;
    }
    source->timer = loop_timer(loop, 0, 0, (struct callback){send_ready, source});
    return &source->source;
}

static void finish_source(struct source *base)
{
    struct counts_source *source = CONTAINER_OF(base, struct counts_source, source);
    loop_cancel(&source->timer);
    source->timer = loop_timer(source->loop, 0, 0, (struct callback){send_readings, source});
}

const struct source_kind count_source = {
    .name = "perf",
    .open = open_source,
    .finish = finish_source,
    .close = close_source,
};
