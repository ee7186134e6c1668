#pragma once

/*
 * The terminal type to start curses with: TERM if this machine has a description of it, and
 * otherwise an ANSI terminal, which is described to curses through the environment.
 */
const char *terminfo_choose(void);
