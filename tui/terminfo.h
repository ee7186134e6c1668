#pragma once

/*
 * A description of an ANSI terminal, for a machine that has none of TERM. It is in the form that
 * ncurses takes in the TERMINFO variable. Release it with free().
 */

#define FALLBACK_TERM "auscult"

char *terminfo_fallback(void);
