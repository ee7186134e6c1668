#include "tui/tui.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "tui/help.h"
#include "tui/terminal.h"

#define RETRY_NS (50 * MILLISECOND_NS)
enum { MAX_MESSAGE_ROWS = 3 };

struct tui {
    struct loop *loop;
    VEC(struct watch *) watches;
    struct watch *retry;
    VEC(struct view *) views;
    struct prompt prompt;
    char message[512];
    enum style message_style;
    bool needs_frame;
};

static struct view *top(const struct tui *tui)
{
    return tui->views.count ? tui->views.items[tui->views.count - 1] : NULL;
}

void view_destroy(struct view *view)
{
    job_stop(view->job);
    view->class->destroy(view);
    callback_call(view->closed);
    free(view->context);
}

static void pop(struct tui *tui)
{
    view_destroy(tui->views.items[--tui->views.count]);
}

static void draw_key(struct canvas *canvas, const char *key, const char *label, int reserved)
{
    if ((int)(strlen(key) + 1 + strlen(label)) + reserved > canvas_room(canvas))
        return;
    canvas_text(canvas, STYLE_STRONG, key);
    canvas_printf(canvas, STYLE_LABEL, " %s", label);
    canvas->column = MIN(canvas->column + 2, canvas->width);
}

/* The view's own keys give way to help and quit on a narrow screen. */
static void draw_footer(struct tui *tui, const struct view *view, struct canvas *canvas)
{
    const int reserved = (int)strlen("  ? help  q quit");
    if (tui->prompt.listener.notify) {
        prompt_draw(&tui->prompt, canvas);
        return;
    }
    if (view->paused)
        canvas_text(canvas, STYLE_ALERT, "PAUSED  ");
    if (view->filter && *view->filter)
        canvas_printf(canvas, STYLE_ACTIVE, "/%.20s  ", view->filter);
    if (tui->views.count > 1)
        draw_key(canvas, "Esc", "back", reserved);
    for (const struct binding *binding = view->bindings; binding && binding->key; binding++)
        if (binding->label)
            draw_key(canvas, binding_key_name(binding).text, binding->label, reserved);
    if (view->filter) {
        draw_key(canvas, "/", "filter", reserved);
        draw_key(canvas, "< >", "sort", reserved);
    }
    draw_key(canvas, "?", "help", 0);
    draw_key(canvas, "q", "quit", 0);
}

static void draw(struct tui *tui, struct view *view)
{
    int rows, columns;
    terminal_begin_frame(&rows, &columns);
    const int footer_rows = rows > 2;
    /* Folding at blanks wastes up to a word a line. */
    const int needed = ((int)text_width(tui->message) * 9 / 8 + columns - 1) / columns;
    const int message_rows = MIN(MIN(needed, MAX_MESSAGE_ROWS), rows - footer_rows);
    const int view_rows = rows - footer_rows - message_rows;

    view->class->draw(view, &(struct canvas){.height = view_rows, .width = columns});
    canvas_paragraph(&(struct canvas){.top = view_rows, .height = message_rows, .width = columns},
                     tui->message_style, tui->message);
    draw_footer(tui, view,
                &(struct canvas){.top = rows - 1, .height = footer_rows, .width = columns});
    terminal_end_frame();
}

/* A frame is drawn only when the loop is idle and the terminal is ready, so none piles up. */
static void on_idle(void *context)
{
    struct tui *tui = context;
    loop_cancel(&tui->retry);
    if (!tui->needs_frame || !top(tui))
        return;
    if (!terminal_is_ready()) {
        tui->retry = loop_timer(tui->loop, RETRY_NS, 0, (struct callback){0});
        return;
    }
    draw(tui, top(tui));
    tui->needs_frame = false;
}

static void act(struct tui *tui, struct view *view, enum action action)
{
    if (action == ACTION_NONE || view->class->act(view, action))
        return;
    if (action == ACTION_QUIT)
        loop_quit(tui->loop);
    else if (action == ACTION_BACK ? tui->views.count > 1 : action == ACTION_HELP && help_is(view))
        pop(tui);
    else if (action == ACTION_PAUSE)
        view->paused = !view->paused;
    else if (action == ACTION_REDRAW)
        terminal_reset();
    else if (action == ACTION_HELP)
        tui_push(tui, help_open(view));
}

