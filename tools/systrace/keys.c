/* The keys of systrace's view. */

#include "libcore/base/text.h"
#include "libcore/instruments/sched/model/lane.h"
#include "tools/systrace/browser.h"
#include "tui/text_view.h"

/* For a row of totals, the longest slice that it counts. */
static const struct slice *selected_slice(const struct sched_browser *screen)
{
    const void *row = table_view_selected(&screen->table);
    if (!row || screen->page == PAGE_TIMELINE)
        return sched_tracks_selected(screen);
    return screen->page == SECTION_THREADS     ? ((const struct thread_tally *)row)->worst_delay
           : screen->page == SECTION_HISTOGRAM ? ((const struct delay_bin *)row)->longest
                                               : ((const struct tally *)row)->longest;
}

static uint32_t selected_thread(const struct sched_browser *screen)
{
    const void *row = table_view_selected(&screen->table);
    const struct slice *slice = selected_slice(screen);
    if (row && screen->page == PAGE_TIMELINE && !screen->axis.by_cpu)
        return ((const struct sched_track *)row)->thread;
    if (row && screen->page == SECTION_THREADS)
        return ((const struct thread_tally *)row)->thread;
    if (row && screen->page == SECTION_CHAIN)
        return ((const struct tally *)row)->thread;
    return slice ? slice->thread : 0;
}

static const struct slice *need_slice(struct view *view)
{
    const struct slice *slice = selected_slice(sched_browser_of(view));
    if (!slice)
        tui_message(view->tui, STYLE_PLAIN, "no event is selected");
    return slice;
}

static void show_details(struct view *view)
{
    const struct slice *slice = need_slice(view);
    AUTO_BUFFER struct buffer text = {0};
    if (!slice)
        return;
    slice_write_details(&text, sched_browser_of(view)->excerpt.trace, slice);
    tui_push(view->tui, text_view_new("Details", buffer_text(&text)));
}

void sched_open_row(struct table_view *view, UNUSED const void *row)
{
    struct sched_browser *screen = sched_browser_of(&view->view);
    const struct slice *slice = selected_slice(screen);
    if (screen->page == PAGE_TIMELINE)
        show_details(&view->view);
    else if (slice)
        sched_tracks_frame(screen, slice);
    else
        table_view_toggle_fold(view);
}

/* The state interval that a wake-up ends or begins, in or around a slice. */
static const struct slice *find_wake(const struct trace_index *trace, const struct slice *slice)
{
    const struct lane *lane = trace_index_thread(trace, slice->thread)->lane;
    const size_t count = lane ? lane_count_before(trace, &lane->state_intervals,
                                                  MAX(slice->end_ns, slice->start_ns + 1))
                              : 0;
    for (size_t i = count; i-- > 0;) {
        const struct slice *state = lane_item(trace, &lane->state_intervals, i);
        if (state->kind == SLICE_BLOCKED ||
            (state->kind == SLICE_RUNNABLE && state->detail != RELEASE_PREEMPTION))
            return state;
    }
    return NULL;
}

static void go_to_waker(struct view *view)
{
    struct sched_browser *screen = sched_browser_of(view);
    const struct trace_index *trace = screen->excerpt.trace;
    const struct slice *slice = need_slice(view);
    const struct slice *wake = slice ? find_wake(trace, slice) : NULL;
    const struct lane *lane = wake ? trace_index_thread(trace, wake->other)->lane : NULL;
    const int64_t time_ns =
        !wake ? 0 : (wake->kind == SLICE_BLOCKED ? wake->end_ns : wake->start_ns) - 1;
    const struct slice *waker = lane ? lane_state_interval_at(trace, lane, time_ns) : NULL;
    AUTO_BUFFER struct buffer text = {0};
    if (waker) {
        sched_tracks_go_to(screen, waker, time_ns);
    } else if (slice) {
        if (wake)
            slice_describe(&text, trace, wake);
        tui_message(view->tui, STYLE_PLAIN, "no traced thread woke it%s%s", text.size ? ": " : "",
                    buffer_text(&text));
    }
}

static void find_next(struct sched_browser *screen)
{
    screen->found = excerpt_find_longest(&screen->excerpt, screen->search_text, screen->found);
    if (screen->found)
        sched_tracks_frame(screen, screen->found);
    else
        tui_message(screen->table.view.tui, STYLE_PLAIN, "there is no further '%s' in the range",
                    screen->search_text);
}

static void find_longest(struct view *view)
{
    struct sched_browser *screen = sched_browser_of(view);
    const struct slice *slice = need_slice(view);
    if (!slice)
        return;
    if (slice != screen->found) {
        screen->found = NULL;
        text_copy(screen->search_text, sizeof screen->search_text,
                  slice_name(screen->excerpt.trace, slice, &(struct shown){0}));
    }
    find_next(screen);
}

static void on_name_typed(void *context, enum prompt_state state, const char *text)
{
    struct sched_browser *screen = context;
    if (state != PROMPT_ACCEPTED)
        return;
    screen->found = NULL;
    text_copy(screen->search_text, sizeof screen->search_text, text);
    find_next(screen);
}

static void ask_for_name(struct view *view)
{
    tui_prompt(view->tui, "the longest (a call, a signpost, runnable, lock, ...): ", "",
               (struct prompt_listener){on_name_typed, sched_browser_of(view)});
}

