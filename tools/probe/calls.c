/* probe --calls: an exact call graph, by uprobes or by our library. */

#include "libcore/base/text.h"
#include "libcore/instruments/probe/preloaded_calls.h"
#include "libcore/record/recorder.h"
#include "tools/probe/calls_screen.h"
#include "tools/probe/command.h"
#include "tools/probe/hit_pipeline.h"

struct counting {
    struct run *run;
    struct probe_command *command;
    struct call_counts counts;
    char targets[256];
    const char *source;
    warning_list warnings;
};

static bool count_by_uprobes(struct counting *counting)
{
    struct probe_command *command = counting->command;
    struct probe_options *options = &command->follow.request.probes;
    command->catalog.calibrates = true;
    counting->source = "uprobes";
    if (!probe_command_find_probes(command))
        return false;
    const struct probe_set *set = options->set = &command->found->set;
    options->pairs = options->is_timed = options->with_waits = true;
    vec_each (probe, &set->probes) {
        const struct probe_file *file = &set->files.items[probe->file];
        call_counts_add_function(&counting->counts,
                                 (struct counted_function){.name = probe->function,
                                                           .module = file->path,
                                                           .build_id = file->build_id,
                                                           .offset = probe->offset});
    }
    struct hit_pipeline *hits = hit_pipeline_new(options, NULL, &counting->counts);
    const bool succeeded = probe_command_follow(command, &hits->pipeline);
    if (succeeded) {
        text_copy(counting->targets, sizeof counting->targets,
                  hits->pipeline.session->targets_text);
        counting->counts.lost += hits->pipeline.session->lost;
        counting->counts.cost_ns = hits->cost_ns;
        counting->warnings = hits->warnings;
        hits->warnings = (warning_list){0};
    }
    pipeline_release(&hits->pipeline);
    return succeeded;
}

/* The command decides what Ctrl-C means, and we end when it exits. */
static void await_command(struct run *run, struct target *target, int64_t duration_ns)
{
    loop_ignore_ctrl_c(true);
    target_release(target);
    run_wait(run, target->pidfd, duration_ns);
    loop_ignore_ctrl_c(false);
    run_take_status(run, target);
}

static bool count_by_preload(struct counting *counting, const char *program)
{
    struct run *run = counting->run;
    struct probe_command *command = counting->command;
    struct descriptor *descriptors = command->catalog.descriptors.items;
    AUTO_CLOSE int fd = -1;
    AUTO_BUFFER struct buffer text = {0};
    if (!preloaded_calls_prepare(program, &fd, &run->error) ||
        !open_scope(run, &command->follow, NULL, probe_command_output(command)))
        return false;
    struct target *target = run_target(run);
    buffer_printf(&text, "%d (%s)", target->process.id.pid, target->process.name);
    text_copy(counting->targets, sizeof counting->targets, buffer_text(&text));
    counting->source = "preload";
    await_command(run, target, command->follow.request.duration_ns);
    vec_each (descriptor, &command->catalog.descriptors)
        descriptor->seeks_near = true;
    preloaded_calls_read(fd, descriptors, command->catalog.descriptors.count, &counting->counts);
    if (!counting->counts.probed_calls)
        return fail(&run->error, ERROR_FAILED,
                    "no call was counted; build the program with -finstrument-functions");
    if (!counting->counts.functions.count)
        return descriptor_fail(descriptors, &run->error);
    vec_each (descriptor, &command->catalog.descriptors)
        if (!descriptor->has_matched)
            run_notice("no function that was called matches '%.200s'", descriptor->text);
    return true;
}

static bool count(struct counting *counting)
{
    struct run *run = counting->run;
    const struct catalog_request *catalog = &counting->command->catalog;
    const unsigned source = counting->command->call_source;
    AUTO_BUFFER struct buffer program = {0};
    if (run->line.command && !command_find_program(run->line.command, &program, &run->error))
        return false;
    if (source == CALLS_BY_PRELOAD && !run->line.command)
        return fail(&run->error, ERROR_USAGE,
                    "the library can be put only into a command; give one after --");
    if (source == CALLS_BY_PRELOAD ||
        (source == CALLS_BY_EITHER && program.size &&
         preloaded_calls_are_offered(buffer_text(&program), catalog->descriptors.items,
                                     catalog->descriptors.count)))
        return count_by_preload(counting, buffer_text(&program));
    return count_by_uprobes(counting);
}

