#include "libcore/profile/report/call_graph.h"
#include "tools/prof/code_screen.h"
#include "tools/prof/pages.h"

static const char *const page_names[] = {"summary", "drill", "CPUs", "calls", "flame", "timeline"};

static enum arrangement arrangement_of(const struct prof_browser *screen)
{
    if (screen->page == PAGE_CALLS || screen->page == PAGE_FLAME)
        return screen->browser.shape.inverts ? ARRANGED_BOTTOM_UP : ARRANGED_TOP_DOWN;
    return screen->page == PAGE_AROUND ? ARRANGED_AROUND : ARRANGED_BY_LEVELS;
}

static const struct levels *levels_of(const struct prof_browser *screen)
{
    static const struct levels drill = {.items = {LEVEL_PROCESS, LEVEL_THREAD, LEVEL_MODULE,
                                                  LEVEL_FUNCTION, LEVEL_LINE, LEVEL_INSTRUCTION},
                                        .count = 6};
    static const struct levels cpus = {.items = {LEVEL_CPU, LEVEL_PROCESS, LEVEL_FUNCTION},
                                       .count = 3};
    return screen->page == PAGE_DRILL  ? &drill
           : screen->page == PAGE_CPUS ? &cpus
                                       : &screen->first_levels;
}

static void update_profile(struct prof_browser *screen)
{
    const struct tree_shape *shape = &screen->browser.shape;
    const bool splits_cpus = levels_have(levels_of(screen), LEVEL_CPU);
    if (!screen->profile.borrowed || (splits_cpus && !screen->splits_cpus) ||
        memcmp(&screen->range, &shape->filter.range, sizeof screen->range) != 0) {
        profile_free(&screen->profile);
        screen->range = shape->filter.range;
        screen->splits_cpus = splits_cpus;
        screen->profile = sample_log_profile(&screen->loaded->log, screen->range, splits_cpus);
    }
    screen->report = (struct prof_report){
        .log = &screen->loaded->log,
        .source = loaded_profile_source(screen->loaded, &screen->profile, &shape->filter),
        .prune_percent = shape->prune_percent};
}

static void fill(struct table_view *view)
{
    struct prof_browser *screen = prof_browser_of(&view->view);
    const struct profile_source *source = &screen->report.source;
    const enum arrangement arrangement = arrangement_of(screen);
    call_tree_free(&screen->browser.tree);
    timeline_free(&screen->timeline);
    update_profile(screen);
    view->placeholder = screen->loaded->log.weight ? "No sample is left; u undoes the last filter."
                                                   : "There is no sample.";
    if (screen->page == PAGE_TIMELINE) {
        tracks_fill(screen);
        return;
    }
    view->columns = cost_tree_columns(source->setup, arrangement);
    screen->browser.tree =
        arrangement == ARRANGED_BY_LEVELS ? call_tree_by_levels(source, levels_of(screen))
        : arrangement == ARRANGED_AROUND
            ? call_tree_around(source, screen->centre)
            : call_tree_by_calls(source, arrangement == ARRANGED_BOTTOM_UP, screen->merges_threads);
    call_tree_prune(&screen->browser.tree, screen->report.prune_percent, PRUNE_AND_DROP);
    cost_tree_fill(&view->table, &screen->browser.tree, arrangement);
    call_node_keep_lines(&view->columns, &screen->browser.tree);
}

static void draw_tabs(const struct prof_browser *screen, struct canvas *canvas)
{
    for (enum page page = 0; screen->page != PAGE_AROUND && page < PAGE_AROUND; page++) {
        const char *name = page != PAGE_CALLS              ? page_names[page]
                           : screen->browser.shape.inverts ? "bottom-up"
                                                           : "top-down";
        canvas_printf(canvas, page == screen->page ? STYLE_SELECTED : STYLE_LABEL,
                      page == screen->page ? "[%d %s]" : " %d %s ", page + 1, name);
    }
    if (screen->page == PAGE_AROUND)
        canvas_text(canvas, STYLE_LABEL, "callers and callees; Enter goes to one of them");
    canvas_newline(canvas);
}

