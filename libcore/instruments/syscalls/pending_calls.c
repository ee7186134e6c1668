#include "libcore/instruments/syscalls/pending_calls.h"

#include "libcore/base/text.h"
#include "libcore/instruments/waits/public.h"
#include "libcore/linux/arch.h"

#define BLOCKED_NS SECOND_NS
/* A call that is younger will most likely have returned before its path is read. */
#define MIN_AGE_FOR_PATH_NS (5 * MILLISECOND_NS)
#define READER_TIMEOUT_NS (50 * MILLISECOND_NS)
/* Threads that are left over get their turn at the next scan. */
#define INSPECTION_TIME_NS (100 * MILLISECOND_NS)

/* One call of one thread. */
struct seen_call {
    uint64_t calls;
    int64_t entered_ns, since_ns;
    struct syscall_name name;
    bool is_inspected;
    char *path, *endpoints;
};

static void free_seen(void *pointer)
{
    struct seen_call *seen = pointer;
    if (!seen)
        return;
    free(seen->path);
    free(seen->endpoints);
    free(seen);
}

static struct seen_call *renew_seen(struct map *earlier, const struct raw_thread *thread)
{
    union map_value *slot = map_find(earlier, (uint64_t)thread->tid);
    struct seen_call *seen = slot ? slot->pointer : NULL;
    if (!seen || seen->calls != thread->calls || seen->entered_ns != thread->entered_ns)
        return NEW(struct seen_call, .calls = thread->calls, .entered_ns = thread->entered_ns,
                   .since_ns = thread->entered_ns ?: clock_now_ns(),
                   .name = syscall_name(thread->id));
    slot->pointer = NULL;
    return seen;
}

static void scan_threads(struct pending_calls *pending, struct usage_sums *sums)
{
    struct tracer *tracer = pending->tracer;
    struct map earlier = pending->seen_calls;
    pending->seen_calls = (struct map){0};
    pending->threads.count = 0;
    pending->reader.budget_ns = INSPECTION_TIME_NS;
    tracer->kind->list_threads(tracer, &pending->threads, sums);
    vec_filter(thread, &pending->threads,
               !scope_excludes(&tracer->plan->scope, thread->pid, thread->process_name));
    vec_each (thread, &pending->threads) {
        /* A ring that the kernel polls needs no calls, but its threads show that it is in use. */
        if (!tracer->kind->sees_rings && !tracer->plan->totals && text_after(thread->name, "iou-"))
            event_notify(tracer->sink.notices, RING_NOTICE);
        if (thread->in_call && thread->tid &&
            !map_find(&pending->seen_calls, (uint64_t)thread->tid))
            map_put(&pending->seen_calls, (uint64_t)thread->tid)->pointer =
                renew_seen(&earlier, thread);
    }
    map_free_with(&earlier, free_seen);
}

void pending_calls_init(struct pending_calls *pending, struct tracer *tracer,
                        struct peer_resolver *ends)
{
    *pending = (struct pending_calls){
        .tracer = tracer, .ends = ends, .reader.reader.timeout_ns = READER_TIMEOUT_NS};
    scan_threads(pending, NULL);
}

static void copy_stack(struct pending_calls *pending, const struct task_position *position,
                       struct raw_call *call)
{
    char *bytes = buffer_reserve(&pending->stack, MAX_CALL_STACK_SIZE);
    pending->registers = arch_registers_from_position(position, call->id.table == TABLE_COMPAT);
    call->registers = &pending->registers;
    call->stack =
        (struct memory_copy){.address = position->sp,
                             .bytes = bytes,
                             .size = thread_read_memory(&pending->reader, call->tid, position->sp,
                                                        bytes, MAX_CALL_STACK_SIZE)};
}

/* False if the thread has moved on, so that what was read may not be of that call. */
static bool inspect(struct pending_calls *pending, const struct raw_thread *thread,
                    struct raw_call *call)
{
    struct tracer *tracer = pending->tracer;
    if (tracer->kind->describe && tracer->kind->describe(tracer, thread->tid, call))
        return true;

