#include "tools/fsusage/screen.h"

#include <assert.h>
#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/instruments/files/report/file_summary.h"
#include "libcore/instruments/syscalls/public.h"
#include "tui/input.h"
#include "tui/text_view.h"

/* The pages are the groupings, and then this. */
enum { LOG_PAGE = FILE_GROUPINGS, PAGES };

struct files_view {
    struct table_view table;
    struct table_screen screen;
    struct files_pipeline *files;
    unsigned page;
    VEC(struct file_total *) totals; /* copies, since the rows have to stay while it is paused */
    uint64_t count, failed, lost;    /* as of the rows */
};

static struct file_row *log_shift(struct file_log *log)
{
    assert(log->first < log->end);
    return log->rows[log->first++ % FILE_LOG_SIZE];
}

static void log_add(struct file_log *log, struct file_row *row)
{
    if (log->end - log->first == FILE_LOG_SIZE)
        free(log_shift(log));
    log->rows[log->end++ % FILE_LOG_SIZE] = row;
}

void files_pipeline_catch_up(struct files_pipeline *files)
{
    while (files->fresh.first < files->fresh.end)
        log_add(&files->shown, log_shift(&files->fresh));
}

struct file_row files_pipeline_row(struct files_pipeline *files, const struct event *event)
{
    if (event->kind == EVENT_LOST)
        return file_row_gap(event->count, event->time_ns, &files->gap, &files->texts);
    struct file_row row = {.call = event->call, .shows_interpreter = files->shows_interpreter};
    file_row_describe(&row, &files->texts);
    return row;
}

static void take(struct pipeline *pipeline, const struct event *event)
{
    struct files_pipeline *files = CONTAINER_OF(pipeline, struct files_pipeline, pipeline);
    if (event->kind == EVENT_CALL && files->keeps & KEEP_TOTALS)
        file_totals_add(&files->totals, event->call);
    if ((event->kind == EVENT_CALL || event->kind == EVENT_LOST) && files->keeps & KEEP_LOG) {
        const struct file_row row = files_pipeline_row(files, event);
        log_add(&files->fresh, file_row_copy(&row));
    } else if (pipeline->view) {
        table_view_update(pipeline->view);
    }
}

static void free_totals(struct table_view *view)
{
    struct files_view *screen = view->view.context;
    vec_free_all(&screen->totals);
}

static void fill(struct table_view *view)
{
    struct files_view *screen = view->view.context;
    struct files_pipeline *files = screen->files;
    screen->count = files->totals.calls;
    screen->failed = files->totals.errors;
    screen->lost = files->pipeline.session->lost;
    free_totals(view);
    if (screen->page != LOG_PAGE) {
        file_section_fill(&view->table, &files->totals, screen->page);
        vec_each (row, &view->table.rows)
            row->data = *vec_push(&screen->totals, file_total_copy(row->data));
        return;
    }
    if (!view->view.paused)
        files_pipeline_catch_up(files);
    for (uint64_t number = files->shown.first; number < files->shown.end; number++) {
        const struct file_row *row = files->shown.rows[number % FILE_LOG_SIZE];
        const bool is_failed_or_lost = file_call_errno(row->call) || !row->call->classes;
        table_add(&view->table, row, number,
                  is_failed_or_lost    ? ROW_ALERT
                  : row->call->blocked ? ROW_ACTIVE
                                       : 0);
    }
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    static const char *const names[PAGES] = {[BY_FILE] = "files",
                                             [BY_PROCESS] = "processes",
                                             [BY_CALL] = "calls",
                                             [BY_MISSING_FILE] = "missing",
                                             [LOG_PAGE] = "log"};
    const struct files_view *screen = view->view.context;
    pipeline_draw_header(&screen->files->pipeline, canvas);
    for (unsigned i = 0; i < PAGES; i++) {
        const unsigned page = (LOG_PAGE + i) % PAGES;
        canvas_printf(canvas, page == screen->page ? STYLE_STRONG : STYLE_FAINT,
                      page == screen->page ? "[%s]" : " %s ", names[page]);
    }
    canvas_printf(canvas, STYLE_PLAIN, "  %" PRIu64 " call%s, %" PRIu64 " failed", screen->count,
                  plural(screen->count), screen->failed);
    if (screen->lost)
        canvas_printf(canvas, STYLE_ALERT, ", %" PRIu64 " LOST", screen->lost);
    if (screen->page == LOG_PAGE && screen->files->shown.first)
        canvas_printf(canvas, STYLE_FAINT, "; the last %d are kept", FILE_LOG_SIZE);
    canvas_newline(canvas);
}