/* Of the selected interval or call, or else of the selected thread over the range. */
static void show_path(struct view *view)
{
    struct sched_browser *screen = sched_browser_of(view);
    const struct slice *slice = selected_slice(screen);
    const bool is_interval =
        slice && !slice_is_state(slice) && slice_length_ns(slice) &&
        (screen->page != PAGE_TIMELINE || slice == screen->chosen || slice->kind == SLICE_SIGNPOST);
    const uint32_t thread = (is_interval ? slice_last_thread(slice) : selected_thread(screen))
                                ?: excerpt_first_thread(&screen->excerpt);
    const struct time_span span = is_interval ? slice_span(slice) : screen->excerpt.span;
    critical_path_free(&screen->path);
    critical_path_find(&screen->path, screen->excerpt.trace, thread, span);
    sched_browser_set_page(screen, SECTION_CHAIN);
}

static void set_range(struct view *view, struct time_span span)
{
    struct sched_browser *screen = sched_browser_of(view);
    const int64_t length_ns = screen->excerpt.trace->length_ns;
    screen->excerpt.span =
        (struct time_span){MIN(span.from_ns, length_ns), MIN(span.to_ns, length_ns)};
    screen->has_summary = false;
    table_view_refill(&screen->table);
}

static void choose_range(struct view *view)
{
    const struct sched_browser *screen = sched_browser_of(view);
    set_range(view, timeline_range_after(&screen->axis, view->key, screen->excerpt.span));
}

static void choose_selected(struct view *view)
{
    const struct slice *slice = need_slice(view);
    if (slice)
        set_range(view,
                  (struct time_span){slice->start_ns, MAX(slice->end_ns, slice->start_ns + 1)});
}

static void choose_thread(struct view *view)
{
    const struct excerpt *excerpt = &sched_browser_of(view)->excerpt;
    const uint32_t thread = selected_thread(sched_browser_of(view));
    for (uint32_t i = 0; thread && i < excerpt->trace->threads.count; i++)
        excerpt->picked[i] = i == thread;
    set_range(view, excerpt->span);
}

static void choose_all(struct view *view)
{
    const struct excerpt *excerpt = &sched_browser_of(view)->excerpt;
    for (uint32_t i = 0; i < excerpt->trace->threads.count; i++)
        excerpt->picked[i] = !i || trace_index_thread(excerpt->trace, i)->is_traced;
    set_range(view, (struct time_span){.from_ns = 0, .to_ns = NEVER_NS});
}

static void show_page(struct view *view)
{
    struct sched_browser *screen = sched_browser_of(view);
    const unsigned page = sched_page_for(view->key, screen->page);
    if (page == SECTION_CHAIN && !screen->path.thread)
        show_path(view);
    else
        sched_browser_set_page(screen, page);
}

static void zoom_all(struct view *view)
{
    struct timeline_view *axis = &sched_browser_of(view)->axis;
    timeline_frame(axis, (struct time_span){.from_ns = 0, .to_ns = axis->length_ns});
}

/* clang-format off */
#define COMMON_BINDINGS                                                                     \
    {'w', "waker", "go to the thread that woke this one", go_to_waker},                     \
    {'L', "longest", "go to the longest event like this one; again for the next", find_longest}, \
    {'f', NULL, "find the longest event of a name or a kind", ask_for_name},                \
    {'c', "path", "the critical path of this interval, or of this thread in the range", show_path}, \
    {'r', NULL, "make this event the range", choose_selected},                              \
    {'t', NULL, "only this thread", choose_thread},                                         \
    {'u', "all", "all of the time, and all threads", choose_all},                           \
    {'\t', NULL, "the next page", show_page},                                               \
    {'1', NULL, "the timeline", show_page},                                                 \
    {'2', NULL, "the events in the range", show_page},                                      \
    {'3', NULL, "each thread's time", show_page},                                           \
    {'4', NULL, "a histogram of the waits for a CPU", show_page},                           \
    {'5', NULL, "the longest of those, and what ran instead", show_page},                   \
    {'6', NULL, "system calls", show_page},                                                 \
    {'7', NULL, "page faults", show_page},                                                  \
    {'8', NULL, "interrupts", show_page},                                                   \
    {'9', NULL, "locks", show_page},                                                        \
    {'0', NULL, "signposts", show_page},                                                    \
    {'d', NULL, "disk requests", show_page}
/* clang-format on */

const struct binding sched_table_bindings[] = {
    {'i', "details", "this event's details and stack; Enter shows it in the timeline",
     show_details},
    COMMON_BINDINGS,
    {0},
};

const struct binding sched_track_bindings[] = {
    {'+', "in", "zoom in at the cursor, which Left, Right and a click move", timeline_zoom},
    {'-', "out", "zoom out", timeline_zoom},
    {'z', NULL, "zoom out all the way", zoom_all},
    {'n', "next", "select the track's next event; Enter shows its details and stack",
     sched_tracks_step},
    {'N', NULL, "and its previous one", sched_tracks_step},
    {'v', "CPUs", "a track for each CPU, or each thread", timeline_switch_tracks},
    {'[', NULL, "the other pages show the time from here", choose_range},
    {']', NULL, "and up to here", choose_range},
    {'=', NULL, "they show the time that is on the screen", choose_range},
    COMMON_BINDINGS,
    {0},
};
