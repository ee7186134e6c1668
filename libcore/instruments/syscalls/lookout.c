#include "libcore/instruments/syscalls/lookout.h"

#include "libcore/base/text.h"
#include "libcore/instruments/waits/public.h"
#include "libcore/linux/arch.h"

#define BLOCKED_NS SECOND_NS
/* A call that is younger will most likely have returned before its path is read. */
#define WORTH_A_PATH_NS (5 * MILLISECOND_NS)
#define READER_TIMEOUT_NS (50 * MILLISECOND_NS)
/* Threads that are left over get their turn at the next look. */
#define INSPECTION_TIME_NS (100 * MILLISECOND_NS)

/* One call of one thread. */
struct sighting {
    uint64_t calls;
    int64_t entered_ns, since_ns;
    struct syscall_name name;
    bool is_inspected;
    char *path, *endpoints;
};

static void free_sighting(void *pointer)
{
    struct sighting *sighting = pointer;
    if (!sighting)
        return;
    free(sighting->path);
    free(sighting->endpoints);
    free(sighting);
}

static struct sighting *renew_sighting(struct map *earlier, const struct raw_thread *thread)
{
    union map_value *slot = map_find(earlier, (uint64_t)thread->tid);
    struct sighting *sighting = slot ? slot->pointer : NULL;
    if (!sighting || sighting->calls != thread->calls || sighting->entered_ns != thread->entered_ns)
        return NEW(struct sighting, thread->calls, thread->entered_ns,
                   thread->entered_ns ?: clock_now_ns(), syscall_name(thread->id));
    slot->pointer = NULL;
    return sighting;
}

static void look(struct lookout *lookout, struct usage_sums *sums)
{
    struct tracer *tracer = lookout->tracer;
    struct map earlier = lookout->sightings;
    size_t kept = 0;
    lookout->sightings = (struct map){0};
    lookout->threads.count = 0;
    lookout->reader.budget_ns = INSPECTION_TIME_NS;
    tracer->kind->list_threads(tracer, &lookout->threads, sums);
    vec_each (thread, &lookout->threads) {
        if (scope_excludes(&tracer->plan->scope, thread->pid, thread->process_name))
            continue;
        /* The kernel's own threads for a ring give it away where no call does. */
        if (!tracer->kind->sees_rings && !tracer->plan->totals && text_after(thread->name, "iou-"))
            tracer->sink.notice(tracer->sink.context, RING_NOTICE);
        if (thread->in_call && thread->tid && !map_find(&lookout->sightings, (uint64_t)thread->tid))
            map_put(&lookout->sightings, (uint64_t)thread->tid)->pointer =
                renew_sighting(&earlier, thread);
        lookout->threads.items[kept++] = *thread;
    }
    lookout->threads.count = kept;
    map_free_with(&earlier, free_sighting);
}

void lookout_init(struct lookout *lookout, struct tracer *tracer, struct end_finder *ends)
{
    *lookout = (struct lookout){tracer, ends, .reader.reader.timeout_ns = READER_TIMEOUT_NS};
    look(lookout, NULL);
}

static void copy_stack(struct lookout *lookout, const struct task_position *position,
                       struct raw_call *call)
{
    char *bytes = buffer_reserve(&lookout->stack, MAX_CALL_STACK_SIZE);
    lookout->registers = arch_registers_from_position(position, call->id.table == TABLE_COMPAT);
    call->registers = &lookout->registers;
    call->stack = (struct memory_copy){
        position->sp, bytes,
        thread_probe_memory(&lookout->reader, call->tid, position->sp, bytes, MAX_CALL_STACK_SIZE)};
}

