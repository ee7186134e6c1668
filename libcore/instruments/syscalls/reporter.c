#include "libcore/instruments/syscalls/reporter.h"

#include <stdio.h>

#include "libcore/base/text.h"
#include "libcore/linux/proc/mounts.h"
#include "libcore/linux/proc/real_path.h"

enum { MAX_NOTICES = 64 };
#define OFFSET_REFRESH_NS SECOND_NS

static void take_notice(void *context, const struct event *event)
{
    struct reporter *reporter = context;
    const size_t count = reporter->notices.entries.count;
    if (event->kind != EVENT_NOTICE || count > MAX_NOTICES ||
        intern(&reporter->notices, event->text, strlen(event->text)) < count)
        return;
    send_queue_add(
        reporter->queue,
        (struct event){.kind = EVENT_NOTICE,
                       .time_ns = clock_read_ns(CLOCK_REALTIME),
                       .text = count < MAX_NOTICES ? event->text : "further notices are left out"});
}

void reporter_init(struct reporter *reporter, const struct tracer_kind *kind,
                   const struct trace_plan *plan, const struct call_filter *filter,
                   struct send_queue *queue)
{
    *reporter = (struct reporter){
        .kind = kind,
        .plan = plan,
        .filter = filter,
        .queue = queue,
        .stacks = plan->stacks ? call_stacks_new((struct event_sink){take_notice, reporter}) : NULL,
        .epoch_offset_ns = clock_epoch_offset_ns(),
    };
    peer_resolver_init(&reporter->ends, &plan->ours);
}

static const char *device_name(struct reporter *reporter, uint64_t number)
{
    union map_value *slot = map_put(&reporter->device_names, number);
    return slot->pointer ?: (slot->pointer = block_device_name(number));
}

/* The wall clock may be set while we run. Reading it for each call would blur their order. */
static int64_t since_1970(struct reporter *reporter, int64_t time_ns)
{
    if (time_ns > reporter->offset_read_ns + OFFSET_REFRESH_NS) {
        const int64_t offset_ns = clock_epoch_offset_ns();
        if (llabs(offset_ns - reporter->epoch_offset_ns) > 10 * MILLISECOND_NS)
            reporter->epoch_offset_ns = offset_ns;
        reporter->offset_read_ns = time_ns;
    }
    return time_ns + reporter->epoch_offset_ns;
}

/* A call that takes a name has it as the program gave it, which may be through links. */
static bool passes_by_links(const struct call_filter *filter, const struct file_call *call)
{
    struct call_filter others = *filter;
    others.paths.count = 0;
    if (!(call->classes & CLASS_PATHNAME) || !call_filter_passes(&others, call))
        return false;
    struct file_call resolved = *call;
    for (size_t i = 0; i < COUNT_OF(call->paths); i++) {
        AUTO_BUFFER struct buffer real = {0};
        if (!call->paths[i].text || !real_path_find_cached(call->paths[i].text, &real))
            continue;
        resolved.paths[0].text = buffer_text(&real);
        if (call_filter_passes(filter, &resolved))
            return true;
    }
    return false;
}

static void report(struct reporter *reporter, const struct raw_call *raw)
{
    struct file_call call;
    call_decode(&reporter->decoder, raw, &call);
    if (raw->blocked)
        call.blocked_ns = clock_now_ns() - raw->time_ns;
    peer_resolver_note(&reporter->ends, raw);
    if (!call_filter_passes(reporter->filter, &call) && !passes_by_links(reporter->filter, &call))
        return;
    if (!send_queue_has_room(reporter->queue)) {
        reporter->queue->lost += !raw->blocked;
        return;
    }
    peer_resolver_complete(&reporter->ends, raw, &call);
    if (raw->id.table == TABLE_DISK)
        call.device = device_name(reporter, reporter->decoder.device);
    if (reporter->stacks && raw->registers)
        call_stacks_name(reporter->stacks, raw, &call);
    call.time_ns = since_1970(reporter, call.time_ns);
    send_queue_add(reporter->queue, (struct event){.kind = EVENT_CALL, .call = &call});
}

static void take_call(void *context, struct raw_call *raw)
{
    struct reporter *reporter = context;
    const struct trace_plan *plan = reporter->plan;
    if (!reporter->kind->applies_scope &&
        scope_excludes(&plan->scope, raw->pid, raw->process_name ?: ""))
        return;
    if (plan->totals) {
        call_tally_add(&reporter->tally, raw);
        return;
    }
    if (!reporter->kind->sees_rings && text_after(syscall_find(raw->id)->name ?: "", "io_uring_"))
        take_notice(reporter, &(struct event){.kind = EVENT_NOTICE, .text = RING_NOTICE});
    if (trace_plan_wants(plan, raw->id))
        report(reporter, raw);
}

static void take_lost(void *context, uint64_t calls)
{
    const struct reporter *reporter = context;
    reporter->queue->lost += calls;
}

static void take_code(void *context, const struct code_change *change)
{
    const struct reporter *reporter = context;
    if (reporter->stacks)
        call_stacks_change(reporter->stacks, change);
}

static bool has_runtime(void *context, pid_t pid)
{
    const struct reporter *reporter = context;
    return reporter->stacks && call_stacks_has_runtime(reporter->stacks, pid);
}

struct trace_sink reporter_sink(struct reporter *reporter)
{
    return (struct trace_sink){.call = take_call,
                               .lost = take_lost,
                               .code = take_code,
                               .has_runtime = has_runtime,
                               .context = reporter,
                               .notices = {take_notice, reporter}};
}

/* The kernel only samples system time, so in a short run the sum over the calls is more exact. */
static struct thread_usage usage_of(const struct usage_sums *sums, uint64_t cpu_in_calls_ns)
{
    const double share = sums->ticks ? (double)sums->system_ticks / (double)sums->ticks : 0;
    const uint64_t system_ns = MAX((uint64_t)(share * (double)sums->cpu_ns), cpu_in_calls_ns);
    return (struct thread_usage){
        .switches = (int64_t)sums->switches,
        .preemptions = (int64_t)sums->preemptions,
        .faults = sums->lacks_faults ? -1 : (int64_t)sums->faults,
        .major_faults = sums->lacks_major_faults ? -1 : (int64_t)sums->major_faults,
        .cpu_ns = (int64_t)sums->cpu_ns,
        .system_ns = (int64_t)MIN(system_ns, sums->cpu_ns),
        .alive_ns = (int64_t)MAX(sums->alive_ns, sums->cpu_ns),
    };
}

void reporter_send_totals(struct reporter *reporter, struct tracer *tracer,
                          const struct thread_call *threads, size_t thread_count,
                          const struct usage_sums *sums)
{
    if (tracer->kind->read_totals) {
        call_tally_free(&reporter->tally);
        tracer->kind->read_totals(tracer, &reporter->tally);
    }
    AUTO_VEC VEC(struct call_totals) totals = {0};
    uint64_t cpu_in_calls_ns = 0;
    map_each (slot, &reporter->tally.by_id)
        cpu_in_calls_ns += vec_push(&totals, ((struct tally *)slot->value.pointer)->totals)->cpu_ns;
    const struct syscall_totals syscall_totals = {
        .time_ns = clock_read_ns(CLOCK_REALTIME),
        .elapsed_ns = clock_now_ns() - reporter->began_ns,
        .totals = totals.items,
        .total_count = totals.count,
        .threads = threads,
        .thread_count = thread_count,
        .usage = usage_of(sums, cpu_in_calls_ns),
    };
    send_queue_add(reporter->queue,
                   (struct event){.kind = EVENT_TOTALS, .syscall_totals = &syscall_totals});
}