    *call = (struct raw_call){.pid = thread->pid,
                              .tid = thread->tid,
                              .process_name = thread->process_name,
                              .id = thread->id};
    memcpy(call->arguments, thread->arguments, sizeof call->arguments);
    call_paths_read(&pending->paths, thread->tid, thread->id, thread->arguments,
                    (struct memory_source){thread_read_memory, &pending->reader});
    call_paths_apply(&pending->paths, call);

    struct task_position position;
    if (!thread_read_position(&pending->reader, thread->pid, thread->tid, &position))
        return true;
    if (tracer->plan->stacks && !position.running)
        copy_stack(pending, &position, call);
    return position.in_call && position.number == thread->id.number &&
           (uint32_t)position.arguments[0] == (uint32_t)thread->arguments[0];
}

static struct seen_call *seen_call_of(const struct pending_calls *pending,
                                      const struct raw_thread *thread)
{
    return thread->in_call ? map_get(&pending->seen_calls, (uint64_t)thread->tid) : NULL;
}

void pending_calls_report_blocked(struct pending_calls *pending)
{
    const struct tracer *tracer = pending->tracer;
    scan_threads(pending, NULL);
    const int64_t now_ns = clock_now_ns();
    vec_each (thread, &pending->threads) {
        struct seen_call *seen = seen_call_of(pending, thread);
        struct raw_call call;
        if (!seen || seen->is_inspected || now_ns - seen->since_ns < BLOCKED_NS ||
            !trace_plan_wants(tracer->plan, thread->id) ||
            syscall_maps_no_file(syscall_find(thread->id), thread->arguments) ||
            clock_now_ns() > now_ns + INSPECTION_TIME_NS || !inspect(pending, thread, &call))
            continue;
        seen->is_inspected = call.blocked = true;
        call.time_ns = seen->since_ns;
        call.elapsed_ns = thread->entered_ns ? now_ns - thread->entered_ns : -1;
        call.waited = call.is_thread_there = true;
        tracer->sink.call(tracer->sink.context, &call);
    }
}

static void find_path(struct pending_calls *pending, const struct raw_thread *thread,
                      struct seen_call *seen)
{
    const struct syscall *syscall = syscall_find(thread->id);
    struct raw_call call;
    if (!syscall->operand_count || syscall_maps_no_file(syscall, thread->arguments) ||
        !inspect(pending, thread, &call))
        return;
    seen->is_inspected = true;
    struct file_call named = {.paths[0] = call.paths[0]};
    call.time_ns = seen->since_ns;
    peer_resolver_complete(pending->ends, &call, &named);
    seen->path = named.paths[0].text ? alloc_text(named.paths[0].text) : NULL;
    seen->endpoints = named.paths[0].endpoints ? alloc_text(named.paths[0].endpoints) : NULL;
}

void pending_calls_describe_threads(struct pending_calls *pending, struct usage_sums *sums)
{
    scan_threads(pending, sums);
    const int64_t now_ns = clock_now_ns();
    pending->calls.count = 0;
    vec_each (thread, &pending->threads) {
        struct seen_call *seen = seen_call_of(pending, thread);
        struct thread_call *out =
            vec_push(&pending->calls, (struct thread_call){.pid = thread->pid ?: -1,
                                                           .tid = thread->tid ?: -1,
                                                           .name = thread->name,
                                                           .calls = thread->calls,
                                                           .elapsed_ns = -1,
                                                           .waited_ns = -1});
        if (!seen)
            continue;
        out->waited_ns = MAX(now_ns - seen->since_ns, 0);
        if (!seen->is_inspected && out->waited_ns >= MIN_AGE_FOR_PATH_NS &&
            clock_now_ns() < now_ns + INSPECTION_TIME_NS)
            find_path(pending, thread, seen);
        out->call = seen->name.text;
        out->path = seen->path;
        out->endpoints = seen->endpoints;
        out->idles = syscall_find(thread->id)->traits & CALL_IDLES;
        out->elapsed_ns = thread->entered_ns ? out->waited_ns : -1;
    }
}
