/* prof record: its options, and when it samples. */

#include <signal.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/instruments/sampler/public.h"
#include "tools/common/recording_writer.h"
#include "tools/prof/commands.h"

static struct follow follow = {.request = {.stream_type = STREAM_STACKS,
                                           .source = &perf_source,
                                           .interval_ns = MILLISECOND_NS,
                                           .options = {.children = true, .is_timed = true}}};
static struct debug_search search;
static const char *cgroup;
static int64_t delay_ns, time_ns, period, sample_limit, interval_ns;
static bool has_all_states, starts_paused;

static uint64_t count_samples(const struct event *event)
{
    return event->kind != EVENT_SAMPLE      ? 0
           : follow.request.options.counter ? 1
                                            : event->sample.weight;
}

static void send_setup(const struct recording_writer *writer, struct event_sink sink)
{
    const struct stack_options *stack_options = &follow.request.options;
    struct utsname system = {0};
    uname(&system);
    const struct sampling_setup setup = {
        .event = (stack_options->counter ?: counters)->name,
        .unit_ns = stack_options->counter ? 0 : follow.request.interval_ns,
        .unit_bytes = stack_options->counter ? (int64_t)counter_bytes(stack_options->counter) : 0,
        .has_all_states = !stack_options->on_cpu,
        .is_by_ticks = !stack_options->on_cpu ||
                       strcmp(writer->pipeline.session->source_name, perf_source.name) != 0,
        .kernel = system.release,
    };
    event_send(sink, (struct event){EVENT_SETUP, .setup = &setup});
}

static const struct recording_writer_kind samples_kind = {.stream_type = STREAM_TIMED_SAMPLES,
                                                          .name = "recording",
                                                          .save_event = EVENT_CAUGHT_UP,
                                                          .noun = "sample",
                                                          .count = count_samples,
                                                          .introduce = send_setup};
static struct recording_writer writer = {&samples_kind, .path = USUAL_RECORDING};

static bool parse_event(const char *text, UNUSED void *value, struct error *error)
{
    const struct counter *counter = counter_find(text, error);
    follow.request.options.counter = counter == counters ? NULL : counter;
    return counter;
}

static const struct tool_option options[] = {
    {'o', "output", "FILE", option_text, &writer.path,
     "save to FILE (default " USUAL_RECORDING "); - is stdout"},
    CGROUP_OPTION(cgroup),
    {0, "all-states", NULL, option_flag, &has_all_states, "sample blocked threads too"},
    {'i', "interval", "MS", option_interval, &interval_ns,
     "milliseconds between samples (default 1)"},
    {'e', "event", "NAME", parse_event, NULL, "sample on this event; prof list names them",
     counter_names},
    {0, "period", "N", option_count, &period,
     "sample every N events (default: about 1000 a second)"},
    {0, "no-kernel", NULL, option_flag, &follow.request.options.omits_kernel,
     "leave out the kernel's frames"},
    {0, "delay", "SECONDS", option_duration, &delay_ns, "wait SECONDS before starting"},
    {0, "paused", NULL, option_flag, &starts_paused,
     "start paused; SIGUSR1 or Enter resumes and pauses"},
    {'t', "time", "SECONDS", option_duration, &time_ns, "stop SECONDS after starting"},
    {'n', "samples", "N", option_count, &sample_limit, "stop after N samples"},
    {0, "window", "SECONDS", option_duration, &writer.window.span_ns,
     "keep only the last SECONDS; SIGUSR2 saves them"},
    {0, "source", "NAME", option_text, &follow.request.source_name, "how to sample: perf or ptrace",
     "perf ptrace"},
    SYMBOL_OPTIONS(search),
    {'v', "verbose", NULL, option_flag, &follow.verbose, "say on stderr when it has attached"},
    {0},
};

struct control {
    struct watch *keys, *delay, *limit;
    bool is_ready, is_paused;
    uint64_t samples, records;
    int64_t start_ns, end_ns; /* by the time limit, once sampling has begun */
};

static void toggle(void *context)
{
    struct control *control = context;
    if (!control->is_ready)
        return;
    control->is_paused ^= true;
    session_pause(writer.pipeline.session, control->is_paused);
    loop_cancel(&control->delay);
    run_notice(control->is_paused ? "paused" : "sampling");
}

