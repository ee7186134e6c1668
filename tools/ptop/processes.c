#include "tools/ptop/processes.h"

#include <inttypes.h>

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/instruments/tasks/report/process_columns.h"
#include "tools/ptop/header.h"

#define OVERDUE_NS (3 * SECOND_NS)

static struct machine *machine_of(struct processes_view *screen)
{
    return screen->looks_back ? &screen->past : &screen->monitor->machine;
}

const struct settings *processes_settings(struct processes_view *screen)
{
    struct list_style *style = &screen->settings.style;
    style->columns = screen->table.columns;
    memcpy(style->sort, screen->table.sort, sizeof style->sort);
    screen->settings.interval_ns = screen->monitor->request.interval_ns;
    return &screen->settings;
}

static void fill(struct table_view *view)
{
    struct processes_view *screen = processes_view_of(&view->view);
    if (screen->looks_back && !view->view.paused) {
        screen->looks_back = false;
        machine_free(&screen->past);
    }
    process_list_fill(&view->table, &screen->totals, machine_of(screen),
                      &processes_settings(screen)->style, screen->scope);
    /* Resuming then fills it again, even if no more snapshots come. */
    view->stale = screen->looks_back;
    view->placeholder = machine_of(screen)->tasks.count ? "No process matches." : "Reading...";
}

static void look_at(struct processes_view *screen, uint64_t refresh)
{
    screen->table.view.paused = screen->looks_back = true;
    screen->refresh = refresh;
    history_recall(&screen->monitor->history, refresh, &screen->past);
    table_view_refill(&screen->table);
}

void processes_step(struct processes_view *screen, int64_t refreshes)
{
    const struct history *history = &screen->monitor->history;
    if (history->refreshes == 0)
        return;
    const int64_t newest = (int64_t)history->refreshes - 1;
    const int64_t wanted = (screen->looks_back ? (int64_t)screen->refresh : newest) + refreshes;
    /* The very first has no rates. */
    const int64_t oldest = MIN(MAX((int64_t)history_oldest(history), 1), newest);
    if (wanted > newest && !screen->monitor->replay_path) {
        screen->table.view.paused = false;
        table_view_refill(&screen->table);
    } else {
        look_at(screen, (uint64_t)CLAMP(wanted, oldest, newest));
    }
}

static void take_refresh(struct processes_view *screen)
{
    const struct monitor *monitor = screen->monitor;
    const struct error *shortage = monitor->keeps_shortage ? shortage_noted() : NULL;
    if (shortage)
        tui_message(screen->table.view.tui, STYLE_ALERT, "this view may be incomplete: %s",
                    shortage->text);
    if (machine_value(&monitor->machine, SYSTEM_PRIMING))
        return;
    if (monitor->history.refreshes <= 2 && monitor->replay_path &&
        replay_status(monitor->source)->is_file)
        look_at(screen, monitor->history.refreshes - 1);
    const bool pids_ended = !list_scope_follow(screen->scope, &monitor->machine) &&
                            !monitor->replay_path && !screen->looks_back;
    if (pids_ended || (screen->refreshes_left && --screen->refreshes_left == 0))
        loop_quit(monitor->loop);
}

/* The rows point into the machine, so they cannot wait for the next frame to be filled again. */
static void on_change(void *listener, enum monitor_change change)
{
    struct processes_view *screen = listener;
    const struct monitor *monitor = screen->monitor;
    if (change == MONITOR_FAILURE) {
        if (monitor->failure.kind)
            tui_error(screen->table.view.tui, &monitor->failure);
        if (monitor->replay_path && monitor->failure.kind == ERROR_FAILED &&
            !monitor->history.refreshes)
            loop_quit(monitor->loop);
    } else if (change == MONITOR_WILL_CHANGE) {
        if (screen->table.view.paused && !screen->looks_back && monitor->history.refreshes)
            look_at(screen, monitor->history.refreshes - 1);
    } else if (!screen->looks_back) {
        table_view_refill(&screen->table);
    }
    if (change == MONITOR_REFRESHED)
        take_refresh(screen);
    tui_redraw(&screen->table.view);
}