static void take_input(struct tui *tui, struct view *view, struct input input)
{
    tui->needs_frame = true;
    tui->message[0] = '\0';
    view->key = input.key;
    if (tui->prompt.listener.notify) {
        prompt_take_key(&tui->prompt, input.key);
        return;
    }
    if (input.key == INPUT_CLICK) {
        if (view->class->click)
            view->class->click(view, input.row, input.column);
        return;
    }
    for (const struct binding *binding = view->bindings; binding && binding->key; binding++) {
        if (binding->key == input.key) {
            binding->run(view);
            return;
        }
    }
    act(tui, view, keymap_action(input.key));
}

static void on_input(void *context)
{
    struct tui *tui = context;
    if (terminal_is_gone()) {
        loop_quit(tui->loop);
        return;
    }
    for (struct input input; terminal_read(&input);)
        if (top(tui))
            take_input(tui, top(tui), input);
}

static void on_resize(void *context)
{
    struct tui *tui = context;
    terminal_reset();
    tui->needs_frame = true;
}

static void on_suspend(void *context)
{
    struct tui *tui = context;
    terminal_suspend();
    tui->needs_frame = true;
}

static void on_hangup(void *context)
{
    loop_quit(tui_loop(context));
}

static void destroy(struct tui *tui)
{
    vec_each (watch, &tui->watches)
        loop_cancel(watch);
    loop_cancel(&tui->retry);
    while (tui->views.count)
        pop(tui);
    vec_free(&tui->watches);
    vec_free(&tui->views);
    prompt_free(&tui->prompt);
    free(tui);
}

struct tui *tui_open(struct loop *loop, struct error *error)
{
    struct tui *tui = NEW(struct tui, .loop = loop);
    /* First, since curses installs handlers of its own for the signals that have none. */
    vec_push(&tui->watches, loop_on_signal(loop, SIGWINCH, (struct callback){on_resize, tui}));
    vec_push(&tui->watches, loop_on_signal(loop, SIGCONT, (struct callback){on_resize, tui}));
    vec_push(&tui->watches, loop_on_signal(loop, SIGTSTP, (struct callback){on_suspend, tui}));
    if (!terminal_open(error)) {
        destroy(tui);
        return NULL;
    }
    vec_push(&tui->watches,
             loop_on_readable(loop, terminal_input_fd(), (struct callback){on_input, tui}));
    vec_push(&tui->watches, loop_on_hangup(loop, STDOUT_FILENO, (struct callback){on_hangup, tui}));
    vec_push(&tui->watches, loop_on_idle(loop, (struct callback){on_idle, tui}));
    return tui;
}

void tui_close(struct tui *tui)
{
    /* The terminal first: a view's source may take a moment to let go. */
    terminal_close();
    destroy(tui);
}

struct loop *tui_loop(const struct tui *tui)
{
    return tui->loop;
}

void tui_push(struct tui *tui, struct view *view)
{
    view->tui = tui;
    vec_push(&tui->views, view);
    tui->needs_frame = true;
}

void tui_redraw(const struct view *view)
{
    if (view->tui && top(view->tui) == view)
        view->tui->needs_frame = true;
}

void tui_message(struct tui *tui, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(tui->message, sizeof tui->message, format, arguments);
    va_end(arguments);
    tui->message_style = style;
    tui->needs_frame = true;
}

void tui_error(struct tui *tui, const struct error *error)
{
    tui_message(tui, STYLE_ALERT, "%s", error->text);
}

void tui_prompt(struct tui *tui, const char *label, const char *text,
                struct prompt_listener listener)
{
    prompt_open(&tui->prompt, label, text, listener);
    tui->needs_frame = true;
}

void tui_dismiss_prompt(struct tui *tui)
{
    tui->prompt.listener = (struct prompt_listener){0};
}