static void draw_text(struct canvas *canvas, enum style style, struct buffer *text)
{
    if (text->size)
        canvas_paragraph(canvas, style, buffer_text(text));
    text->size = 0;
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    struct prof_browser *screen = prof_browser_of(&view->view);
    AUTO_BUFFER struct buffer text = {0};
    canvas_text(canvas, STYLE_STRONG, "prof  ");
    prof_describe_targets(&text, &screen->loaded->log);
    draw_text(canvas, STYLE_PLAIN, &text);
    prof_describe_samples(&text, &screen->report);
    draw_text(canvas, STYLE_PLAIN, &text);
    profile_describe_warnings(&text, &screen->profile);
    draw_text(canvas, screen->profile.lost ? STYLE_ALERT : STYLE_FAINT, &text);
    prof_list_notes(&text, &screen->loaded->log);
    if (text.size) {
        const char *first = strtok(buffer_text(&text), "\n");
        canvas_printf(canvas, STYLE_ALERT, "%s%s", first ?: "",
                      strtok(NULL, "\n") ? " (and more in the report)" : "");
        canvas_newline(canvas);
    }
    text.size = 0;
    prof_describe_filters(&text, &screen->report);
    draw_text(canvas, STYLE_LABEL, &text);
    draw_tabs(screen, canvas);
}

static struct tree_pick pick_track(const struct tree_browser *browser)
{
    const struct track *track = table_view_selected(&browser->table);
    return (struct tree_pick){.thread = track ? track->thread : NULL};
}

static void describe_node(struct buffer *out, const void *row)
{
    const struct call_node *node = row;
    cost_describe(out, node->cost.scale->setup,
                  cost_amount(node->cost.scale->setup, node->cost.total.weight));
    buffer_printf(out, ", %.1f%%  %s", cost_percent(&node->cost, node->cost.total),
                  cost_node_label(node));
}

static const struct binding *bindings_of(enum page page);

static void set_page(struct prof_browser *screen, enum page page)
{
    static const struct flame_rows flame = {
        .weight = tree_node_weight, .label = cost_node_label, .describe = describe_node};
    struct table_view *table = &screen->browser.table;
    screen->page = page;
    table_view_switch(table, page == PAGE_TIMELINE ? &track_schema : &cost_node_schema);
    if (page != PAGE_TIMELINE)
        cost_tree_order(table->sort, arrangement_of(screen));
    table->flame = page == PAGE_FLAME ? &flame : NULL;
    table->timeline = page == PAGE_TIMELINE ? &screen->axis : NULL;
    table->view.bindings = bindings_of(page);
    table_view_refill(table);
}

static void next_page(struct view *view)
{
    set_page(prof_browser_of(view),
             (MIN(prof_browser_of(view)->page, PAGE_TIMELINE) + 1) % PAGE_AROUND);
}

static void show_page(struct view *view)
{
    set_page(prof_browser_of(view), (enum page)(view->key - '1'));
}

static void merge_threads(struct view *view)
{
    prof_browser_of(view)->merges_threads ^= true;
    table_view_refill(table_view_of(view));
}

static void skip_inlined(struct view *view)
{
    tree_browser_change(tree_browser_of(view))->filter.skips_inlined ^= true;
    table_view_refill(table_view_of(view));
}

static void pick_process(struct view *view)
{
    struct tree_browser *browser = tree_browser_of(view);
    const struct call_node *node = tree_browser_selected(tree_browser_of(view));
    const struct profile_thread *thread = tree_browser_pick(browser).thread
                                              ?: node ? node->process
                                                      : NULL;
    if (!thread)
        return;
    tree_browser_pick_id(browser, &tree_browser_change(browser)->filter.processes, thread->pid);
    table_view_refill(&browser->table);
}

static void pick_cpu(struct view *view)
{
    const struct call_node *node = tree_browser_selected(tree_browser_of(view));
    const struct track *track = node ? NULL : table_view_selected(table_view_of(view));
    const unsigned cpu = node ? node->cpu : track ? track->cpu : 0;
    if (!cpu)
        return;
    tree_browser_change(tree_browser_of(view))->filter.range.cpu = cpu;
    table_view_refill(table_view_of(view));
}

static const struct call_node *selected_code(struct view *view)
{
    const struct call_node *node = tree_browser_selected(tree_browser_of(view));
    if (node && call_node_function(node))
        return node;
    tui_message(view->tui, STYLE_PLAIN, "select a function");
    return NULL;
}

static void show_around(struct view *view)
{
    const struct prof_browser *screen = prof_browser_of(view);
    const struct call_node *node = selected_code(view);
    if (node)
        tui_push(view->tui,
                 prof_browser_open(screen->loaded, &(struct prof_view_options){
                                                       screen->browser.shape, screen->first_levels,
                                                       .centre = node->location->function}));
}

