/* What the keys of the process list do. */

#include <stdio.h>
#include <strings.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/instruments/tasks/report/process_columns.h"
#include "libcore/process/control.h"
#include "tools/fsusage/screen.h"
#include "tools/heap/screen.h"
#include "tools/ptop/details.h"
#include "tools/ptop/processes.h"
#include "tools/ptop/why.h"
#include "tools/sample/screen.h"
#include "tools/scusage/screen.h"
#include "tools/vmmap/screen.h"
#include "tui/chooser.h"

enum { MIN_NICE = -20, MAX_NICE = 19, LONG_STEP = 30 };

/* Notes the selected row's process as the one to act on, or says why there is none. */
static const struct process_label *choose_process(struct view *view)
{
    struct processes_view *screen = processes_view_of(view);
    const struct task *task = table_view_selected(&screen->table);
    if (screen->monitor->replay_path || !task || task->members) {
        tui_message(view->tui, STYLE_ALERT, "%s",
                    screen->monitor->replay_path
                        ? "that needs a live process, and this is a recording"
                        : "select a process first");
        return NULL;
    }
    task = task_process(task);
    monitor_clear_shortage(screen->monitor);
    screen->table.user_chose = true;
    screen->process.id = task->id;
    text_copy(screen->process.name, sizeof screen->process.name, task_text(task, TASK_NAME) ?: "?");
    return &screen->process;
}

void processes_open_row(struct table_view *view, const void *row)
{
    if (((const struct task *)row)->members) {
        table_view_toggle_fold(view);
        return;
    }
    const struct process_label *process = choose_process(&view->view);
    if (process)
        tui_push(view->view.tui, details_open(tui_loop(view->view.tui), process));
}

/* A shortage spoils the results of another tool's view for as long as that is open. */
static void open_tool(struct view *view)
{
    const struct process_label *process = choose_process(view);
    struct tui *tui = view->tui;
    AUTO_TARGETS struct target_list targets = {0};
    struct error error;
    processes_view_of(view)->monitor->keeps_shortage = process;
    if (!process)
        return;
    if (view->key == 'f')
        pipeline_open_screen(&files_pipeline_new(KEEP_LOG | KEEP_TOTALS)->pipeline, tui,
                             process->id);
    else if (view->key == 'c')
        pipeline_open_screen(&calls_pipeline_new()->pipeline, tui, process->id);
    else if (view->key == 's')
        pipeline_open_screen(&stacks_pipeline_new(NULL)->pipeline, tui, process->id);
    else if (view->key == 'm')
        tui_push(tui, heap_screen_open(tui_loop(tui), process, NULL));
    else if (targets_open(&targets, process->id, &error))
        tui_push(tui, regions_open(tui_loop(tui), process, NULL));
    else
        tui_error(tui, &error);
}

static void open_why(struct view *view)
{
    const struct process_label *process = choose_process(view);
    if (process)
        tui_push(view->tui, why_open(tui_loop(view->tui), process));
}

static void open_stuck(struct view *view)
{
    if (processes_view_of(view)->monitor->replay_path)
        choose_process(view);
    else
        tui_push(view->tui, why_open(tui_loop(view->tui), &(struct process_label){0}));
}

static void ask(struct processes_view *screen, const char *before, const char *after,
                void (*on_answer)(void *context, enum prompt_state state, const char *text))
{
    char label[256];
    snprintf(label, sizeof label, "%s %d (%s)%s", before, screen->process.id.pid,
             screen->process.name, after);
    tui_prompt(screen->table.view.tui, label, "", (struct prompt_listener){on_answer, screen});
}

static void confirm(struct processes_view *screen, const char *text, const char *done,
                    bool (*act)(const struct process_label *, int, struct error *))
{
    struct tui *tui = screen->table.view.tui;
    struct error error;
    tui_dismiss_prompt(tui);
    if (strcasecmp(text, "y") != 0)
        tui_message(tui, STYLE_PLAIN, "nothing was done");
    else if (act(&screen->process, screen->amount, &error))
        tui_message(tui, STYLE_PLAIN, "%s %d (%s)", done, screen->process.id.pid,
                    screen->process.name);
    else
        tui_error(tui, &error);
}

static void confirm_signal(void *context, enum prompt_state state, const char *text)
{
    confirm(context, state == PROMPT_CANCELLED ? "" : text, "signalled", control_signal);
}

static void confirm_nice(void *context, enum prompt_state state, const char *text)
{
    confirm(context, state == PROMPT_CANCELLED ? "" : text, "reniced", control_renice);
}

static void take_signal(void *context, enum prompt_state state, const char *text)
{
    struct processes_view *screen = context;
    struct error error;
    char question[64];
    if (state != PROMPT_ACCEPTED)
        return;
    text = *text ? text : "TERM";
    snprintf(question, sizeof question, "Send %.20s to", text);
    if (control_parse_signal(text, &screen->amount, &error))
        ask(screen, question, "? y/n: ", confirm_signal);
    else
        tui_error(screen->table.view.tui, &error);
}

