#include "libcore/instruments/sampler/sampler.h"

#include "libcore/base/text.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/procfs.h"

enum { MAX_UNSENT_BLOCKED_TICKS = 16, MAX_ENDED_THREADS = 4096, POOL_TID = 0 };

void frame_list_set(frame_list *list, const struct frame *frames, size_t depth)
{
    vec_reserve(list, depth);
    memcpy(list->items, frames, depth * sizeof *frames);
    list->count = depth;
}

void sampling_notify(struct sampling *sampling, const char *text)
{
    const size_t count = sampling->notices.entries.count;
    if (intern(&sampling->notices, text, strlen(text)) == count)
        event_notify(sampling->sink, "%s", text);
}

void sampler_send_exit(const struct sampler *sampler, pid_t tid)
{
    event_send(sampler->sampling->sink,
               (struct event){.kind = EVENT_EXIT, .pid = sampler->process.id.pid, .tid = tid});
}

static void sampler_send_at(const struct sampler *sampler, const struct sampled_thread *thread,
                            int64_t time_ns, struct sample sample)
{
    const struct stack_options *options = &sampler->sampling->options;
    sampler->sampling->sent_weight += sample.weight;
    sample.cpu = sample.running ? thread->cpu : 0;
    const bool is_in_run = options->once || time_ns >= sampler->sampling->attached_ns;
    if (sample.weight && (!options->on_cpu || (sample.running && is_in_run)))
        event_send(sampler->sampling->sink,
                   (struct event){.kind = EVENT_SAMPLE,
                                  .time_ns = time_ns + sampler->sampling->epoch_offset_ns,
                                  .pid = sampler->process.id.pid,
                                  .tid = thread->is_pooled ? POOL_TID : thread->tid,
                                  .sample = sample});
}

void sampler_send_running(const struct sampler *sampler, const struct sampled_thread *thread,
                          int64_t time_ns, const struct frame *frames, size_t depth,
                          uint64_t weight)
{
    sampler_send_at(sampler, thread, time_ns,
                    (struct sample){.frames = frames,
                                    .depth = depth,
                                    .weight = weight,
                                    .running = true,
                                    .gil = frames == thread->running_stack.items
                                               ? thread->running_gil
                                               : GIL_UNUSED});
}

void sampler_send_unseen(const struct sampler *sampler, const struct sampled_thread *thread,
                         uint64_t running_ticks)
{
    const struct frame not_seen = frame_of_pseudo(PSEUDO_RUNNING_UNSEEN);
    sampler_send_running(sampler, thread, sampler->sampling->tick_ns, &not_seen, 1, running_ticks);
}

static void sampler_send_blocked(const struct sampler *sampler, struct sampled_thread *thread)
{
    const frame_list *stack = &thread->blocked_stack;
    const struct frame not_seen = frame_of_pseudo(PSEUDO_BLOCKED_UNSEEN);
    sampler_send_at(sampler, thread, thread->blocked_until_ns ?: sampler->sampling->tick_ns,
                    (struct sample){.frames = stack->count ? stack->items : &not_seen,
                                    .depth = MAX(stack->count, 1),
                                    .weight = thread->blocked_ticks,
                                    .running = false,
                                    .gil = stack->count ? thread->blocked_gil : GIL_UNUSED,
                                    .lock = thread->lock});
    thread->blocked_ticks = 0;
}

void sampler_forget_blocked(const struct sampler *sampler, struct sampled_thread *thread)
{
    if (thread->blocked_stack.count)
        sampler_send_blocked(sampler, thread);
    thread->blocked_stack.count = 0;
    thread->lock = (struct lock_wait){0};
}

/* Sleeps that are too short to catch must not be charged to some long one later. */
void sampler_count_blocked(const struct sampler *sampler, struct sampled_thread *thread,
                           uint64_t ticks)
{
    if (!ticks)
        return;
    thread->blocked_until_ns = sampler->sampling->tick_ns;
    thread->blocked_ticks += ticks;
    if (thread->blocked_ticks > MAX_UNSENT_BLOCKED_TICKS && !thread->blocked_stack.count)
        sampler_send_blocked(sampler, thread);
}

