#include "tools/systrace/look.h"

#include "tools/systrace/browser.h"

static bool flush(void *context)
{
    struct run *run = context;
    run_flush(run);
    return !run->output_closed;
}

static void write_report(struct run *run, const struct look *look, const struct excerpt *excerpt,
                         const struct critical_path *path)
{
    const struct stream_out stream = {.out = &run->out, .flush = flush, .context = run};
    struct summary summary;
    if (look->format == LOOK_CHROME) {
        sched_write_chrome(&stream, excerpt);
    } else if (look->lists_events) {
        sched_write_events(&stream, excerpt, look->format == LOOK_JSON, run_width(run));
    } else {
        summary_build(&summary, excerpt);
        (look->format == LOOK_JSON ? sched_write_json : sched_write_text)(
            &run->out, &(struct sched_report){.excerpt = excerpt,
                                              .summary = &summary,
                                              .path = path,
                                              .rows = (size_t)look->rows,
                                              .width = run_width(run)});
        summary_free(&summary);
    }
    run_flush(run);
}

static bool narrow(struct excerpt *excerpt, const struct look *look, const struct slice **longest,
                   struct error *error)
{
    const struct sample_range *range = &look->filter.range;
    const int64_t length_ns = excerpt->trace->length_ns;
    if (range->from_ns > length_ns)
        return fail(error, ERROR_FAILED, "the trace ends at %.6f s; give an earlier --from",
                    clock_seconds(length_ns));
    if (!excerpt->picked[0] && !excerpt_first_thread(excerpt))
        return fail(error, ERROR_FAILED,
                    "the trace has no such thread; give a name, a glob or an id");
    excerpt->span = (struct time_span){range->from_ns, MIN(range->to_ns ?: NEVER_NS, length_ns)};
    if (!look->longest)
        return !look->finds_path || excerpt_first_thread(excerpt) ||
               fail(error, ERROR_FAILED,
                    "no such thread lives in that range, so there is no path; widen it");
    if (!(*longest = excerpt_find_longest(excerpt, look->longest, NULL)))
        return fail(
            error, ERROR_FAILED,
            "the trace has no '%s'; name a signpost, a call, or a kind of event like runnable",
            look->longest);
    excerpt->span =
        (struct time_span){(*longest)->start_ns, MAX((*longest)->end_ns, (*longest)->start_ns + 1)};
    return true;
}

bool look_at(struct run *run, const struct look *look, const struct trace_index *trace)
{
    CLEANUP(excerpt_free) struct excerpt excerpt = excerpt_of(trace, &look->filter);
    CLEANUP(critical_path_free) struct critical_path path = {0};
    const struct slice *longest = NULL;
    if (!narrow(&excerpt, look, &longest, &run->error))
        return false;
    if (look->finds_path)
        critical_path_find(&path, trace,
                           longest ? slice_last_thread(longest) : excerpt_first_thread(&excerpt),
                           excerpt.span);
    if (look->is_live)
        return run_show(run,
                        sched_browser_open(&excerpt, longest, look->finds_path ? &path : NULL));
    write_report(run, look, &excerpt, look->finds_path ? &path : NULL);
    if (look->finds_path && look->format == LOOK_TEXT)
        run_notice("the path follows wake-ups only: a thread that spins, polls or waits for a CPU "
                   "keeps that time, even if it needed another's work meanwhile");
    return !run->error.kind;
}
