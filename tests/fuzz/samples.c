/* What prof reads: the records of one chunk, or folded stacks. */

#include "libcore/instruments/sampler/report/sample_report.h"
#include "libcore/profile/folded.h"
#include "libcore/profile/naming/function_disassembly.h"
#include "libcore/profile/report/report.h"
#include "libcore/record/event_records.h"
#include "tests/fuzz/targets.h"

enum { WIDTH = 120 };

static void show_code(struct buffer *out, const struct prof_report *report, bool is_att)
{
    vec_each (logged, &report->log->codes) {
        struct disassembly disassembly;
        AUTO_ANNOTATION struct annotation annotation = {0};
        if (disassembly_of_log(&disassembly, report->log, logged, is_att)) {
            annotation_build(&annotation, &disassembly, &report->source);
            annotation_write(out, report, &annotation);
        }
        vec_free(&disassembly.instructions);
    }
}

static void show_trees(struct buffer *out, const struct prof_report *report, size_t choice)
{
    const struct profile_source *source = &report->source;
    const struct function *heaviest =
        profile_heaviest_function(source, &(pattern_list){0}, choice & 1);
    AUTO_CALL_TREE struct call_tree levels = call_tree_by_levels(
        source,
        &(struct levels){{choice % LEVEL_HEADING, choice / LEVEL_HEADING % LEVEL_HEADING}, 2});
    AUTO_CALL_TREE struct call_tree functions =
        call_tree_by_levels(source, &(struct levels){{LEVEL_FUNCTION}, 1});
    AUTO_CALL_TREE struct call_tree calls = call_tree_by_calls(source, choice & 1, choice & 2);
    AUTO_CALL_TREE struct call_tree around = call_tree_around(source, heaviest);
    CLEANUP(comparison_free) struct comparison comparison = {0};
    call_tree_prune(&levels, 1, PRUNE_AND_DROP);
    cost_tree_write(out, report, &levels, ARRANGED_BY_LEVELS);
    cost_tree_write(out, report, &calls, ARRANGED_TOP_DOWN);
    cost_tree_write(out, report, &around, ARRANGED_AROUND);
    comparison_build(&comparison, &functions, &functions, choice & 1, &(struct error){0});
    comparison_write(out, &comparison, 0, WIDTH, report->is_json);
}

static void show(const struct sample_log *log, size_t choice)
{
    const struct stack_filter filter = {.range.from_ns = choice & 4 ? log->length_ns / 2 : 0};
    CLEANUP(profile_free) struct profile profile = sample_log_profile(log, filter.range, true);
    AUTO_TIMELINE struct timeline timeline = timeline_build(log, &filter, choice & 2);
    AUTO_BUFFER struct buffer out = {0};
    const struct prof_report report = {
        log, {&profile, &log->setup, log->stacks.list.namer, &filter}, 0, WIDTH, choice & 8};
    const struct sample_report export = {&profile, report.source.namer,
                                         .interval_ns = log->setup.unit_ns,
                                         .title = log->targets ?: "", .unit = log->setup.event};
    show_trees(&out, &report, choice);
    show_code(&out, &report, choice & 1);
    timeline_write(&out, &report, &timeline);
    sample_write_folded(&out, &export);
    sample_write_speedscope(&out, &export);
    sample_write_svg(&out, &export);
    fuzz_check_output(&out);
    prof_write_pprof(&out, &report);
}

void fuzz_samples(struct buffer *input)
{
    CLEANUP(event_reader_free) struct event_reader reader = {0};
    CLEANUP(sample_log_free) struct sample_log log;
    struct bytes bytes = bytes_of(input->data, input->size);
    struct record record;
    sample_log_init(&log);
    while (!log.fault && recording_take_record(&bytes, &record) &&
           event_read(&reader, &record, (struct event_sink){sample_log_take, &log}))
        continue;
    show(&log, input->size);
}

void fuzz_folded(struct buffer *input)
{
    CLEANUP(sample_log_free) struct sample_log log;
    const size_t choice = input->size;
    sample_log_init(&log);
    if (folded_read(&log, input, &(struct error){0}))
        show(&log, choice);
}