static void draw_status(struct processes_view *screen, struct canvas *canvas)
{
    const struct monitor *monitor = screen->monitor;
    const uint64_t then_ns = machine_value(machine_of(screen), SYSTEM_UPTIME_NS);
    const uint64_t ago_ns = machine_value(&monitor->machine, SYSTEM_UPTIME_NS) - then_ns;
    const int64_t silence_ns = clock_now_ns() - monitor->refreshed_ns;
    if (monitor->replay_path)
        canvas_printf(canvas, STYLE_ALERT, "replay %" PRIu64 "/%" PRIu64 " ",
                      screen->looks_back ? screen->refresh : monitor->history.refreshes - 1,
                      monitor->history.refreshes - 1);
    else if (screen->looks_back)
        canvas_printf(canvas, STYLE_ALERT, "%s ago ", shown(value_unsigned(ago_ns), UNIT_AGE).text);
    else if (silence_ns > monitor->request.interval_ns + OVERDUE_NS)
        canvas_printf(canvas, STYLE_ALERT, "no refresh for %s ",
                      shown(value_integer(silence_ns), UNIT_AGE).text);
    if (monitor->recording)
        canvas_text(canvas, STYLE_ALERT,
                    recording_error(monitor->recording)        ? "not recording "
                    : recording_is_waiting(monitor->recording) ? "REC waits for its file "
                                                               : "REC ");
    if (screen->settings.style.threads && (screen->looks_back || monitor->replay_path) &&
        !machine_has_threads(machine_of(screen)))
        canvas_text(canvas, STYLE_ALERT, "no threads were kept ");
    if (screen->settings.style.counting)
        canvas_printf(canvas, STYLE_ACTIVE, "counters: %s ",
                      counting_names[screen->settings.style.counting]);
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    struct processes_view *screen = processes_view_of(&view->view);
    const struct machine *machine = machine_of(screen);
    canvas_text(canvas, STYLE_STRONG, "ptop ");
    if (!machine->now.known) {
        canvas_newline(canvas);
        return;
    }
    const struct shown date =
        shown(value_unsigned(machine_value(machine, SYSTEM_TIME_NS)), UNIT_DATE);
    const char *time = strchr(date.text, ' ');
    canvas_printf(canvas, STYLE_PLAIN, "%s ",
                  screen->monitor->replay_path || !time ? date.text : time + 1);
    draw_status(screen, canvas);
    header_draw(canvas, machine, screen->settings.short_header);
}

/*
 * Tells the scanner what is on the screen, and has it read at once what it has not been keeping up.
 */
static void drawn(struct table_view *view)
{
    struct processes_view *screen = processes_view_of(&view->view);
    struct scan_request *request = &screen->monitor->request;
    const unsigned needs = list_style_needs(&processes_settings(screen)->style);
    const unsigned needs_of_all = list_style_needs_of_all(&screen->settings.style);
    bool has_changed = needs != request->needs || needs_of_all != request->needs_of_all;
    screen->monitor->keeps_shortage = false;
    request->needs = needs;
    request->needs_of_all = needs_of_all;

    AUTO_MAP struct map before = {0};
    for (size_t i = 0; i < request->visible_count; i++)
        map_put(&before, (uint64_t)request->visible[i]);
    request->visible_count = 0;
    const size_t end =
        MIN(view->top + MIN(view->page_rows, MAX_VISIBLE), view->listing.lines.count);
    for (size_t i = view->top; i < end; i++) {
        const pid_t pid = task_process(view->listing.lines.items[i].row->data)->id.pid;
        request->visible[request->visible_count++] = pid;
        has_changed |= !map_find(&before, (uint64_t)pid);
    }
    if (has_changed)
        monitor_touch_up(screen->monitor);
}

/* Nothing else would draw the notice that refreshes have stopped coming. */
static void tick(void *context)
{
    const struct processes_view *screen = context;
    if (clock_now_ns() - screen->monitor->refreshed_ns > OVERDUE_NS)
        tui_redraw(&screen->table.view);
}

static void destroy(struct table_view *view)
{
    struct processes_view *screen = processes_view_of(&view->view);
    screen->monitor->tell = NULL;
    loop_cancel(&screen->ticker);
    list_totals_free(&screen->totals);
    machine_free(&screen->past);
}

struct view *processes_open(struct monitor *monitor, const struct settings *settings,
                            struct list_scope *scope, int64_t refreshes)
{
    static const struct table_screen kind = {.bindings = processes_bindings,
                                             .fill = fill,
                                             .destroy = destroy,
                                             .draw_header = draw_header,
                                             .drawn = drawn,
                                             .open = processes_open_row};
    struct processes_view *screen =
        NEW(struct processes_view, .monitor = monitor, .settings = *settings, .scope = scope,
            .refreshes_left = refreshes);
    table_view_init(&screen->table, &kind, &process_schema, screen);
    screen->table.columns = settings->style.columns;
    memcpy(screen->table.sort, settings->style.sort, sizeof screen->table.sort);
    screen->ticker =
        loop_timer(monitor->loop, OVERDUE_NS, SECOND_NS, (struct callback){tick, screen});
    monitor->tell = on_change;
    monitor->listener = screen;
    return &screen->table.view;
}
