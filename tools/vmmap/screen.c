#include "tools/vmmap/screen.h"

#include "libcore/instruments/vm/region_scan.h"
#include "libcore/instruments/vm/report/rows.h"
#include "tools/vmmap/pages_screen.h"
#include "tui/input.h"
#include "tui/table_view.h"

struct regions_view {
    struct table_view table;
    struct process_label process;
    /* Growth counts from the first, which may be the one that is shown. */
    struct region_scan *first, *shown, *latest;
    region_tree tree;
    struct error error; /* of the last reading */
    struct error *failure;
    int64_t rest_ns;
    bool is_flat;
};

static void receive(void *owner, void *message)
{
    struct regions_view *screen = owner;
    screen->latest = message;
    const struct error *error = &screen->latest->error;
    if (screen->failure && !screen->shown && error->kind && error->kind != ERROR_BLOCKED) {
        *screen->failure = *error;
        loop_quit(tui_loop(screen->table.view.tui));
    }
    table_view_update(&screen->table);
}

/* Only now is the next reading asked for, so a view that is paused or covered takes no lock. */
static void take_latest(struct regions_view *screen)
{
    struct region_scan *scan = screen->latest;
    screen->latest = NULL;
    screen->error = scan->error;
    screen->rest_ns = lock_rest_ns(scan->error.kind ? 0 : scan->cost_ns);
    if (scan->error.kind != ERROR_GONE)
        job_ask_after(screen->table.view.job, screen->rest_ns);
    if (scan->error.kind) {
        region_scan_free(scan);
        return;
    }
    if (screen->shown != screen->first)
        region_scan_free(screen->shown);
    screen->shown = scan;
    screen->first = screen->first ?: scan;
}

static void fill(struct table_view *view)
{
    struct regions_view *screen = view->view.context;
    if (screen->latest && !view->view.paused)
        take_latest(screen);
    if (!screen->shown)
        return;
    region_tree_build(&screen->tree, &screen->first->map, &screen->shown->map);
    vec_each (node, &screen->tree) {
        const unsigned flags = node->growth_bytes > 0 ? ROW_ACTIVE : 0;
        if (!screen->is_flat)
            table_add_child(&view->table, node->parent, node, node->key, flags | ROW_FOLDED);
        else if (node->region)
            table_add(&view->table, node->region, node->key, flags);
    }
}

static void draw_totals(const struct regions_view *screen, struct canvas *canvas)
{
    const struct region_scan *scan = screen->shown;
    const uint64_t growth =
        memory_in_use(&scan->summary.total.use) - memory_in_use(&screen->first->summary.total.use);
    AUTO_BUFFER struct buffer totals = {0};
    regions_describe(&totals, &scan->summary.total);
    canvas_list(canvas, STYLE_PLAIN, buffer_text(&totals));
    canvas_newline(canvas);
    canvas_printf(canvas, (int64_t)growth > 0 ? STYLE_ACTIVE : STYLE_PLAIN, "growth %s in %s",
                  shown(value_unsigned(growth), UNIT_CHANGE).text,
                  shown(value_known(scan->time_ns - screen->first->time_ns), UNIT_AGE).text);
    canvas_printf(canvas, STYLE_FAINT, "  read every %s, to hold its lock under %d%% of the time",
                  shown(value_integer(screen->rest_ns), UNIT_AGE).text, LOCK_PERCENT);
    canvas_newline(canvas);
    vec_each (warning, &scan->warnings)
        if (*warning != region_scan_maps_changed)
            canvas_paragraph(canvas, STYLE_FAINT, *warning);
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    const struct regions_view *screen = view->view.context;
    canvas_text(canvas, STYLE_STRONG, "vmmap");
    canvas_printf(canvas, STYLE_PLAIN, "  %d (%s)", screen->process.id.pid, screen->process.name);
    canvas_printf(canvas, STYLE_FAINT, "  %s", screen->shown ? screen->shown->info.program : "");
    canvas_newline(canvas);
    if (screen->error.kind)
        canvas_paragraph(canvas, STYLE_ALERT, screen->error.text);
    if (screen->shown)
        draw_totals(screen, canvas);
}

static void choose_rows(struct regions_view *screen)
{
    table_view_switch(&screen->table, screen->is_flat ? &region_schema : &region_node_schema);
    if (!screen->is_flat)
        screen->table.sort[0] =
            sort_key_natural(schema_column(&region_node_schema, "resident_bytes"));
}

static void switch_rows(struct view *base)
{
    struct regions_view *screen = base->context;
    screen->is_flat = !screen->is_flat;
    choose_rows(screen);
    table_view_refill(&screen->table);
}

static void reset(struct view *base)
{
    struct regions_view *screen = base->context;
    if (screen->first != screen->shown)
        region_scan_free(screen->first);
    screen->first = screen->shown;
    table_view_refill(&screen->table);
    tui_message(base->tui, STYLE_PLAIN, "counting growth afresh");
}

static void open_row(struct table_view *view, const void *row)
{
    const struct regions_view *screen = view->view.context;
    const struct region *region = screen->is_flat ? row : ((const struct region_node *)row)->region;
    if (region)
        tui_push(view->view.tui,
                 pages_open(tui_loop(view->view.tui), &screen->process, region, region->start));
    else
        table_view_toggle_fold(view);
}

static void destroy(struct table_view *view)
{
    struct regions_view *screen = view->view.context;
    if (screen->first != screen->shown)
        region_scan_free(screen->first);
    region_scan_free(screen->shown);
    region_scan_free(screen->latest);
    vec_free(&screen->tree);
}

struct view *regions_open(struct loop *loop, const struct process_label *process,
                          struct error *failure)
{
    static const struct binding bindings[] = {
        {INPUT_TAB, "tree/list", "switch between the tree and the regions by address", switch_rows},
        {'r', "reset", "count growth from now", reset},
        {0},
    };
    static const struct table_screen kind = {.bindings = bindings,
                                             .fill = fill,
                                             .draw_header = draw_header,
                                             .open = open_row,
                                             .destroy = destroy};
    struct regions_view *screen = NEW(struct regions_view, .process = *process, .failure = failure);
    table_view_init(&screen->table, &kind, &region_node_schema, screen);
    choose_rows(screen);
    screen->table.view.job =
        region_scanner_start(loop, process, (struct region_scan_options){0}, receive, screen);
    job_ask(screen->table.view.job, NULL, 0);
    return &screen->table.view;
}
