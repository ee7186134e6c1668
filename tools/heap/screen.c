#include "tools/heap/screen.h"

#include "tools/heap/blocks_screen.h"
#include "tools/leaks/screen.h"
#include "tui/table_view.h"

struct heap_view {
    struct table_view table;
    struct process_label process;
    struct heap_scan *scan;
    struct group_list groups;
    enum group_by by;
    struct buffer summary;
    struct scan_context *context;
};

static bool has_blocks(const struct heap_view *screen)
{
    return screen->scan && !screen->scan->error.kind;
}

static void fill(struct table_view *view)
{
    struct heap_view *screen = view->view.context;
    group_list_free(&screen->groups);
    screen->groups = (struct group_list){screen->by};
    view->columns = group_columns(screen->by, false, false);
    view->placeholder = has_blocks(screen) ? "No blocks." : screen->scan ? "" : "Scanning...";
    if (has_blocks(screen))
        groups_add_heap(&screen->groups, &screen->scan->heap, screen->scan->stacks);
    groups_fill(&view->table, &screen->groups);
}

static void receive(void *owner, void *result)
{
    struct heap_view *screen = owner;
    scan_context_apply(screen->context, result);
    heap_scan_free(screen->scan);
    const struct heap_scan *scan = screen->scan = result;
    screen->summary.size = 0;
    amount_describe(&screen->summary, heap_total(&scan->heap));
    buffer_printf(&screen->summary, ", as of %s",
                  shown(value_integer(scan->time_ns), UNIT_TIME).text);
    buffer_printf(&screen->summary, ", paused for %s",
                  shown(value_integer(scan->snapshot.pause_ns), UNIT_DURATION).text);
    table_view_refill(&screen->table);
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    struct heap_view *screen = view->view.context;
    canvas_text(canvas, STYLE_STRONG, "heap");
    canvas_printf(canvas, STYLE_PLAIN, "  %d (%s)", screen->process.id.pid, screen->process.name);
    canvas_newline(canvas);
    if (!has_blocks(screen)) {
        canvas_paragraph(canvas, STYLE_ALERT, screen->scan ? screen->scan->error.text : "");
        return;
    }
    canvas_list(canvas, STYLE_PLAIN, buffer_text(&screen->summary));
    canvas_newline(canvas);
    AUTO_BUFFER struct buffer coverage = {0};
    scan_describe_coverage(&coverage, screen->scan);
    canvas_paragraph(canvas, STYLE_FAINT, buffer_text(&coverage));
    vec_each (warning, &screen->scan->warnings)
        canvas_paragraph(canvas, STYLE_FAINT, *warning);
    if (screen->scan->heap.damages.count)
        canvas_paragraph(canvas, STYLE_ALERT, "Some guard words were overwritten; L says which.");
}

static void open_row(struct table_view *view, const void *row)
{
    struct heap_view *screen = view->view.context;
    const struct heap_scan *scan = screen->scan;
    const struct block_group *group = row;
    const char *title = group->contents ?: group->caller;
    struct view *blocks = blocks_open(&screen->process, title ?: "of one size");
    AUTO_GROUPS struct group_list finest = {FINEST_GROUPING};
    vec_each (block, &scan->heap.blocks) {
        const struct block_group *own =
            groups_find_block(&finest, &scan->heap, scan->stacks, block);
        if (groups_find(&screen->groups, *own) == group)
            blocks_add(blocks, (struct block_row){.block = *block,
                                                  .contents = own->contents,
                                                  .caller = own->caller});
    }
    tui_push(view->view.tui, blocks);
}

static void next_page(struct view *view)
{
    struct heap_view *screen = view->context;
    const bool has_callers = has_blocks(screen) && screen->scan->stacks;
    screen->by = screen->by == BY_CONTENTS              ? BY_SIZE
                 : screen->by == BY_SIZE && has_callers ? BY_CALLER
                                                        : BY_CONTENTS;
    screen->table.user_chose = false;
    table_view_refill(&screen->table);
}

static void scan_again(struct view *view)
{
    job_ask(view->job, NULL, 0);
}

static void find_leaks(struct view *view)
{
    const struct heap_view *screen = view->context;
    tui_push(view->tui, leaks_open(tui_loop(view->tui), &screen->process, NULL,
                                   (struct scan_style){0}, screen->context));
}

static void destroy(struct table_view *view)
{
    struct heap_view *screen = view->view.context;
    heap_scan_free(screen->scan);
    group_list_free(&screen->groups);
    buffer_free(&screen->summary);
}

struct view *heap_screen_open(struct loop *loop, const struct process_label *process,
                              struct scan_context *context)
{
    static const struct binding bindings[] = {
        {'\t', "view", "by class, by size, by caller", next_page},
        {'S', "again", "pause it and scan again", scan_again},
        {'L', "leaks", "pause it and look for leaks", find_leaks},
        {0},
    };
    static const struct table_screen kind = {.bindings = bindings,
                                             .fill = fill,
                                             .destroy = destroy,
                                             .draw_header = draw_header,
                                             .open = open_row};
    struct heap_view *screen =
        NEW(struct heap_view, .process = *process, .by = BY_CONTENTS, .context = context);
    table_view_init(&screen->table, &kind, &group_schema, screen);
    screen->table.sort[0] = group_order(MEASURE_LIVE, false);
    screen->table.view.job =
        heap_scanner_start(loop, process, (struct scan_options){0}, receive, screen);
    scan_again(&screen->table.view);
    return &screen->table.view;
}
