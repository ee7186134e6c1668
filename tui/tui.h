#pragma once

/* The full-screen interface: a stack of views over a footer, driven by the loop. */

#include "libcore/base/loop.h"
#include "tui/prompt.h"
#include "tui/view.h"

/* It quits the loop on q, and when the terminal goes away. */
struct tui *tui_open(struct loop *loop, struct error *error);
/* Destroys the views and restores the terminal. */
void tui_close(struct tui *tui);
struct loop *tui_loop(const struct tui *tui);

/* Takes over the view, and shows it. */
void tui_push(struct tui *tui, struct view *view);
/* Asks for a new frame, if this view is the one on show. */
void tui_redraw(const struct view *view);

/* Shown above the footer until the next key. */
void tui_message(struct tui *tui, enum style style, const char *format, ...) PRINTF(3);
void tui_error(struct tui *tui, const struct error *error);
/* Keys go to the prompt until Enter or Esc. */
void tui_prompt(struct tui *tui, const char *label, const char *text,
                struct prompt_listener listener);
/* Closes it without telling its listener, for one that a single key answers. */
void tui_dismiss_prompt(struct tui *tui);