static void take_nice(void *context, enum prompt_state state, const char *text)
{
    struct processes_view *screen = context;
    char question[64];
    int64_t nice;
    if (state != PROMPT_ACCEPTED)
        return;
    if (!parse_integer(text + (*text == '+'), MIN_NICE, MAX_NICE, &nice)) {
        tui_message(screen->table.view.tui, STYLE_ALERT, "'%s' is not a nice value; give -20 to 19",
                    text);
        return;
    }
    screen->amount = (int)nice;
    snprintf(question, sizeof question, "Set nice to %d for", screen->amount);
    ask(screen, question, "? y/n: ", confirm_nice);
}

static void send_signal(struct view *view)
{
    if (choose_process(view))
        ask(processes_view_of(view), "Signal for", " [TERM]: ", take_signal);
}

static void renice(struct view *view)
{
    if (choose_process(view))
        ask(processes_view_of(view), "Nice value for", ": ", take_nice);
}

static void follow(struct view *view)
{
    struct table_view *table = table_view_of(view);
    const struct task *task = table_view_selected(table);
    table->user_chose = task;
    if (task)
        tui_message(view->tui, STYLE_PLAIN, "following %s; Home lets go",
                    task_text(task, TASK_NAME) ?: "it");
}

static void toggle_threads(struct view *view)
{
    struct processes_view *screen = processes_view_of(view);
    screen->settings.style.threads = !screen->settings.style.threads;
    list_style_show_tid(&screen->table.columns, screen->settings.style.threads);
    table_view_refill(&screen->table);
}

static void toggle_tree(struct view *view)
{
    struct list_style *style = &processes_view_of(view)->settings.style;
    style->tree = !style->tree;
    style->grouping = GROUP_NONE;
    table_view_refill(table_view_of(view));
}

static void next_grouping(struct view *view)
{
    struct list_style *style = &processes_view_of(view)->settings.style;
    style->grouping = (style->grouping + 1) % GROUPINGS;
    tui_message(view->tui, STYLE_PLAIN, "totals by: %s", grouping_names[style->grouping]);
    table_view_refill(table_view_of(view));
}

static void next_counting(struct view *view)
{
    struct list_style *style = &processes_view_of(view)->settings.style;
    style->counting = (style->counting + 1) % COUNTINGS;
    table_view_refill(table_view_of(view));
}

static void toggle_header(struct view *view)
{
    processes_view_of(view)->settings.short_header ^= true;
}

static void choose_columns(struct view *view)
{
    tui_push(view->tui, chooser_open(table_view_of(view), &process_schema));
}

static void take_interval(void *context, enum prompt_state state, const char *text)
{
    struct processes_view *screen = context;
    struct error error;
    if (state != PROMPT_ACCEPTED)
        return;
    if (settings_set(&screen->settings, "interval", text, &error))
        monitor_set_interval(screen->monitor, screen->settings.interval_ns);
    else
        tui_error(screen->table.view.tui, &error);
}

static void change_interval(struct view *view)
{
    tui_prompt(view->tui, "Seconds between refreshes: ", "",
               (struct prompt_listener){take_interval, processes_view_of(view)});
}

static void save(struct view *view)
{
    AUTO_BUFFER struct buffer path = {0};
    struct error error;
    if (settings_save(processes_settings(processes_view_of(view)), &path, &error))
        tui_message(view->tui, STYLE_PLAIN, "saved to %s", path.data);
    else
        tui_error(view->tui, &error);
}

static void step(struct view *view)
{
    const int distance = view->key == '{' || view->key == '}' ? LONG_STEP : 1;
    processes_step(processes_view_of(view),
                   view->key == '[' || view->key == '{' ? -distance : distance);
}

const struct binding processes_bindings[] = {
    {'w', "why", "say why the process is stuck", open_why},
    {'f', "files", "show its file calls, as fsusage does", open_tool},
    {'c', "calls", "count its system calls, as scusage does", open_tool},
    {'v', "vmmap", "show its memory regions, as vmmap does", open_tool},
    {'s', "sample", "sample its stacks, as sample does", open_tool},
    {'x', "signal", "send it a signal, after asking", send_signal},
    {'W', "all stuck", "say what is stuck on the whole machine", open_stuck},
    {'t', "tree", "show parents and children as a tree", toggle_tree},
    {'H', "threads", "show threads", toggle_threads},
    {'g', "group", "show totals by name, user or cgroup", next_grouping},
    {'o', "columns", "choose the columns", choose_columns},
    {'[', "back", "look back one refresh", step},
    {']', NULL, "look ahead one refresh", step},
    {'{', NULL, "look back 30 refreshes", step},
    {'}', NULL, "look ahead 30 refreshes", step},
    {'m', NULL, "pause it for a moment and count its blocks, as heap does", open_tool},
    {'n', NULL, "change its nice value, after asking", renice},
    {'F', NULL, "follow it: keep it selected and in sight", follow},
    {'e', NULL, "show counters as absolute, for each interval, or since launch", next_counting},
    {'d', NULL, "set the time between refreshes", change_interval},
    {'0', NULL, "shorten or restore the header", toggle_header},
    {'S', NULL, "save these settings", save},
    {0},
};