static void add_warning(struct counting *counting, const char *text)
{
    run_notice("%s", text);
    vec_push(&counting->warnings, alloc_text(text));
}

static void add_warnings_of_graph(struct counting *counting)
{
    if (counting->counts.has_stack_switches)
        add_warning(counting,
                    "a thread has switched stacks, as for a coroutine, so some callers and "
                    "times may be wrong; each function's count is exact");
    if (counting->counts.has_goroutines)
        add_warning(counting, "Go schedules its goroutines unseen, so the time off the CPU is an "
                              "estimate");
}

static void send_profile(const struct call_report *report, struct event_sink sink)
{
    const struct stream_label label = {
        .stream_type = STREAM_TIMED_SAMPLES, .source = report->source, .targets = report->targets};
    AUTO_BUFFER struct buffer text = {0};
    event_send(sink, (struct event){EVENT_READY, .label = label});
    event_send(sink,
               (struct event){EVENT_SETUP, .setup = &(struct sampling_setup){.event = "calls",
                                                                             .unit_ns = 1,
                                                                             .has_all_states = true,
                                                                             .is_exact = true}});
    call_report_describe_cost(&text, report);
    event_send(sink, (struct event){EVENT_NOTICE, .text = buffer_text(&text)});
    vec_each (omission, &report->set->omissions) {
        text.size = 0;
        buffer_printf(&text, "%s is left out: %s", omission->function, omission->reason);
        event_send(sink, (struct event){EVENT_NOTICE, .text = buffer_text(&text)});
    }
    vec_each (warning, report->warnings)
        event_send(sink, (struct event){EVENT_NOTICE, .text = *warning});
    if (report->counts->lost)
        event_send(sink, (struct event){EVENT_LOST, .count = report->counts->lost});
    call_counts_send(report->counts, sink);
    event_send(sink, (struct event){EVENT_END});
}

static bool show_as_profile(struct run *run, const struct probe_command *command,
                            const struct call_report *report)
{
    const struct loaded_profile_options options = {command->search};
    static const struct tree_shape shape;
    AUTO_LOADED_PROFILE struct loaded_profile *loaded = loaded_profile_new(&options);
    send_profile(report, (struct event_sink){loaded_profile_take, loaded});
    if (command->is_live)
        return run_show(run, call_view_open(report, loaded));
    const struct prof_report profile = loaded_profile_select(loaded, &shape.filter, false);
    export_write(&run->out, &profile, command->format, &shape, false);
    print_omissions(report->set);
    return true;
}

static bool show(struct counting *counting, struct sort_key order, struct recorder *recorder)
{
    struct run *run = counting->run;
    const struct probe_command *command = counting->command;
    static const struct probe_set none;
    CLEANUP(call_summary_free) struct call_summary summary;
    add_warnings_of_graph(counting);
    call_summary_build(&summary, &counting->counts);
    const struct call_report report = {.counts = &counting->counts,
                                       .summary = &summary,
                                       .set = command->found ? &command->found->set : &none,
                                       .targets = counting->targets,
                                       .source = counting->source,
                                       .order = order,
                                       .rows = (size_t)command->rows,
                                       .width = run_width(run),
                                       .warnings = &counting->warnings};
    if (recorder)
        send_profile(&report, recorder_sink(recorder));
    if (probe_command_output(command) == OUTPUT_TO_STDERR)
        return true;
    if (command->is_live || format_is_export(command->format))
        return show_as_profile(run, command, &report);
    (command->format == FORMAT_JSON ? call_report_write_json : call_report_write_text)(&run->out,
                                                                                       &report);
    return true;
}

bool probe_command_count_calls(struct probe_command *command)
{
    struct run *run = command->run;
    struct counting counting = {run, command};
    struct sort_key order;
    struct recorder *recorder = NULL;
    if (!sort_key_parse(&graph_totals_schema, command->order ?: "total_ns", &order, &run->error) ||
        (command->record_path && !(recorder = recorder_open(run->loop, command->record_path,
                                                            (struct callback){0}, &run->error))))
        return false;
    const bool is_counted = count(&counting);
    bool succeeded = is_counted && show(&counting, order, recorder);
    if (recorder)
        succeeded &=
            recorder_close(recorder, !is_counted, succeeded ? &run->error : &(struct error){0});
    call_counts_free(&counting.counts);
    vec_free_all(&counting.warnings);
    return succeeded;
}
