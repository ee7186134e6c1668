#include "tui/theme.h"

#include <curses.h>
#include <stdlib.h>

enum { DEFAULT_COLOR = -1 };

static const struct appearance {
    short color;
    attr_t attributes;
    attr_t without_color; /* further attributes that take the colour's place */
} appearances[STYLE_COUNT] = {
    [STYLE_PLAIN] = {DEFAULT_COLOR, A_NORMAL, A_NORMAL},
    [STYLE_LABEL] = {COLOR_CYAN, A_NORMAL, A_NORMAL},
    [STYLE_FAINT] = {DEFAULT_COLOR, A_DIM, A_NORMAL},
    [STYLE_STRONG] = {DEFAULT_COLOR, A_BOLD, A_NORMAL},
    [STYLE_ACTIVE] = {COLOR_GREEN, A_NORMAL, A_NORMAL},
    [STYLE_WAITING] = {COLOR_YELLOW, A_NORMAL, A_NORMAL},
    [STYLE_ALERT] = {COLOR_RED, A_BOLD, A_NORMAL},
    [STYLE_TITLES] = {DEFAULT_COLOR, A_REVERSE, A_NORMAL},
    [STYLE_SORTED_TITLE] = {COLOR_YELLOW, A_REVERSE, A_BOLD | A_UNDERLINE},
    [STYLE_SELECTED] = {COLOR_CYAN, A_REVERSE, A_NORMAL},
    [STYLE_SELECTED_ALERT] = {COLOR_RED, A_REVERSE | A_BOLD, A_NORMAL},
};

static bool colorful;

void theme_start(void)
{
    const char *no_color = getenv("NO_COLOR");
    colorful = !(no_color && *no_color) && has_colors() && start_color() == OK &&
               use_default_colors() == OK;
    for (short style = 1; colorful && style < STYLE_COUNT; style++)
        init_pair(style, appearances[style].color, DEFAULT_COLOR);
}

void theme_use(enum style style)
{
    const struct appearance *appearance = &appearances[style];
    attr_set(appearance->attributes | (colorful ? A_NORMAL : appearance->without_color),
             (short)(colorful ? style : 0), NULL);
}
