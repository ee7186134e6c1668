#include "tools/sample/run.h"

#include <stdatomic.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/instruments/sampler/lock_verdict.h"
#include "libcore/process/lookup.h"
#include "tools/common/progress.h"

#define SEARCH_PERIOD_NS (10 * MILLISECOND_NS)
#define WAIT_ANALYSIS_LEAD_NS (600 * MILLISECOND_NS)
#define WAIT_ANALYSIS_TIMEOUT_NS (700 * MILLISECOND_NS)
/* It then reads the stacks of all threads, and of all goroutines twice. */
#define RUNTIME_ANALYSIS_TIMEOUT_NS (5 * SECOND_NS)

enum { SEARCH_REST_FACTOR = 10 };

bool sample_await_process(struct run *run, const char *name)
{
    for (bool is_first = true; !loop_was_interrupted() && !run->output_closed; is_first = false) {
        CLEANUP(process_labels_free) struct process_labels found = {0};
        const int64_t began_ns = clock_now_ns();
        struct error error;
        if (!target_is_name(name) || processes_find(&found, name, false, &error) ||
            error.kind != ERROR_GONE)
            return true;
        if (is_first && isatty(STDERR_FILENO))
            run_notice("waiting for %s; Ctrl-C ends", name);
        run_wait(run, -1, MAX(SEARCH_PERIOD_NS, (clock_now_ns() - began_ns) * SEARCH_REST_FACTOR));
    }
    return fail(&run->error, ERROR_GONE, "interrupted before %s had started", name);
}

struct sampling_run {
    struct loop *loop;
    const struct stacks_pipeline *stacks;
    const struct follow *follow;
    struct wait_analysis **analysis;
    struct job *analyzer;
    struct watch *wait_analysis_timer;
    bool awaits_analysis;
};

static void receive(void *owner, void *analysis)
{
    struct sampling_run *sampling = owner;
    *sampling->analysis = analysis;
    if (sampling->awaits_analysis)
        loop_quit(sampling->loop);
}

static void analyze_waits(void *context)
{
    struct sampling_run *sampling = context;
    const struct target *target = session_first_target(sampling->stacks->pipeline.session);
    sampling->analyzer = wait_analyzer_start(sampling->loop, &target->process, receive, sampling);
    job_ask(sampling->analyzer, NULL, 0);
}

/* A wait analysis takes a while, so it is timed to be ready at the end. */
static void take(void *context, const struct event *event)
{
    struct sampling_run *sampling = context;
    const struct source_request *request = &sampling->follow->request;
    if (event->kind == EVENT_READY && sampling->analysis && !request->options.once)
        sampling->wait_analysis_timer =
            loop_timer(sampling->loop, MAX(request->duration_ns - WAIT_ANALYSIS_LEAD_NS, 0), 0,
                       (struct callback){analyze_waits, sampling});
    /* The sampler has yet to get the running threads' stacks, and to judge the locks. */
    if (event->kind == EVENT_READY && request->options.once)
        symbolizer_read_libc(sampling->stacks->symbolizer);
    if (event->kind == EVENT_NOTICE || event->kind == EVENT_LOST || event->kind == EVENT_END)
        progress_hide();
    else if (event->kind == EVENT_CAUGHT_UP &&
             !session_first_target(sampling->stacks->pipeline.session)->launched)
        progress_show(sampling->stacks->profile.elapsed_ns, request->duration_ns);
}

bool sample_follow(struct run *run, struct stacks_pipeline *stacks, struct follow *follow,
                   struct wait_analysis **analysis)
{
    struct sampling_run sampling = {
        .loop = run->loop, .stacks = stacks, .follow = follow, .analysis = analysis};
    static struct lock_verdict verdict;
    const bool is_once = follow->request.options.once;
    follow->request.options.verdict = is_once && analysis ? &verdict : NULL;
    follow->printer = (struct event_sink){take, &sampling};
    const bool succeeded = follow_pipeline(run, &stacks->pipeline, follow);
    follow->printer = (struct event_sink){0};
    loop_cancel(&sampling.wait_analysis_timer);
    if (is_once && analysis)
        *analysis = atomic_exchange(&verdict.deadlocks, NULL);

    /* After a short run it is worth the wait only if a lock was waited for. */
    const bool has_runtime_lock = stacks->profile.has_runtime_lock;
    sampling.awaits_analysis = succeeded && analysis && !*analysis &&
                               (is_once ? verdict.needs_analysis || stacks->profile.has_task_lock
                                        : stacks->profile.contentions.count || has_runtime_lock) &&
                               !session_targets_exited(stacks->pipeline.session);
    if (sampling.awaits_analysis && !sampling.analyzer)
        analyze_waits(&sampling);
    if (sampling.awaits_analysis)
        run_wait(run, -1,
                 has_runtime_lock ? RUNTIME_ANALYSIS_TIMEOUT_NS : WAIT_ANALYSIS_TIMEOUT_NS);
    else if (is_once && analysis && !*analysis && stacks->profile.contentions.count)
        buffer_add_text(
            &stacks->notices,
            "one sample cannot tell whether a wait for a lock is stuck; try ptop --why\n");
    job_stop(sampling.analyzer);
    return succeeded;
}