static void send_name(const struct sampler *sampler, const struct sampled_thread *thread,
                      enum event_kind kind, const char *name)
{
    event_send(sampler->sampling->sink,
               (struct event){.kind = kind,
                              .pid = sampler->process.id.pid,
                              .tid = thread->is_pooled ? POOL_TID : thread->tid,
                              .text = thread->is_pooled ? "[later threads]" : name});
}

void sampler_rename_thread(const struct sampler *sampler, struct sampled_thread *thread,
                           const char *name)
{
    text_copy(thread->name, sizeof thread->name, name);
    thread->runtime_name_hash = 0;
    send_name(sampler, thread, EVENT_THREAD, thread->name);
}

void sampler_keep_stack(const struct sampler *sampler, struct sampled_thread *thread,
                        const struct captured_stack *stack, bool is_running)
{
    const struct frame unseen = frame_of_pseudo(PSEUDO_RUNNING_UNSEEN);
    const char *name = stack->thread_name;
    frame_list_set(is_running ? &thread->running_stack : &thread->blocked_stack,
                   stack->depth ? stack->frames : &unseen, MAX(stack->depth, 1));
    *(is_running ? &thread->running_gil : &thread->blocked_gil) = stack->gil;
    if (!is_running) {
        thread->gil_wait.switches = stack->gil_switches;
        thread->gil_wait.depth = thread->blocked_stack.count;
    }
    if (!name || !*name || hash_bytes(name, strlen(name)) == thread->runtime_name_hash)
        return;
    thread->runtime_name_hash = hash_bytes(name, strlen(name));
    send_name(sampler, thread,
              thread->tid == sampler->process.id.pid ? EVENT_MAIN_THREAD : EVENT_THREAD, name);
}

struct sampled_thread *sampler_add_thread(struct sampler *sampler, pid_t tid, const char *name)
{
    struct sampled_thread *thread =
        NEW(struct sampled_thread, .tid = tid,
            .inner_tid =
                sampler->has_inner_ids ? proc_innermost_id(sampler->process.id.pid, tid) : tid);
    map_put(&sampler->thread_by_tid, (uint64_t)tid)->pointer = thread;
    /* Each thread would otherwise take memory for good, in a process that keeps starting them. */
    thread->is_pooled = sampler->sampling->ended_threads >= MAX_ENDED_THREADS;
    if (thread->is_pooled)
        sampling_notify(
            sampler->sampling,
            "4096 threads have ended, so those that start from now on are summed up as thread 0");
    sampler_rename_thread(sampler, thread, name);
    return *vec_push(&sampler->threads, thread);
}

void sampler_end_thread(struct sampler *sampler, struct sampled_thread *thread)
{
    sampler_send_blocked(sampler, thread);
    sampler_send_unseen(sampler, thread, thread->clock.pending_ticks);
    thread->clock.pending_ticks = 0;
    thread->exited = true;
    sampler->sampling->ended_threads += !sampler->sampling->options.is_timed;
    sampler_send_exit(sampler, thread->tid);
    map_remove(&sampler->thread_by_tid, (uint64_t)thread->tid);
}

static void free_thread(struct sampled_thread *thread)
{
    vec_free(&thread->running_stack);
    vec_free(&thread->blocked_stack);
    free(thread);
}

void sampler_discover_threads(struct sampler *sampler)
{
    const pid_t pid = sampler->process.id.pid;
    AUTO_VEC pid_list tids = {0};
    struct task_stat stat;
    proc_list_threads(pid, &tids);
    vec_each (tid, &tids)
        if (!map_find(&sampler->thread_by_tid, (uint64_t)*tid) &&
            proc_read_stat(pid, *tid, &stat) && !task_is_dead(&stat))
            sampler_add_thread(sampler, *tid, stat.name);
}