/* An inlined function may have code in many others, of which the one with the most is shown. */
static void show_code(struct view *view)
{
    const struct prof_browser *screen = prof_browser_of(view);
    const struct call_node *node = selected_code(view);
    struct error error;
    if (!node)
        return;
    const char *name = node->location->function->name;
    const struct function *host =
        node->level == LEVEL_FUNCTION && node->location->outer && name
            ? profile_heaviest_function(&screen->report.source,
                                        &(pattern_list){.items = &name, .count = 1}, true)
            : NULL;
    struct view *code =
        code_view_open(screen->loaded, &screen->report.source,
                       host ?: location_outermost(node->location)->function, node, &error);
    if (code)
        tui_push(view->tui, code);
    else
        tui_error(view->tui, &error);
}

static void open_row(struct table_view *view, UNUSED const void *row)
{
    const enum page page = prof_browser_of(&view->view)->page;
    if (page == PAGE_TIMELINE)
        tracks_choose_range(&view->view);
    else if (view->listing.lines.items[view->selected].has_children)
        table_view_toggle_fold(view);
    else
        (page == PAGE_AROUND ? show_around : show_code)(&view->view);
}

/* clang-format off */
#define COMMON_BINDINGS                                                              \
    {'t', NULL, "only this thread", tree_pick_thread},                               \
    {'p', NULL, "only this process", pick_process},                                  \
    {'o', NULL, "only this CPU", pick_cpu},                                          \
    {'1', NULL, "the summary, by function unless --by says otherwise", show_page},   \
    {'2', NULL, "process, thread, module, function, line, instruction", show_page},  \
    {'3', NULL, "by CPU", show_page},                                                \
    {'4', NULL, "the call tree", show_page},                                         \
    {'5', NULL, "the flame graph", show_page},                                       \
    {'6', NULL, "the timeline", show_page}
/* clang-format on */

static const struct binding bindings[] = {
    {'\t', "page", "the next page", next_page},
    {'a', "code", "this function's source and instructions", show_code},
    {'b', "callers", "its callers and callees", show_around},
    TREE_BINDINGS,
    {'I', NULL, "count inlined functions as the one that has their code", skip_inlined},
    {'m', NULL, "merge the threads' call trees", merge_threads},
    COMMON_BINDINGS,
    {0},
};

static const struct binding track_bindings[] = {
    {'\t', "page", "the next page", next_page},
    {'+', "in", "zoom in at the cursor, which Left, Right and a click move", timeline_zoom},
    {'-', "out", "zoom out", timeline_zoom},
    {'[', "from", "the other pages show the time from here", tracks_choose_range},
    {']', "to", "and up to here; Enter chooses all that is on the screen", tracks_choose_range},
    {'v', "CPUs", "a track for each CPU, or each thread", timeline_switch_tracks},
    {'u', "undo", "undo the last range or filter", tree_undo},
    {'U', NULL, "drop the range and all filters", tree_undo_all},
    COMMON_BINDINGS,
    {0},
};

static const struct binding *bindings_of(enum page page)
{
    return page == PAGE_TIMELINE ? track_bindings : bindings;
}

static void destroy(struct table_view *view)
{
    struct prof_browser *screen = prof_browser_of(&view->view);
    tree_browser_free(&screen->browser);
    timeline_free(&screen->timeline);
    profile_free(&screen->profile);
}

struct view *prof_browser_open(struct loaded_profile *loaded,
                               const struct prof_view_options *view_options)
{
    static const struct table_screen kind = {.bindings = bindings,
                                             .fill = fill,
                                             .draw_header = draw_header,
                                             .open = open_row,
                                             .destroy = destroy};
    struct prof_browser *screen =
        NEW(struct prof_browser, .browser.pick_other = pick_track, .loaded = loaded,
            .first_levels = view_options->levels, .centre = view_options->centre,
            .merges_threads = view_options->merges_threads);
    table_view_init(&screen->browser.table, &kind, &cost_node_schema, screen);
    tree_browser_set_shape(&screen->browser, &view_options->shape);
    timeline_view_init(&screen->axis, &track_painter, loaded->log.length_ns);
    screen->axis.by_cpu = levels_have(&view_options->levels, LEVEL_CPU);
    set_page(screen, view_options->centre        ? PAGE_AROUND
                     : view_options->is_timeline ? PAGE_TIMELINE
                     : view_options->is_tree     ? PAGE_CALLS
                                                 : PAGE_FUNCTIONS);
    return &screen->browser.table.view;
}
