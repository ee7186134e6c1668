#include "tools/sample/run.h"

#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/process/lookup.h"
#include "tools/common/progress.h"

#define SEARCH_PERIOD_NS (10 * MILLISECOND_NS)
#define WAIT_ANALYSIS_LEAD_NS (600 * MILLISECOND_NS)
#define WAIT_ANALYSIS_TIMEOUT_NS (700 * MILLISECOND_NS)

enum { SEARCH_REST_FACTOR = 10 };

static void run_for(struct loop *loop, int64_t duration_ns)
{
    struct watch *timer = loop_timer(loop, duration_ns, 0, loop_quitter(loop));
    loop_run(loop);
    loop_cancel(&timer);
}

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
        run_for(run->loop, MAX(SEARCH_PERIOD_NS, (clock_now_ns() - began_ns) * SEARCH_REST_FACTOR));
    }
    return fail(&run->error, ERROR_GONE, "interrupted before %s had started", name);
}

struct escort {
    struct loop *loop;
    const struct stacks_pipeline *stacks;
    const struct follow *follow;
    struct progress progress;
    struct wait_analysis **analysis;
    struct job *analyzer;
    struct watch *wait_analysis_timer;
    bool awaits_analysis;
};

static void receive(void *owner, void *analysis)
{
    struct escort *escort = owner;
    *escort->analysis = analysis;
    if (escort->awaits_analysis)
        loop_quit(escort->loop);
}

static void analyze_waits(void *context)
{
    struct escort *escort = context;
    const struct target *target = session_first_target(escort->stacks->pipeline.session);
    escort->analyzer = wait_analyzer_start(escort->loop, &target->process, receive, escort);
    job_ask(escort->analyzer, NULL, 0);
}

/* A wait analysis takes a while, so it is timed to be ready at the end. */
static void take(void *context, const struct event *event)
{
    struct escort *escort = context;
    const struct source_request *request = &escort->follow->request;
    if (event->kind == EVENT_READY && escort->analysis && !request->options.once)
        escort->wait_analysis_timer =
            loop_timer(escort->loop, MAX(request->duration_ns - WAIT_ANALYSIS_LEAD_NS, 0), 0,
                       (struct callback){analyze_waits, escort});
    if (event->kind == EVENT_NOTICE || event->kind == EVENT_LOST || event->kind == EVENT_END)
        progress_hide(&escort->progress);
    else if (event->kind == EVENT_CAUGHT_UP &&
             !session_first_target(escort->stacks->pipeline.session)->launched)
        progress_show(&escort->progress, escort->stacks->profile.elapsed_ns, request->duration_ns);
}

bool sample_follow(struct run *run, struct stacks_pipeline *stacks, struct follow *follow,
                   struct wait_analysis **analysis)
{
    struct escort escort = {run->loop, stacks, follow, .analysis = analysis};
    follow->printer = (struct event_sink){take, &escort};
    const bool succeeded = follow_pipeline(run, &stacks->pipeline, follow);
    follow->printer = (struct event_sink){0};
    loop_cancel(&escort.wait_analysis_timer);

    /* After a short run it is worth the wait only if a mutex was waited for. */
    escort.awaits_analysis = succeeded && analysis && !*analysis &&
                             stacks->profile.contentions.count &&
                             !session_targets_exited(stacks->pipeline.session);
    if (escort.awaits_analysis && !escort.analyzer)
        analyze_waits(&escort);
    if (escort.awaits_analysis)
        run_for(run->loop, WAIT_ANALYSIS_TIMEOUT_NS);
    if (escort.analyzer)
        job_stop(escort.analyzer);
    return succeeded;
}