/* False if the thread has moved on, so that what was read may not be of that call. */
static bool inspect(struct lookout *lookout, const struct raw_thread *thread, struct raw_call *call)
{
    struct tracer *tracer = lookout->tracer;
    if (tracer->kind->describe && tracer->kind->describe(tracer, thread->tid, call))
        return true;

    *call = (struct raw_call){thread->pid, thread->tid, thread->process_name, thread->id};
    memcpy(call->arguments, thread->arguments, sizeof call->arguments);
    call_paths_read(&lookout->paths, thread->tid, thread->id, thread->arguments,
                    thread_probe_memory_source(&lookout->reader));
    call_paths_apply(&lookout->paths, call);

    struct task_position position;
    if (!thread_probe_position(&lookout->reader, thread->pid, thread->tid, &position))
        return true;
    if (tracer->plan->stacks && !position.running)
        copy_stack(lookout, &position, call);
    return position.in_call && position.number == thread->id.number &&
           (uint32_t)position.arguments[0] == (uint32_t)thread->arguments[0];
}

static struct sighting *sighting_of(const struct lookout *lookout, const struct raw_thread *thread)
{
    return thread->in_call ? map_get(&lookout->sightings, (uint64_t)thread->tid) : NULL;
}

void lookout_report_blocked(struct lookout *lookout)
{
    const struct tracer *tracer = lookout->tracer;
    look(lookout, NULL);
    const int64_t now_ns = clock_now_ns();
    vec_each (thread, &lookout->threads) {
        struct sighting *sighting = sighting_of(lookout, thread);
        struct raw_call call;
        if (!sighting || sighting->is_inspected || now_ns - sighting->since_ns < BLOCKED_NS ||
            !trace_plan_wants(tracer->plan, thread->id) ||
            syscall_maps_no_file(syscall_find(thread->id), thread->arguments) ||
            clock_now_ns() > now_ns + INSPECTION_TIME_NS || !inspect(lookout, thread, &call))
            continue;
        sighting->is_inspected = call.blocked = true;
        call.time_ns = sighting->since_ns;
        call.elapsed_ns = thread->entered_ns ? now_ns - thread->entered_ns : -1;
        call.waited = true;
        tracer->sink.call(tracer->sink.context, &call);
    }
}

static void find_path(struct lookout *lookout, const struct raw_thread *thread,
                      struct sighting *sighting)
{
    const struct syscall *syscall = syscall_find(thread->id);
    struct raw_call call;
    if (!syscall->operand_count || syscall_maps_no_file(syscall, thread->arguments) ||
        !inspect(lookout, thread, &call))
        return;
    sighting->is_inspected = true;
    struct file_call named = {.paths[0] = call.paths[0]};
    call.time_ns = sighting->since_ns;
    end_finder_complete(lookout->ends, &call, &named);
    sighting->path = named.paths[0].text ? alloc_text(named.paths[0].text) : NULL;
    sighting->endpoints = named.paths[0].endpoints ? alloc_text(named.paths[0].endpoints) : NULL;
}

void lookout_describe_threads(struct lookout *lookout, struct usage_sums *sums)
{
    look(lookout, sums);
    const int64_t now_ns = clock_now_ns();
    lookout->calls.count = 0;
    vec_each (thread, &lookout->threads) {
        struct sighting *sighting = sighting_of(lookout, thread);
        struct thread_call *out =
            vec_push(&lookout->calls,
                     (struct thread_call){thread->pid ?: -1, thread->tid ?: -1, thread->name,
                                          thread->calls, .elapsed_ns = -1, .waited_ns = -1});
        if (!sighting)
            continue;
        out->waited_ns = MAX(now_ns - sighting->since_ns, 0);
        if (!sighting->is_inspected && out->waited_ns >= WORTH_A_PATH_NS &&
            clock_now_ns() < now_ns + INSPECTION_TIME_NS)
            find_path(lookout, thread, sighting);
        out->call = sighting->name.text;
        out->path = sighting->path;
        out->endpoints = sighting->endpoints;
        out->idles = syscall_find(thread->id)->traits & CALL_IDLES;
        out->elapsed_ns = thread->entered_ns ? out->waited_ns : -1;
    }
}
