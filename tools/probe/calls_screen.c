#include "tools/probe/calls_screen.h"

#include "tools/prof/browser.h"
#include "tui/table_view.h"

struct call_view {
    struct table_view table;
    const struct call_report *report;
    struct loaded_profile *loaded;
};

static void fill(struct table_view *view)
{
    const struct call_view *screen = view->view.context;
    call_report_fill(&view->table, screen->report->summary);
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    const struct call_view *screen = view->view.context;
    const struct call_report *report = screen->report;
    AUTO_BUFFER struct buffer text = {0};
    canvas_text(canvas, STYLE_STRONG, "probe  ");
    call_report_describe(&text, report);
    canvas_paragraph(canvas, report->counts->lost ? STYLE_ALERT : STYLE_PLAIN, buffer_text(&text));
    text.size = 0;
    call_report_describe_cost(&text, report);
    canvas_paragraph(canvas, STYLE_FAINT, buffer_text(&text));
    vec_each (warning, report->warnings)
        canvas_paragraph(canvas, STYLE_ALERT, *warning);
    text.size = 0;
    vec_each (omission, &report->set->omissions)
        buffer_printf(&text, "%s%s", text.size ? ", " : "left out: ", omission->function);
    if (text.size) {
        canvas_list(canvas, STYLE_ALERT, buffer_text(&text));
        canvas_newline(canvas);
    }
}

static void show_profile(struct view *view)
{
    const struct call_view *screen = view->context;
    tui_push(view->tui, prof_browser_open(screen->loaded,
                                          &(struct prof_view_options){
                                              .levels = {.items = {LEVEL_FUNCTION}, .count = 1},
                                              .is_tree = true}));
}

struct view *call_view_open(const struct call_report *report, struct loaded_profile *loaded)
{
    static const struct binding bindings[] = {
        {'p', "profile", "the call tree, the flame graph and prof's other pages", show_profile},
        {0}};
    static const struct table_screen kind = {
        .bindings = bindings, .fill = fill, .draw_header = draw_header};
    struct call_view *screen = NEW(struct call_view, .report = report, .loaded = loaded);
    table_view_init(&screen->table, &kind, &graph_totals_schema, screen);
    screen->table.sort[0] = report->order;
    screen->table.placeholder = "None of the functions was called.";
    return &screen->table.view;
}
