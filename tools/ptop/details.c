#include "tools/ptop/details.h"

#include "libcore/base/clock.h"
#include "libcore/instruments/tasks/process_details.h"
#include "tui/table_view.h"

#define REST_NS (2 * SECOND_NS)

struct details_view {
    struct table_view table;
    struct process_label process;
    struct process_details *latest, *shown;
    struct error error;
};

#define ROW_TYPE struct detail
GETTER(get_name, value_text(row->name))
GETTER(get_value, value_text(row->value ?: ""))

static const struct column columns[] = {
    {"name", "ITEM", "a thread's id, a descriptor, or a name", get_name, UNIT_TEXT, 22,
     .flags = COLUMN_TREE | COLUMN_UNSORTED},
    {"value", "VALUE", "what it is; Enter shows all of it", get_value, UNIT_TEXT, 10,
     .flags = COLUMN_STRETCH | COLUMN_UNSORTED},
};

static void receive(void *owner, void *result)
{
    struct details_view *screen = owner;
    struct process_details *details = result;
    screen->error = details->error;
    process_details_free(screen->error.kind ? details : screen->latest);
    if (!screen->error.kind)
        screen->latest = details;
    if (!screen->error.kind || screen->error.kind == ERROR_SHORTAGE)
        job_ask_after(screen->table.view.job, REST_NS);
    table_view_update(&screen->table);
}

static void fill(struct table_view *view)
{
    struct details_view *screen = view->view.context;
    if (screen->latest) {
        process_details_free(screen->shown);
        screen->shown = screen->latest;
        screen->latest = NULL;
    }
    uint32_t heading = NO_PARENT;
    uint64_t heading_key = 0;
    for (size_t i = 0; screen->shown && i < screen->shown->items.count; i++) {
        const struct detail *detail = &screen->shown->items.items[i];
        const uint64_t key = hash_bytes(detail->name, strlen(detail->name));
        if (detail->value)
            table_add_child(&view->table, heading, detail, hash_mix(heading_key, key), 0);
        else
            heading = table_add(&view->table, detail, heading_key = key, ROW_ACTIVE);
    }
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    const struct details_view *screen = view->view.context;
    canvas_text(canvas, STYLE_STRONG, "Details");
    canvas_printf(canvas, STYLE_PLAIN, "  %d (%s)", screen->process.id.pid, screen->process.name);
    canvas_newline(canvas);
    if (screen->error.kind)
        canvas_paragraph(canvas, STYLE_ALERT, screen->error.text);
}

static void open_row(struct table_view *view, const void *row)
{
    const struct detail *detail = row;
    if (detail->value)
        tui_message(view->view.tui, STYLE_PLAIN, "%s", detail->value);
    else
        table_view_toggle_fold(view);
}

static void destroy(struct table_view *view)
{
    struct details_view *screen = view->view.context;
    process_details_free(screen->latest);
    process_details_free(screen->shown);
}

struct view *details_open(struct loop *loop, const struct process_label *process)
{
    static const struct table_screen kind = {
        .fill = fill, .destroy = destroy, .draw_header = draw_header, .open = open_row};
    struct details_view *screen = NEW(struct details_view, .process = *process);
    table_view_init(&screen->table, &kind, &(struct schema)SCHEMA(columns), screen);
    screen->table.view.job = process_details_start(loop, process, receive, screen);
    job_ask(screen->table.view.job, NULL, 0);
    return &screen->table.view;
}
