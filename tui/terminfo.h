#pragma once

/*
 * Chooses the terminal type for curses: TERM if this machine has a description of it, and
 * otherwise an ANSI terminal, which is described to curses through the environment.
 */
const char *terminfo_choose(void);
