#include "tools/leaks/screen.h"

#include "libcore/base/text.h"
#include "tui/text_view.h"

struct leaks_view {
    struct text_view text;
    pattern_list excluded;
    struct scan_style style;
    struct scan_context *context;
};

static void receive(void *owner, void *result)
{
    struct leaks_view *screen = owner;
    struct heap_scan *scan = result;
    AUTO_BUFFER struct buffer text = {0};
    scan_context_apply(screen->context, scan);
    if (scan->error.kind) {
        text_add_line(&text, "%s", scan->error.text);
    } else {
        CLEANUP(leak_groups_free)
        struct leak_groups groups = leak_groups_find(&scan->graph, scan->stacks, &screen->excluded);
        leaks_write_text(&text, scan, &groups, &screen->style);
    }
    text_view_set(&screen->text, buffer_text(&text));
    heap_scan_free(result);
}

static void scan(struct view *view)
{
    struct leaks_view *screen = view->context;
    text_view_set(&screen->text, "Scanning...\n");
    job_ask(view->job, NULL, 0);
}

static void scroll(struct view *view)
{
    view->class->act(view, view->key == 'j' ? ACTION_DOWN : ACTION_UP);
}

struct view *leaks_open(struct loop *loop, const struct process_label *process,
                        const pattern_list *excluded, struct scan_style style,
                        struct scan_context *context)
{
    static const struct binding bindings[] = {
        {'j', "scroll down", "scroll down a line, as Down does", scroll},
        {'k', "scroll up", "scroll up a line, as Up does", scroll},
        {'S', "again", "pause it and scan again", scan},
        {0},
    };
    struct leaks_view *screen = NEW(struct leaks_view, .style = style, .context = context);
    if (excluded)
        screen->excluded = *excluded;
    text_view_init(&screen->text, "leaks", screen);
    screen->text.view.bindings = bindings;
    screen->text.view.job = heap_scanner_start(
        loop, process, (struct scan_options){.finds_leaks = true}, receive, screen);
    scan(&screen->text.view);
    return &screen->text.view;
}
