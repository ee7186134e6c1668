/* The pages, and the header above them. */

#include "tools/systrace/browser.h"
#include "libcore/base/text.h"

enum { MAX_LISTED_EVENTS = 100000 };

static const struct tab {
    char key;
    unsigned page;
    const char *name;
} tabs[] = {
    {'1', PAGE_TIMELINE, "timeline"},  {'2', PAGE_EVENTS, "events"},
    {'3', SECTION_THREADS, "threads"}, {'4', SECTION_HISTOGRAM, "latency"},
    {'5', SECTION_DELAYS, "worst"},    {'6', SECTION_CALLS, "calls"},
    {'7', SECTION_FAULTS, "faults"},   {'8', SECTION_INTERRUPTS, "irqs"},
    {'9', SECTION_LOCKS, "locks"},     {'0', SECTION_SIGNPOSTS, "signposts"},
    {'d', SECTION_DISKS, "disks"},     {'c', SECTION_CHAIN, "path"},
};

static void list_events(struct sched_browser *screen, struct excerpt excerpt)
{
    screen->events.count = 0;
    screen->lacks_events = false;
    vec_each (slice, &excerpt.trace->slices) {
        if (!excerpt_has(&excerpt, slice) || slice->kind == SLICE_LOST)
            continue;
        if ((screen->lacks_events = screen->events.count == MAX_LISTED_EVENTS))
            return;
        vec_push(&screen->events, (struct tally){.trace = excerpt.trace, .longest = slice});
    }
}

/* If they are too many, the list begins where the timeline's cursor is. */
static void fill_events(struct sched_browser *screen)
{
    struct excerpt later = screen->excerpt;
    later.span.from_ns = MAX(later.span.from_ns, screen->axis.cursor_ns);
    list_events(screen, screen->excerpt);
    if (screen->lacks_events && later.span.from_ns < later.span.to_ns) {
        list_events(screen, later);
        screen->lacks_events = true;
    }
    vec_each (event, &screen->events)
        table_add(&screen->table.table, event, (uintptr_t)event->longest, 0);
}

static void fill(struct table_view *view)
{
    struct sched_browser *screen = sched_browser_of(&view->view);
    struct sort_key order[2];
    view->placeholder = "There is nothing of this kind in the range.";
    if (screen->page == PAGE_TIMELINE || screen->page == PAGE_EVENTS) {
        (screen->page == PAGE_TIMELINE ? sched_tracks_fill : fill_events)(screen);
        return;
    }
    if (!screen->has_summary && screen->page != SECTION_CHAIN) {
        summary_free(&screen->summary);
        summary_build(&screen->summary, &screen->excerpt);
        screen->has_summary = true;
    }
    if (!section_is_known(screen->page, screen->excerpt.trace))
        view->placeholder = "These were not recorded.";
    section_fill(screen->page, &screen->summary, &screen->path, &view->table, order);
    if (!view->sort[0].column)
        memcpy(view->sort, order, sizeof order);
}

static void draw_line(struct canvas *canvas, enum style style, struct buffer *text)
{
    if (text->size) {
        canvas_text(canvas, style, buffer_text(text));
        canvas_newline(canvas);
    }
    text->size = 0;
}

static void draw_tabs(const struct sched_browser *screen, struct canvas *canvas)
{
    for (const struct tab *tab = tabs; tab < tabs + COUNT_OF(tabs); tab++) {
        const bool is_shown = tab->page == screen->page;
        if (canvas_room(canvas) < (int)strlen(tab->name) + 4)
            canvas_newline(canvas);
        canvas_printf(canvas, is_shown ? STYLE_SELECTED : STYLE_LABEL,
                      is_shown ? "[%c %s]" : " %c %s ", tab->key, tab->name);
    }
    canvas_newline(canvas);
}

static void describe_choice(struct buffer *out, const struct excerpt *excerpt)
{
    size_t picked = 0;
    for (size_t i = 1; i < excerpt->trace->threads.count; i++)
        picked += excerpt->picked[i];
    if (excerpt->span.from_ns || excerpt->span.to_ns < excerpt->trace->length_ns) {
        buffer_add_text(out, "only ");
        sched_describe_span(out, excerpt->span);
    }
    if (!excerpt->picked[0])
        buffer_printf(out, "%sonly %zu thread%s", out->size ? ", " : "", picked, plural(picked));
}

