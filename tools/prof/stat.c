/* prof stat and prof list: events, without samples. */

#include "libcore/base/text.h"
#include "libcore/instruments/sampler/public.h"
#include "libcore/instruments/sampler/report/readings.h"
#include "libcore/linux/perf/open.h"
#include "tools/prof/commands.h"

static struct follow follow = {.request = {.stream_type = STREAM_COUNTS, .source = &count_source}};
static struct counter_reading readings[COUNTER_COUNT];
static const char *output_path, *cgroup;
static char targets[256];
static bool is_json;

static bool add_events(const char *text, UNUSED void *value, struct error *error)
{
    AUTO_FREE char *copy = alloc_text(text);
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        const struct counter *counter = counter_find(text_trim(name), error);
        if (!counter)
            return false;
        follow.request.counted |= 1U << (counter - counters);
    }
    return true;
}

static const struct tool_option stat_options[] = {
    {'e', "event", "NAME,...", add_events, NULL, "count only these", counter_names},
    CGROUP_OPTION(cgroup),
    {'t', "time", "SECONDS", option_duration, &follow.request.duration_ns, "stop after SECONDS"},
    {'o', "output", "FILE", option_text, &output_path,
     "write to FILE, separate from the command's output"},
    {0, "json", NULL, option_flag, &is_json, "write JSON"},
    {'v', "verbose", NULL, option_flag, &follow.verbose, "say on stderr when counting has begun"},
    {0},
};

static void take(UNUSED void *context, const struct event *event)
{
    if (event->kind == EVENT_READY)
        text_copy(targets, sizeof targets, event->label.targets);
    if (event->kind == EVENT_READING)
        readings[event->reading->counter - counters] = *event->reading;
}

static bool count(struct run *run)
{
    struct pipeline pipeline;
    follow.printer = (struct event_sink){take};
    const bool succeeded = run_redirect(run, output_path) &&
                           open_scope(run, &follow, cgroup, OUTPUT_SHARED) &&
                           follow_scope(run, &pipeline, &follow);
    if (succeeded)
        counters_write_readings(&run->out, readings, targets, run_width(run), is_json);
    return succeeded;
}

const struct tool stat_command = {
    .name = "stat",
    .synopsis = "prof stat [OPTION]... [PID|NAME]...\n"
                "       prof stat [OPTION]... -- COMMAND [ARG]...",
    .summary = "Count events, without sampling.",
    .options = stat_options,
    .has_many_targets = true,
    .run = count,
};

static const struct tool_option list_options[] = {
    {0, "json", NULL, option_flag, &is_json, "write JSON"},
    {0},
};

static bool list(struct run *run)
{
    if (run->line.operand_count || run->line.command)
        return fail(&run->error, ERROR_USAGE, "list takes no operand; see --help");
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        readings[i] = (struct counter_reading){.counter = &counters[i],
                                               .obstacle = counter_obstacle(&counters[i])};
    counters_write_list(&run->out, readings, run_width(run), is_json);
    return true;
}

const struct tool list_command = {
    .name = "list",
    .synopsis = "prof list [--json]",
    .summary = "List the events that this machine can count.",
    .options = list_options,
    .has_no_operands = true,
    .run = list,
};
