/* What systrace reads: one block of trace records, or a file of names. */

#include "libcore/instruments/sched/model/code_names.h"
#include "libcore/instruments/sched/model/lane.h"
#include "libcore/instruments/sched/report/report.h"
#include "tests/fuzz/targets.h"

enum { WIDTH = 100, DETAILED = 50 };

static bool check_and_flush(void *out)
{
    fuzz_check_output(out);
    ((struct buffer *)out)->size = 0;
    return true;
}

static void check_sums(const struct excerpt *excerpt, const struct summary *summary,
                       const struct critical_path *path)
{
    uint64_t total_ns = 0;
    vec_each (step, &path->steps)
        total_ns += step->total_ns;
    if (total_ns != (uint64_t)(path->span.to_ns - path->span.from_ns))
        abort();
    vec_each (tally, &summary->threads) {
        const struct lane *lane = trace_index_thread(excerpt->trace, tally->thread)->lane;
        const struct lane_sums from = lane_sum_until(excerpt->trace, lane, excerpt->span.from_ns),
                               to = lane_sum_until(excerpt->trace, lane, excerpt->span.to_ns);
        for (size_t state = 0; state < THREAD_STATES; state++)
            if (to.state_ns[state] - from.state_ns[state] != tally->state_ns[state])
                abort();
    }
}

static void show(const struct trace_index *trace, size_t choice)
{
    CLEANUP(excerpt_free) struct excerpt excerpt = excerpt_of(trace, &(struct stack_filter){0});
    CLEANUP(summary_free) struct summary summary;
    CLEANUP(critical_path_free) struct critical_path path;
    AUTO_BUFFER struct buffer out = {0};
    const struct stream_out stream = {&out, check_and_flush, &out};
    excerpt.span.from_ns = choice & 1 ? trace->length_ns / 3 : 0;
    summary_build(&summary, &excerpt);
    critical_path_find(&path, trace, (uint32_t)(choice / 4 % trace->threads.count), excerpt.span);
    check_sums(&excerpt, &summary, &path);
    sched_write_text(
        &out, &(struct sched_report){&excerpt, &summary, choice & 2 ? &path : NULL, 0, WIDTH});
    sched_write_json(&out, &(struct sched_report){&excerpt, &summary, &path});
    sched_write_events(&stream, &excerpt, choice & 2, WIDTH);
    sched_write_chrome(&stream, &excerpt);
    for (size_t i = 0; i < MIN(trace->slices.count, (size_t)DETAILED); i++)
        if (excerpt_has(&excerpt, &trace->slices.items[i]))
            slice_write_details(&out, trace, &trace->slices.items[i]);
    excerpt_find_longest(&excerpt, "7", NULL);
    fuzz_check_output(&out);
}

void fuzz_trace_records(struct buffer *input)
{
    CLEANUP(trace_index_free) struct trace_index trace;
    trace_index_init(&trace);
    trace_index_take(&trace, &(struct event){EVENT_TRACE_RECORDS,
                                             .trace_records = {1, input->data, input->size}});
    trace_index_build(&trace);
    show(&trace, input->size);
}

void fuzz_names(struct buffer *input)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct trace_block block;
    if (code_names_parse(input, &bytes, &block, &(struct error){0}))
        fuzz_trace_records(&bytes);
}
