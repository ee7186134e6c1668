#include "libcore/source/stacks/stack_run.h"

#include <sys/prctl.h>

#include "libcore/base/text.h"
#include "libcore/collect/portrait.h"
#include "libcore/collect/procfs.h"
#include "libcore/source/event_batch.h"

#define FLUSH_PERIOD_NS (250 * MILLISECOND_NS)
#define LONGEST_NAP_NS (10 * MILLISECOND_NS)
#define ONCE_PATIENCE_NS (100 * MILLISECOND_NS)
#define READER_PATIENCE_NS (50 * MILLISECOND_NS)

enum { MAX_PROCESSES = 128 };

struct stack_run {
    struct worker *worker;
    const struct sampler_method *method;
    struct process_label process;
    bool awaits_exec;
    struct event_batch *batch;
    VEC(struct sampler *) samplers; /* the target's comes first */
    struct map tried;               /* the pids of children, while they are listed */
    struct allowance searching;
    struct portrait portrait;
    uint64_t ticks; /* not sent yet */
    struct sampling sampling;
};

static void add_to_batch(void *context, const struct event *event)
{
    const struct stack_run *run = context;
    event_batch_add(run->batch, event);
}

struct stack_run *stack_run_new(const struct sampler_method *method,
                                const struct source_request *request, const struct target *target)
{
    struct stack_run *run = alloc_zeroed(1, sizeof *run);
    struct sampling *sampling = &run->sampling;
    run->method = method;
    run->process = target->process;
    run->awaits_exec = target->launched;
    run->searching = (struct allowance){3, MILLISECOND_NS};
    sampling->sink = (struct event_sink){add_to_batch, run};
    sampling->interval_ns = request->interval_ns;
    sampling->wishes = request->wishes;
    sampling->lacks_kernel_stacks = request->wishes.omits_kernel;
    sampling->files.reader.patience_ns = READER_PATIENCE_NS;
    code_tracker_init(&sampling->code, sampling->sink);
    return run;
}

struct stack_run *stack_run_new_last_look(const struct process_label *process,
                                          struct stack_wishes wishes, uint32_t first_label)
{
    wishes.once = true;
    struct stack_run *run = stack_run_new(&from_outside, &(struct source_request){.wishes = wishes},
                                          &(struct target){.process = *process});
    run->sampling.first_label = first_label;
    return run;
}

static void post(struct stack_run *run, enum event_kind kind, const struct error *error)
{
    add_to_batch(run, &(struct event){kind, clock_read_ns(CLOCK_REALTIME), .error = error});
    worker_post(run->worker, run->batch);
    run->batch = alloc_zeroed(1, sizeof *run->batch);
}

static void add_child(struct stack_run *run, pid_t pid)
{
    struct task_stat stat;
    struct error error;
    if (!proc_read_stat(pid, pid, &stat) || task_is_dead(&stat))
        return;
    if (run->samplers.count == MAX_PROCESSES) {
        sampling_tell(&run->sampling, "only 128 processes are sampled at a time");
        return;
    }
    struct process_label child = {stat.id};
    memcpy(child.name, stat.name, sizeof child.name);
    struct sampler *sampler = sampler_open(&run->sampling, run->method, &child, false, &error);
    if (sampler)
        vec_push(&run->samplers, sampler);
    else if (error.kind != ERROR_GONE)
        sampling_tell(&run->sampling, error.kind == ERROR_DENIED
                                          ? "some children may not be sampled; run with sudo"
                                          : error.text);
}

static void find_children(struct stack_run *run)
{
    AUTO_MAP struct map earlier = run->tried;
    pid_list children = {0};
    run->tried = (struct map){0};
    for (size_t i = 0; i < run->samplers.count; i++) {
        children.count = 0;
        map_put(&run->tried, (uint64_t)run->samplers.items[i]->process.id.pid);
        proc_add_children(run->samplers.items[i]->process.id.pid, &children);
        vec_each (pid, &children)
            if (!map_put(&run->tried, (uint64_t)*pid)->number++ &&
                !map_find(&earlier, (uint64_t)*pid))
                add_child(run, *pid);
    }
    vec_free(&children);
}

static void drain(struct stack_run *run)
{
    vec_each (sampler, &run->samplers)
        if ((*sampler)->method->drain)
            (*sampler)->method->drain(*sampler);
}