static void turn_to(struct files_view *screen, unsigned page)
{
    screen->page = page;
    screen->screen.is_log = page == LOG_PAGE;
    table_view_switch(&screen->table,
                      page == LOG_PAGE ? &file_call_schema : &file_sections[page].schema);
    if (page != LOG_PAGE)
        screen->table.sort[0] = file_section_order(page);
    screen->table.placeholder =
        page == BY_MISSING_FILE ? "No look-up has failed twice." : "No file call has returned yet.";
}

static void turn_page(struct view *base)
{
    struct files_view *screen = base->context;
    turn_to(screen, (screen->page + 1) % PAGES);
    table_view_refill(&screen->table);
}

static void reset(struct view *base)
{
    struct files_view *screen = base->context;
    file_totals_free(&screen->files->totals);
    table_view_refill(&screen->table);
    tui_message(base->tui, STYLE_PLAIN, "counting afresh");
}

/* Shows the whole of a row, with what its columns cut or left out. */
static void open_row(struct table_view *view, const void *data)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer scratch = {0};
    for (size_t i = 0; i < view->columns.count; i++) {
        const struct column *column = view->columns.items[i];
        text_add_line(&text, "  %-8s %s", column->title, column_text(column, data, &scratch));
    }
    if (view->screen->is_log) {
        const struct file_row *row = data;
        if (row->call->tid >= 0)
            buffer_printf(&text, "  %-8s %" PRId64 ", thread %" PRId64 "\n", "PID", row->call->pid,
                          row->call->tid);
        buffer_add_text(&text, *row->stack ? "\nStack" : "");
        file_row_write_stack(&text, row, "\n  ", UNLIMITED_WIDTH);
        buffer_add_char(&text, '\n');
    }
    tui_push(view->view.tui, text_view_new("fsusage", buffer_text(&text)));
}

static struct table_view *open_view(struct pipeline *pipeline)
{
    static const struct binding bindings[] = {
        {INPUT_TAB, "page", "the log; totals by file, process and call; files not found",
         turn_page},
        {'r', "reset", "count afresh from now", reset},
        {0},
    };
    struct files_view *view =
        NEW(struct files_view, .files = CONTAINER_OF(pipeline, struct files_pipeline, pipeline),
            .screen = {.bindings = bindings,
                       .fill = fill,
                       .destroy = free_totals,
                       .draw_header = draw_header,
                       .open = open_row});
    table_view_init(&view->table, &view->screen, &file_call_schema, view);
    turn_to(view, view->files->opens_on_totals ? BY_FILE : LOG_PAGE);
    return &view->table;
}

static void destroy(struct pipeline *pipeline)
{
    struct files_pipeline *files = CONTAINER_OF(pipeline, struct files_pipeline, pipeline);
    files_pipeline_catch_up(files);
    while (files->shown.first < files->shown.end)
        free(log_shift(&files->shown));
    file_totals_free(&files->totals);
    buffer_free(&files->texts);
    free(files);
}

struct files_pipeline *files_pipeline_new(unsigned keeps)
{
    static const struct pipeline_class class = {
        .title = "fsusage",
        .request = {.stream_type = STREAM_FILE_CALLS, .source = &bpf_source},
        .take = take,
        .open_view = open_view,
        .destroy = destroy};
    struct files_pipeline *files = alloc_zeroed(1, sizeof *files);
    files->pipeline.class = &class;
    files->keeps = keeps;
    return files;
}
