#include "tools/mallocdebug/screen.h"

#include <inttypes.h>

#include "libcore/base/clock.h"
#include "libcore/instruments/heap/public.h"
#include "libcore/instruments/heap/report/rows.h"
#include "libcore/profile/report/call_graph.h"
#include "tools/common/tree_browser.h"
#include "tools/heap/blocks_screen.h"
#include "tools/leaks/screen.h"
#include "tui/meter.h"

/* A page without a grouping is a tree. */
static const struct page {
    const char *name;
    enum group_by by;
    bool inverts, is_flame;
} pages[] = {
    {"by caller", BY_CALLER},       {"by size", BY_SIZE_CLASS},
    {"by class", BY_CONTENTS},      {"top-down"},
    {"bottom-up", .inverts = true}, {"flame graph", .is_flame = true},
};

struct allocations_view {
    struct tree_browser browser;
    struct allocations_pipeline *pipeline;
    const struct page *page;
    enum measure measure;
    struct group_list groups;
    struct alloc_log_amount sums[MEASURES];
};

static void fill(struct table_view *view)
{
    struct allocations_view *screen = view->view.context;
    struct tree_browser *browser = &screen->browser;
    const struct allocations *allocations = &screen->pipeline->allocations;
    call_tree_free(&browser->tree);
    group_list_free(&screen->groups);
    screen->groups = (struct group_list){screen->page->by};
    for (enum measure measure = 0; measure < MEASURES; measure++)
        screen->sums[measure] = allocations_sum(allocations, measure);
    view->placeholder = allocations->mark_ns ? "Nothing since the mark." : "Nothing yet.";
    if (screen->page->by) {
        groups_add_allocations(&screen->groups, allocations, screen->measure);
        groups_fill(&view->table, &screen->groups);
        return;
    }
    browser->tree = allocations_tree(allocations, screen->measure, &browser->shape);
    call_graph_fill(&view->table, &browser->tree);
}

/* Each cell has the most that was in use in its share of the time. */
static void draw_trend(const struct allocations *allocations, struct canvas *canvas)
{
    const size_t count = allocations->trend.count;
    uint64_t most = 1;
    vec_each (point, &allocations->trend)
        most = MAX(most, *point);
    canvas_printf(
        canvas, STYLE_LABEL, "%-7s",
        shown(value_integer(allocations->latest_ns - allocations->started_ns), UNIT_AGE).text);
    const size_t cells = MIN(count, (size_t)MAX(canvas_room(canvas), 0));
    for (size_t cell = 0; cell < cells; cell++) {
        uint64_t level = 0;
        for (size_t i = cell * count / cells; i < (cell + 1) * count / cells; i++)
            level = MAX(level, allocations->trend.items[i]);
        meter_level(canvas, STYLE_ACTIVE, 100.0 * (double)level / (double)most);
    }
    canvas_newline(canvas);
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    static const char *const labels[MEASURES] = {"In use", "Peak", "Total"};
    const struct allocations_view *screen = view->view.context;
    const struct allocations *allocations = &screen->pipeline->allocations;
    AUTO_BUFFER struct buffer text = {0};
    pipeline_draw_header(&screen->pipeline->pipeline, canvas);
    for (enum measure measure = 0; measure < MEASURES; measure++) {
        canvas_text(canvas, STYLE_LABEL, labels[measure]);
        canvas_printf(canvas, measure == screen->measure ? STYLE_STRONG : STYLE_PLAIN,
                      " %s in %" PRIu64 "  ", shown_bytes(screen->sums[measure].bytes).text,
                      screen->sums[measure].blocks);
    }
    canvas_newline(canvas);
    draw_trend(allocations, canvas);
    buffer_printf(&text, "%s, %s", measure_names[screen->measure], screen->page->name);
    if (allocations->mark_ns)
        buffer_printf(&text, ", new since the mark at %.8s",
                      shown(value_integer(allocations->mark_ns), UNIT_TIME).text);
    const size_t size = (buffer_add_text(&text, ", "), text.size);
    if (!screen->page->by)
        stack_filter_describe(&text, &screen->browser.shape.filter);
    text.size -= text.size == size ? strlen(", ") : 0;
    canvas_paragraph(canvas, STYLE_LABEL, buffer_text(&text));
}

static void describe_node(struct buffer *out, const void *row)
{
    const struct call_node *node = row;
    amount_describe(out,
                    (struct alloc_log_amount){node->cost.total.samples, node->cost.total.weight});
    tree_node_describe(out, node);
}

static void show_page(struct allocations_view *screen, const struct page *page)
{
    static const struct flame_rows flame = {
        .weight = tree_node_weight, .label = tree_node_label, .describe = describe_node};
    struct table_view *table = &screen->browser.table;
    screen->page = page;
    screen->browser.shape.inverts = page->inverts;
    table->flame = page->is_flame ? &flame : NULL;
    table_view_switch(table, page->by ? &group_schema : &allocation_node_schema);
    if (page->by)
        table->columns = group_columns(page->by, true, false);
    table->sort[0] = page->by ? group_order(screen->measure, false)
                              : sort_key_natural(schema_column(&allocation_node_schema, "bytes"));
    table_view_refill(table);
}

static void next_page(struct view *view)
{
    struct allocations_view *screen = view->context;
    show_page(screen, &pages[(size_t)(screen->page - pages + 1) % COUNT_OF(pages)]);
}

static void next_measure(struct view *view)
{
    struct allocations_view *screen = view->context;
    screen->measure = (screen->measure + 1) % MEASURES;
    show_page(screen, screen->page);
}

