#pragma once

/* Drives the terminal on stdout through curses. Set up signal handlers before opening it. */

#include "libcore/base/error.h"
#include "tui/input.h"
#include "tui/theme.h"

bool terminal_is_there(struct error *error);
bool terminal_open(struct error *error);
void terminal_close(void);
/* Hands the terminal back, stops the process as Ctrl-Z asks, and takes it again when continued. */
void terminal_suspend(void);
/* Takes on the terminal's present size, and repaints all of it with the next frame. */
void terminal_reset(void);

int terminal_input_fd(void);
bool terminal_is_gone(void);
/* False when nothing more is waiting. */
bool terminal_read(struct input *input);

/* False while earlier frames are still on their way, as over a slow link. */
bool terminal_is_ready(void);
void terminal_begin_frame(int *rows, int *columns);
/* `text` is escaped, and fits. */
void terminal_put(int row, int column, enum style style, const char *text);
/* Sends what differs from the frame before. */
void terminal_end_frame(void);