static bool has_terminal(void)
{
    return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

/* The terminal stays as it is, so keys come a line at a time. */
static void take_keys(void *context)
{
    struct control *control = context;
    char line[256];
    if (!has_terminal() || read(STDIN_FILENO, line, sizeof line) <= 0)
        loop_cancel(&control->keys);
    else if (*line == 's')
        recording_writer_ask_for_save(&writer);
    else
        toggle(control);
}

static void begin(struct control *control)
{
    struct loop *loop = writer.run->loop;
    control->is_ready = true;
    control->is_paused = follow.request.options.starts_paused;
    if (delay_ns)
        control->delay = loop_timer(loop, delay_ns, 0, (struct callback){toggle, control});
    if (writer.run->line.command || !has_terminal())
        return;
    control->keys = loop_on_readable(loop, STDIN_FILENO, (struct callback){take_keys, control});
    run_notice("Enter %s%s", control->is_paused ? "begins and pauses" : "pauses and goes on",
               writer.window.span_ns ? "; s and Enter saves the window" : "");
}

static void start_clock(struct control *control, int64_t start_ns)
{
    control->start_ns = start_ns;
    control->end_ns = start_ns + time_ns;
    control->limit = loop_timer(writer.run->loop, time_ns, 0,
                                (struct callback){pipeline_finish, &writer.pipeline});
}

/* Trims samples to --time. Perf events come before EVENT_READY, and the source stops late. */
static void trim_to_time(struct control *control, struct event *event)
{
    const struct stack_options *stack_options = &follow.request.options;
    if (time_ns && !control->end_ns &&
        event->kind == (stack_options->starts_paused ? EVENT_RESUMED : EVENT_READY))
        start_clock(control, event->time_ns);
    if (time_ns && event->kind == EVENT_SAMPLE && stack_options->on_cpu &&
        (!control->end_ns || event->time_ns < control->start_ns))
        event->sample.weight = 0;
    if (!control->end_ns || event->time_ns <= control->end_ns)
        return;
    const uint64_t excess =
        (uint64_t)((event->time_ns - control->end_ns) / follow.request.interval_ns) + 1;
    event->time_ns = control->end_ns - (event->kind == EVENT_LOST);
    if (event->kind == EVENT_TICKS)
        event->count -= MIN(event->count, excess);
    if (event->kind == EVENT_SAMPLE)
        event->sample.weight -=
            MIN(event->sample.weight, stack_options->counter ? UINT64_MAX : excess);
}

static void take_within_limits(void *context, const struct event *original)
{
    struct control *control = context;
    struct event event = *original;
    const uint64_t room = (uint64_t)(sample_limit ?: INT64_MAX) - control->samples;
    trim_to_time(control, &event);
    if (event.kind == EVENT_SAMPLE &&
        (!room || !event.sample.weight || control->records == MAX_LOGGED_SAMPLES))
        return;
    if (count_samples(&event) > room)
        event.sample.weight = room;
    control->samples += count_samples(&event);
    control->records += event.kind == EVENT_SAMPLE && !writer.window.span_ns;
    recording_writer_event(&writer, &event);
    if (event.kind == EVENT_SAMPLE && control->records == MAX_LOGGED_SAMPLES)
        run_notice("a recording holds no more; use --window, or a longer --interval");
    if (count_samples(&event) == room || control->records == MAX_LOGGED_SAMPLES)
        pipeline_finish(&writer.pipeline);
    if (event.kind == EVENT_READY)
        begin(control);
}

static const char *find_conflict(void)
{
    const bool by_event = follow.request.options.counter;
    if (by_event && (has_all_states || interval_ns))
        return "--all-states and --interval go with time, not with an event; see --period";
    if (period && !by_event)
        return "--period goes with an event; for time there is --interval";
    if (delay_ns && starts_paused)
        return "give --delay or --paused, not both";
    return path_is_dash(writer.path) && isatty(STDOUT_FILENO)
               ? "a recording is nothing for a terminal; pipe it, or give a file"
               : NULL;
}

static bool record(struct run *run)
{
    struct stack_options *stack_options = &follow.request.options;
    struct control control = {0};
    if (find_conflict())
        return fail(&run->error, ERROR_USAGE, "%s", find_conflict());
    stack_options->on_cpu = !has_all_states;
    stack_options->period = (uint64_t)period;
    stack_options->starts_paused = starts_paused || delay_ns;
    follow.request.interval_ns = interval_ns ?: follow.request.interval_ns;
    loop_on_signal(run->loop, SIGUSR1, (struct callback){toggle, &control});
    loop_on_signal(run->loop, SIGUSR2, (struct callback){recording_writer_ask_for_save, &writer});
    writer.run = run;
    follow.printer = (struct event_sink){take_within_limits, &control};
    return open_scope(run, &follow, cgroup, output_beside(writer.path)) &&
           recording_writer_run(&writer, &follow, &search);
}

const struct tool record_command = {
    .name = "record",
    .synopsis = "prof record [OPTION]... [PID|NAME]...\n"
                "       prof record [OPTION]... -- COMMAND [ARG]...",
    .summary = "Sample processes, a command, a cgroup or the whole system.",
    .options = options,
    .has_many_targets = true,
    .run = record,
};
