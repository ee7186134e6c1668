#include "tools/systrace/show.h"

#include "tools/systrace/browser.h"

static bool flush(void *context)
{
    struct run *run = context;
    run_flush(run);
    return !run->output_closed;
}

static void write_report(struct run *run, const struct show_options *options,
                         const struct excerpt *excerpt, const struct critical_path *path)
{
    const struct stream_out stream = {.out = &run->out, .flush = flush, .context = run};
    struct summary summary;
    if (options->format == SHOW_CHROME) {
        sched_write_chrome(&stream, excerpt);
    } else if (options->lists_events) {
        sched_write_events(&stream, excerpt, options->format == SHOW_JSON, run_width(run));
    } else {
        summary_build(&summary, excerpt);
        (options->format == SHOW_JSON ? sched_write_json : sched_write_text)(
            &run->out, &(struct sched_report){.excerpt = excerpt,
                                              .summary = &summary,
                                              .path = path,
                                              .rows = (size_t)options->rows,
                                              .width = run_width(run)});
        summary_free(&summary);
    }
    run_flush(run);
}

static bool narrow(struct excerpt *excerpt, const struct show_options *options,
                   const struct slice **longest, struct error *error)
{
    const struct sample_range *range = &options->filter.range;
    const int64_t length_ns = excerpt->trace->length_ns;
    if (range->from_ns > length_ns)
        return fail(error, ERROR_FAILED, "the trace ends at %.6f s; give an earlier --from",
                    clock_seconds(length_ns));
    if (!excerpt->picked[0] && !excerpt_first_thread(excerpt))
        return fail(error, ERROR_FAILED,
                    "the trace has no such thread; give a name, a glob or an id");
    excerpt->span = (struct time_span){range->from_ns, MIN(range->to_ns ?: NEVER_NS, length_ns)};
    if (!options->longest)
        return !options->finds_path || excerpt_first_thread(excerpt) ||
               fail(error, ERROR_FAILED,
                    "no such thread lives in that range, so there is no path; widen it");
    if (!(*longest = excerpt_find_longest(excerpt, options->longest, NULL)))
        return fail(
            error, ERROR_FAILED,
            "the trace has no '%s'; name a signpost, a call, or a kind of event like runnable",
            options->longest);
    excerpt->span =
        (struct time_span){(*longest)->start_ns, MAX((*longest)->end_ns, (*longest)->start_ns + 1)};
    return true;
}

bool show_trace(struct run *run, const struct show_options *options,
                const struct trace_index *trace)
{
    CLEANUP(excerpt_free) struct excerpt excerpt = excerpt_of(trace, &options->filter);
    CLEANUP(critical_path_free) struct critical_path path = {0};
    const struct slice *longest = NULL;
    if (!narrow(&excerpt, options, &longest, &run->error))
        return false;
    if (options->finds_path)
        critical_path_find(&path, trace,
                           longest ? slice_last_thread(longest) : excerpt_first_thread(&excerpt),
                           excerpt.span);
    if (options->is_live)
        return run_show(run,
                        sched_browser_open(&excerpt, longest, options->finds_path ? &path : NULL));
    write_report(run, options, &excerpt, options->finds_path ? &path : NULL);
    if (options->finds_path && options->format == SHOW_TEXT)
        run_notice("the path follows wake-ups only: a thread that spins, polls or waits for a CPU "
                   "keeps that time, even if it needed another's work meanwhile");
    return !run->error.kind;
}
