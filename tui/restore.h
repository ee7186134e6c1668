#pragma once

/* Restores the terminal's modes after a crash, without curses, which a signal handler cannot use.
 */

#include <stdbool.h>
#include <termios.h>

/* `reset` is what undoes the full-screen mode; it is copied. */
void restore_arm(int fd, const struct termios *modes, const char *reset);
void restore_disarm(void);
/* Puts it back now, if armed. A signal handler may call this. */
void restore_now(void);

/*
 * To be on around each write of curses, which retries for as long as the terminal takes nothing.
 * A signal that asks us to end is then obeyed after half a second.
 */
void restore_watch_writes(bool on);