bool sampler_read_maps(struct sampler *sampler, struct error *error)
{
    const struct read_result result =
        process_set_read_maps(&sampler->sampling->unwinder.processes, sampler->followed);
    return !result.error || process_fail_read(&sampler->process, "the mappings", &result, error);
}

bool sampler_tick(struct sampler *sampler)
{
    size_t kept = 0;
    sampler->method->tick(sampler);
    if (sampler->threads.count != sampler->thread_by_tid.count) {
        vec_each (thread, &sampler->threads) {
            if ((*thread)->exited)
                free_thread(*thread);
            else
                sampler->threads.items[kept++] = *thread;
        }
        sampler->threads.count = kept;
    }
    if (!sampler->threads.count || sampler->awaits_exec)
        return false;
    task_sampler_tick(sampler);
    return true;
}

void sampler_flush(struct sampler *sampler, bool final)
{
    if (sampler->method->flush)
        sampler->method->flush(sampler, final);
    vec_each (thread, &sampler->threads)
        if (final || (*thread)->blocked_stack.count)
            sampler_send_blocked(sampler, *thread);
    task_sampler_flush(sampler, final);
    process_set_find_jit_map(&sampler->sampling->unwinder.processes, sampler->followed);
}

static bool read_code(void *context, uint64_t address, void *out, size_t size)
{
    const struct sampler *sampler = context;
    return sampler->threads.count &&
           remote_read(sampler->threads.items[0]->tid, address, out, size) == size;
}

static bool attach(struct sampler *sampler, struct error *error)
{
    const pid_t pid = sampler->process.id.pid;
    const struct read_result access =
        maps_check_access(&sampler->sampling->unwinder.modules.reader, pid);
    if (access.error)
        process_fail_read(&sampler->process, "the stacks", &access, error);
    if (access.blocked) {
        sampling_notify(sampler->sampling, error->text);
        sampler->followed->is_unreadable = true;
        if (!sampling_is_by_events(sampler->sampling))
            sampler->method = &from_outside;
    } else if (access.error) {
        return false;
    }
    return sampler->method->attach(sampler, error);
}

struct sampler *sampler_new(struct sampling *sampling, const struct process_label *process)
{
    const pid_t pid = process->id.pid;
    struct sampler *sampler =
        NEW(struct sampler, .sampling = sampling, .method = sampling->method, .process = *process,
            .followed = process_set_find_or_add(&sampling->unwinder.processes, pid),
            .has_inner_ids = pid && proc_innermost_id(pid, pid) != pid,
            .listing = {.percent = 5, .burst_ns = MILLISECOND_NS},
            .rereading = {.percent = 2, .burst_ns = 20 * MILLISECOND_NS});
    sampler->followed->id = process->id;
    sampler->followed->rereading = &sampler->rereading;
    sampler->followed->space.code.fileless = (struct memory){.read = read_code, .context = sampler};
    map_put(&sampling->sampler_by_pid, (uint64_t)pid)->pointer = sampler;
    return *vec_push(&sampling->samplers, sampler);
}

struct sampler *sampler_open(struct sampling *sampling, const struct process_label *process,
                             bool awaits_exec, struct error *error)
{
    struct sampler *sampler = sampler_new(sampling, process);
    sampler->awaits_exec = awaits_exec;
    if (attach(sampler, error))
        return sampler;
    sampling->samplers.count--;
    sampler_close(sampler);
    return NULL;
}

void sampler_close(struct sampler *sampler)
{
    map_remove(&sampler->sampling->sampler_by_pid, (uint64_t)sampler->process.id.pid);
    process_set_remove(&sampler->sampling->unwinder.processes, sampler->process.id.pid);
    vec_each (thread, &sampler->threads)
        free_thread(*thread);
    vec_free(&sampler->threads);
    task_sampler_free(&sampler->tasks);
    map_free(&sampler->thread_by_tid);
    free(sampler);
}
