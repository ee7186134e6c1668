#include "tools/screens/files.h"

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/tables/file_calls.h"

struct files_view {
    struct table_view table;
    struct files_feed *files;
    uint64_t count, failed, lost; /* as of the rows */
};

static struct file_call *log_shift(struct file_log *log)
{
    return log->calls[log->first++ % FILE_LOG_SIZE];
}

static void log_add(struct file_log *log, struct file_call *call)
{
    if (log->end - log->first == FILE_LOG_SIZE)
        free(log_shift(log));
    log->calls[log->end++ % FILE_LOG_SIZE] = call;
}

void files_feed_catch_up(struct files_feed *files)
{
    while (files->fresh.first < files->fresh.end)
        log_add(&files->shown, log_shift(&files->fresh));
}

static void take(struct feed *feed, const struct event *event)
{
    struct files_feed *files = CONTAINER_OF(feed, struct files_feed, feed);
    if (event->kind == EVENT_CALL) {
        file_call_decode(event, &files->latest, &files->texts);
        files->count++;
        files->failed += files->latest.error != 0;
    } else if (event->kind == EVENT_LOST) {
        files->latest = file_call_gap(event->count, files->latest.time_ns, &files->texts);
    } else {
        if (feed->view && files->fresh.first < files->fresh.end)
            table_view_update(feed->view);
        return;
    }
    if (files->keeps_log)
        log_add(&files->fresh, file_call_copy(&files->latest));
}

static struct files_feed *files_of(struct table_view *view)
{
    return CONTAINER_OF(view, struct files_view, table)->files;
}

static void fill(struct table_view *view)
{
    struct files_feed *files = files_of(view);
    struct files_view *screen = CONTAINER_OF(view, struct files_view, table);
    screen->count = files->count;
    screen->failed = files->failed;
    screen->lost = session_lost(files->feed.session);
    files_feed_catch_up(files);
    for (uint64_t number = files->shown.first; number < files->shown.end; number++) {
        const struct file_call *call = files->shown.calls[number % FILE_LOG_SIZE];
        table_add(&view->table, call, number, call->error || !call->pid ? ROW_ALERT : 0);
    }
}

static void draw_header(struct table_view *view, struct canvas *canvas)
{
    const struct files_view *screen = CONTAINER_OF(view, struct files_view, table);
    feed_draw_header(&screen->files->feed, canvas);
    canvas_printf(canvas, STYLE_PLAIN, "%" PRIu64 " call%s, %" PRIu64 " failed", screen->count,
                  plural(screen->count), screen->failed);
    if (screen->lost)
        canvas_printf(canvas, STYLE_ALERT, ", %" PRIu64 " more LOST", screen->lost);
    if (screen->count > FILE_LOG_SIZE)
        canvas_printf(canvas, STYLE_FAINT, "; the last %d are kept", FILE_LOG_SIZE);
    canvas_newline(canvas);
}

/* The whole of a path that its column has cut. */
static void show_in_full(struct table_view *view, const void *row)
{
    const struct file_call *call = row;
    tui_message(view->view.tui, STYLE_PLAIN, "%s %s %s", call->call.text, call->files,
                call->details);
}

static void destroy_view(struct table_view *view)
{
    feed_detach_view(&files_of(view)->feed);
    free(CONTAINER_OF(view, struct files_view, table));
}

static struct view *open_view(struct feed *feed)
{
    static const struct table_screen screen = {.fill = fill,
                                               .draw_header = draw_header,
                                               .open = show_in_full,
                                               .destroy = destroy_view,
                                               .is_log = true};
    struct files_view *view =
        NEW(struct files_view, .files = CONTAINER_OF(feed, struct files_feed, feed));
    table_view_init(&view->table, &screen, &file_call_schema);
    view->table.placeholder = "No file call has returned yet.";
    feed_attach_view(feed, &view->table);
    return &view->table.view;
}

static void destroy(struct feed *feed)
{
    struct files_feed *files = CONTAINER_OF(feed, struct files_feed, feed);
    files_feed_catch_up(files);
    while (files->shown.first < files->shown.end)
        free(log_shift(&files->shown));
    buffer_free(&files->texts);
    free(files);
}

struct files_feed *files_feed_new(bool keeps_log)
{
    static const struct feed_class class = {
        "fsusage", {.subject = SUBJECT_FILE_CALLS}, take, open_view, destroy};
    struct files_feed *files = alloc_zeroed(1, sizeof *files);
    feed_init(&files->feed, &class);
    files->keeps_log = keeps_log;
    return files;
}