static void toggle_mark(struct view *view)
{
    const struct allocations_view *screen = view->context;
    struct allocations *allocations = &screen->pipeline->allocations;
    allocations_set_mark(allocations, !allocations->mark_ns);
    table_view_refill(table_view_of(view));
}

static const struct process_label *live_process(struct view *view)
{
    const struct allocations_view *screen = view->context;
    const struct target *target = session_first_target(screen->pipeline->pipeline.session);
    if (!target)
        tui_message(view->tui, STYLE_PLAIN, "a recording has the counts, but not the blocks");
    return target ? &target->process : NULL;
}

static bool is_in_node(const struct allocations_view *screen, const struct counted_site *site,
                       const node_list *path)
{
    const struct stack_list *stacks = &screen->pipeline->allocations.stacks.list;
    const struct stack stack = stack_list_get(stacks, site->now.stack);
    CLEANUP(profile_free) struct profile profile = {0};
    AUTO_STACK_CURSOR struct stack_cursor cursor = {
        .profile = &profile, .namer = stacks->namer, .filter = &screen->browser.shape.filter};
    profile_take(&profile, &(struct event){EVENT_SAMPLE, .sample = {stack.frames, stack.depth}});
    return stack_cursor_next(&cursor) &&
           call_path_is_in(path, &cursor, screen->browser.shape.inverts);
}

static void list_blocks(struct view *view)
{
    struct allocations_view *screen = view->context;
    const struct allocations *allocations = &screen->pipeline->allocations;
    const struct call_node *node = tree_browser_selected(&screen->browser);
    const struct block_group *group = node ? NULL : table_view_selected(table_view_of(view));
    const struct process_label *process = node || group ? live_process(view) : NULL;
    AUTO_GROUPS struct group_list groups = {screen->page->by};
    struct alloc_log_query query = {0};
    node_list path = {0};
    if (!process)
        return;
    if (node)
        call_tree_trace(&screen->browser.tree, node, &path);
    map_put(&query.sites, 0);
    vec_each (site, &allocations->sites)
        if (site->now.live.blocks &&
            (node ? is_in_node(screen, site, &path)
                  : groups_find_site(&groups, allocations, site)->key == group->key))
            map_put(&query.sites, site->now.identity)->number = site->marked_total.blocks;
    const char *title = node ? call_node_label(node) : group->caller ?: group->contents;
    struct view *blocks = blocks_open(process, title ?: screen->page->name);
    blocks_ask(blocks, tui_loop(view->tui), query);
    tui_push(view->tui, blocks);
    vec_free(&path);
}

static void open_row(struct table_view *view, UNUSED const void *row)
{
    const struct allocations_view *screen = view->view.context;
    if (screen->page->by)
        list_blocks(&view->view);
    else
        table_view_toggle_fold(view);
}

static void find_leaks(struct view *view)
{
    const struct process_label *process = live_process(view);
    if (process)
        tui_push(view->tui,
                 leaks_open(tui_loop(view->tui), process, NULL, (struct scan_style){0}, NULL));
}

static void destroy_view(struct table_view *view)
{
    struct allocations_view *screen = view->view.context;
    tree_browser_free(&screen->browser);
    group_list_free(&screen->groups);
}

static struct table_view *open_view(struct pipeline *pipeline)
{
    static const struct binding bindings[] = {
        {'\t', "view", "by caller, size or class; top-down, bottom-up, flame graph", next_page},
        {'w', "weigh", "weigh by what is in use, was at the peak, or was ever allocated",
         next_measure},
        {'m', "mark", "show only what is new from now on, or all again", toggle_mark},
        {'b', "blocks", "list the row's blocks; Enter dumps one", list_blocks},
        {'L', "leaks", "pause it, look for leaks and check the guard words", find_leaks},
        TREE_BINDINGS,
        {0},
    };
    static const struct table_screen kind = {.bindings = bindings,
                                             .fill = fill,
                                             .destroy = destroy_view,
                                             .draw_header = draw_header,
                                             .open = open_row};
    struct allocations_view *screen = NEW(
        struct allocations_view,
        .pipeline = CONTAINER_OF(pipeline, struct allocations_pipeline, pipeline), .page = pages);
    table_view_init(&screen->browser.table, &kind, &group_schema, screen);
    screen->browser.table.columns = group_columns(pages->by, true, false);
    screen->browser.table.sort[0] = group_order(MEASURE_LIVE, false);
    return &screen->browser.table;
}

static void take(struct pipeline *pipeline, const struct event *event)
{
    allocations_take(&CONTAINER_OF(pipeline, struct allocations_pipeline, pipeline)->allocations,
                     event);
    if (pipeline->view && event->kind == EVENT_CAUGHT_UP)
        table_view_update(pipeline->view);
}

static void destroy(struct pipeline *pipeline)
{
    struct allocations_pipeline *whole =
        CONTAINER_OF(pipeline, struct allocations_pipeline, pipeline);
    allocations_free(&whole->allocations);
    free(whole);
}

struct allocations_pipeline *allocations_pipeline_new(void)
{
    static const struct pipeline_class class = {.title = "allocations",
                                                .request = {.stream_type = STREAM_ALLOCATIONS,
                                                            .source = &alloc_log_source,
                                                            .interval_ns = SECOND_NS / 2},
                                                .take = take,
                                                .open_view = open_view,
                                                .destroy = destroy};
    struct allocations_pipeline *whole = NEW(struct allocations_pipeline, .pipeline.class = &class);
    allocations_init(&whole->allocations);
    return whole;
}