static void tick(struct stack_run *run)
{
    bool has_counted = false;
    if (run->sampling.wishes.children && allowance_begin(&run->searching)) {
        const size_t count = run->samplers.count;
        find_children(run);
        /* Taking one on is no part of searching. */
        if (run->samplers.count == count)
            allowance_end(&run->searching);
    }
    for (size_t i = 0; i < run->samplers.count; i++) {
        struct sampler *sampler = run->samplers.items[i];
        has_counted |= sampler_tick(sampler);
        if (i == 0 || sampler->threads.count || proc_live_thread(sampler->process.id.pid))
            continue;
        sampler_flush(sampler, true);
        sampler_close(sampler);
        vec_remove(&run->samplers, i);
        i--;
    }
    run->ticks += has_counted;
}

static void send_portrait(struct stack_run *run)
{
    const struct sampler *target = run->samplers.items[0];
    if (!target->awaits_exec && target->threads.count)
        portrait_read(&run->portrait, target->threads.items[0]->tid);
    add_to_batch(run, &(struct event){.kind = EVENT_PORTRAIT, .portrait = &run->portrait});
}

static void flush(struct stack_run *run, bool final)
{
    const int64_t now_ns = clock_read_ns(CLOCK_REALTIME);
    vec_each (sampler, &run->samplers)
        sampler_flush(*sampler, final);
    send_portrait(run);
    add_to_batch(run, &(struct event){EVENT_TICKS, now_ns, .count = run->ticks});
    run->ticks = 0;
}

static bool is_owed(const struct stack_run *run)
{
    vec_each (sampler, &run->samplers)
        if ((*sampler)->method->is_owed && (*sampler)->method->is_owed(*sampler))
            return true;
    return false;
}

static bool sleep_until(const struct stack_run *run, int64_t deadline_ns)
{
    AUTO_FREE void *request = worker_next_request(run->worker, deadline_ns);
    return !request && !worker_is_stopping(run->worker);
}

/* A command has to exec before there is anything to see. */
static void finish_one_tick(struct stack_run *run)
{
    while (!run->ticks && sleep_until(run, clock_now_ns() + MILLISECOND_NS))
        tick(run);
    for (const int64_t end_ns = clock_now_ns() + ONCE_PATIENCE_NS;
         is_owed(run) && clock_now_ns() < end_ns &&
         sleep_until(run, clock_now_ns() + MILLISECOND_NS);)
        drain(run);
}

/* A tick that comes too late is left out, and so lowers the rate. */
static void keep_time(struct stack_run *run)
{
    const int64_t interval_ns = run->sampling.interval_ns;
    int64_t now_ns = clock_now_ns();
    int64_t tick_ns = now_ns + interval_ns, flush_ns = now_ns + LONGEST_NAP_NS;
    while (sleep_until(run, MIN(tick_ns, now_ns + LONGEST_NAP_NS))) {
        if (clock_now_ns() < tick_ns)
            drain(run);
        else
            tick(run);
        now_ns = clock_now_ns();
        if (now_ns >= tick_ns)
            tick_ns = now_ns + interval_ns - (now_ns - tick_ns) % interval_ns;
        if (now_ns >= flush_ns) {
            flush_ns = now_ns + FLUSH_PERIOD_NS;
            flush(run, false);
            post(run, EVENT_CAUGHT_UP, NULL);
        }
    }
}

static void clean_up(struct stack_run *run)
{
    struct sampling *sampling = &run->sampling;
    snapper_close(&sampling->snapper);
    vec_each (sampler, &run->samplers)
        sampler_close(*sampler);
    vec_free(&run->samplers);
    map_free(&run->tried);
    code_tracker_free(&sampling->code);
    reader_close(&sampling->files.reader);
    intern_free(&sampling->labels);
    intern_free(&sampling->notices);
    event_batch_free(run->batch);
    free(run);
}

void stack_run_main(struct worker *worker, void *state)
{
    struct stack_run *run = state;
    struct error error;
    run->worker = worker;
    run->batch = alloc_zeroed(1, sizeof *run->batch);
    /* With slack, the kernel would bundle our wake-ups with the target's timers, and bias them. */
    prctl(PR_SET_TIMERSLACK, 1UL);

    struct sampler *sampler =
        sampler_open(&run->sampling, run->method, &run->process, run->awaits_exec, &error);
    if (sampler) {
        /* The first tick reads every stack and its tables, and is not part of the duration. */
        vec_push(&run->samplers, sampler);
        tick(run);
        send_portrait(run);
        post(run, EVENT_READY, NULL);
        (run->sampling.wishes.once ? finish_one_tick : keep_time)(run);
        drain(run);
        flush(run, true);
    } else {
        /* The next source numbers its modules and labels afresh. */
        event_batch_free(run->batch);
        run->batch = alloc_zeroed(1, sizeof *run->batch);
    }
    post(run, EVENT_END, sampler ? NULL : &error);
    clean_up(run);
}
