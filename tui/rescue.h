#pragma once

/* Puts the terminal back as it was if we crash, when curses cannot be trusted to. */

#include <termios.h>

/* `reset` is what undoes the full-screen mode; it is copied. */
void rescue_arm(int fd, const struct termios *modes, const char *reset);
void rescue_disarm(void);
