#include "tools/screens/regions.h"

#include "libcore/base/clock.h"
#include "libcore/tables/regions.h"
#include "tools/screens/watcher.h"
#include "tui/input.h"
#include "tui/table_view.h"

/* Reading takes the target's mmap lock, so the rest after it is this many times as long. */
enum { REST_FACTOR = 50 };
#define MIN_REST_NS SECOND_NS

struct regions_view {
    struct table_view table;
    struct process_label process;
    struct watcher watcher;
    struct survey *latest, *shown;
    struct error error; /* of the last reading */
    struct error *failure;
    bool by_type;
};

static struct regions_view *screen_of(struct table_view *view)
{
    return CONTAINER_OF(view, struct regions_view, table);
}

static void receive(void *owner, void *message)
{
    struct regions_view *screen = owner;
    struct survey *survey = message;
    const int64_t rest_ns = survey->error.kind ? 0 : survey->cost_ns * REST_FACTOR;
    const bool is_first = !screen->latest && !screen->shown;
    screen->error = survey->error;
    survey_free(survey->error.kind ? survey : screen->latest);
    if (!screen->error.kind)
        screen->latest = survey;
    table_view_update(&screen->table);

    if (screen->failure && screen->error.kind && (is_first || screen->error.kind == ERROR_GONE)) {
        if (is_first)
            *screen->failure = screen->error;
        loop_quit(screen->watcher.loop);
    }
    if (screen->error.kind != ERROR_GONE)
        watcher_ask_after(&screen->watcher, MAX(rest_ns, MIN_REST_NS));
}

static void fill(struct table_view *view)
{
    struct regions_view *screen = screen_of(view);
    if (screen->latest && !view->view.paused) {
        survey_free(screen->shown);
        screen->shown = screen->latest;
        screen->latest = NULL;
    }
    if (screen->shown && screen->by_type)
        region_totals_fill(&view->table, screen->shown);
    else if (screen->shown)
        regions_fill(&view->table, screen->shown);
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    const struct regions_view *screen = screen_of(view);
    canvas_text(canvas, STYLE_STRONG, "vmmap");
    canvas_printf(canvas, STYLE_PLAIN, "  %d (%s)", screen->process.id.pid, screen->process.name);
    canvas_printf(canvas, STYLE_FAINT, "  %s", screen->shown ? screen->shown->program : "");
    canvas_newline(canvas);
    if (screen->error.kind)
        canvas_paragraph(canvas, STYLE_ALERT, screen->error.text);
    if (screen->shown) {
        AUTO_BUFFER struct buffer totals = {0};
        regions_describe(&totals, screen->shown);
        canvas_list(canvas, STYLE_PLAIN, buffer_text(&totals));
        canvas_newline(canvas);
    }
}

static void switch_rows(struct view *base)
{
    struct regions_view *screen = screen_of(table_view_of(base));
    screen->by_type = !screen->by_type;
    table_view_switch(&screen->table, screen->by_type ? &region_total_schema : &region_schema);
    table_view_refill(&screen->table);
}

static void destroy(struct table_view *view)
{
    struct regions_view *screen = screen_of(view);
    watcher_stop(&screen->watcher);
    survey_free(screen->latest);
    survey_free(screen->shown);
    free(screen);
}

struct view *regions_open(struct loop *loop, const struct process_label *process,
                          struct error *failure)
{
    static const struct binding bindings[] = {
        {INPUT_TAB, "regions/types", "switch between the regions and their totals", switch_rows},
        {0},
    };
    static const struct table_screen kind = {
        .bindings = bindings, .fill = fill, .draw_header = draw_header, .destroy = destroy};
    struct regions_view *screen = NEW(struct regions_view, .process = *process, .failure = failure);
    table_view_init(&screen->table, &kind, &region_schema);
    watcher_start(&screen->watcher, loop, surveyor_start(loop, process, receive, screen));
    return &screen->table.view;
}