static void describe_page(struct buffer *out, const struct sched_browser *screen)
{
    if (screen->page == SECTION_HISTOGRAM) {
        sched_describe_latency(out, &screen->summary);
    } else if (screen->page == PAGE_EVENTS && screen->lacks_events) {
        buffer_printf(out, "at most %d events, from the timeline's cursor on", MAX_LISTED_EVENTS);
    } else if (screen->page == SECTION_CHAIN) {
        thread_describe(out, "the critical path of ", screen->excerpt.trace, screen->path.thread);
        buffer_add_text(out, ", ");
        sched_describe_span(out, screen->path.span);
    }
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    const struct sched_browser *screen = sched_browser_of(&view->view);
    const struct trace_index *trace = screen->excerpt.trace;
    AUTO_BUFFER struct buffer text = {0};
    canvas_text(canvas, STYLE_STRONG, "systrace  ");
    sched_describe_trace(&text, trace);
    draw_line(canvas, STYLE_PLAIN, &text);
    sched_describe_trigger(&text, trace);
    draw_line(canvas, STYLE_PLAIN, &text);
    sched_describe_warnings(&text, &screen->excerpt);
    draw_line(canvas, STYLE_ALERT, &text);
    buffer_add(&text, trace->notices.data, trace->notices.size);
    text.size = strcspn(buffer_text(&text), "\n");
    draw_line(canvas, STYLE_ALERT, &text);
    describe_choice(&text, &screen->excerpt);
    draw_line(canvas, STYLE_LABEL, &text);
    draw_tabs(screen, canvas);
    describe_page(&text, screen);
    draw_line(canvas, STYLE_PLAIN, &text);
    if (screen->page == PAGE_TIMELINE)
        sched_tracks_draw_legend(canvas);
}

unsigned sched_page_for(int key, unsigned page)
{
    size_t next = 0;
    for (size_t i = 0; i < COUNT_OF(tabs); i++) {
        if (tabs[i].key == key)
            return tabs[i].page;
        next = tabs[i].page == page ? (i + 1) % COUNT_OF(tabs) : next;
    }
    return tabs[next].page;
}

void sched_browser_set_page(struct sched_browser *screen, unsigned page)
{
    struct table_view *table = &screen->table;
    const struct sched_track *track =
        screen->page == PAGE_TIMELINE ? table_view_selected(table) : NULL;
    if (track && page != PAGE_TIMELINE) {
        screen->chosen = sched_tracks_selected(screen);
        screen->chosen_lane = track->lane;
        screen->chosen_ns = screen->axis.cursor_ns;
    }
    if (page != screen->page)
        *table->filter = '\0';
    screen->page = page;
    table_view_switch(table, page == PAGE_TIMELINE ? &sched_track_schema
                             : page == PAGE_EVENTS ? &slice_schema
                                                   : &sections[page].schema);
    table->timeline = page == PAGE_TIMELINE ? &screen->axis : NULL;
    table->view.bindings = page == PAGE_TIMELINE ? sched_track_bindings : sched_table_bindings;
    table->selected = 0;
    table->selected_key =
        page == PAGE_TIMELINE ? (uintptr_t)screen->chosen_lane : (uintptr_t)screen->chosen;
    table->user_chose = page == PAGE_TIMELINE || page == PAGE_EVENTS;
    map_free(&table->folds);
    table_view_refill(table);
}

static void destroy(struct table_view *view)
{
    struct sched_browser *screen = sched_browser_of(&view->view);
    excerpt_free(&screen->excerpt);
    summary_free(&screen->summary);
    critical_path_free(&screen->path);
    vec_free(&screen->events);
    vec_free(&screen->tracks);
}

struct view *sched_browser_open(const struct excerpt *excerpt, const struct slice *start,
                                const struct critical_path *path)
{
    static const struct table_screen kind = {
        .fill = fill, .draw_header = draw_header, .open = sched_open_row, .destroy = destroy};
    const struct trace_index *trace = excerpt->trace;
    struct sched_browser *screen = NEW(struct sched_browser, .excerpt = *excerpt);
    screen->excerpt.picked = alloc_copy(excerpt->picked, trace->threads.count * sizeof(bool));
    table_view_init(&screen->table, &kind, &sched_track_schema, screen);
    timeline_view_init(&screen->axis, &sched_painter, trace->length_ns);
    timeline_frame(&screen->axis, excerpt->span);
    timeline_reveal(&screen->axis, excerpt->span.from_ns);
    if (start)
        sched_tracks_frame(screen, start);
    if (path)
        critical_path_find(&screen->path, trace, path->thread, path->span);
    sched_browser_set_page(screen, path ? SECTION_CHAIN : PAGE_TIMELINE);
    return &screen->table.view;
}
