#include "tools/ptop/why.h"

#include <stdio.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/instruments/waits/report/why.h"
#include "tui/text_view.h"

#define REST_NS (2 * SECOND_NS)

struct why_view {
    struct text_view text;
    char title[128];
};

static void receive(void *owner, void *result)
{
    struct why_view *screen = owner;
    const struct wait_analysis *analysis = result;
    AUTO_BUFFER struct buffer text = {0};
    if (analysis->error.kind)
        text_add_line(&text, "%s", analysis->error.text);
    else
        why_write_text(&text, analysis);
    if (!analysis->error.kind || analysis->error.kind == ERROR_SHORTAGE)
        job_ask_after(screen->text.view.job, REST_NS);
    text_view_set(&screen->text, buffer_text(&text));
    wait_analysis_free(result);
}

struct view *why_open(struct loop *loop, const struct process_label *process)
{
    struct why_view *screen = NEW(struct why_view, .title = "What is stuck");
    if (process->id.pid)
        snprintf(screen->title, sizeof screen->title, "Why  %d (%s)", process->id.pid,
                 process->name);
    text_view_init(&screen->text, screen->title, screen);
    text_view_set(&screen->text, "Looking...\n");
    screen->text.view.job = wait_analyzer_start(loop, process, receive, screen);
    job_ask(screen->text.view.job, NULL, 0);
    return &screen->text.view;
}
