#pragma once

/* Maps styles to colours and attributes. Views name a style, never a colour. */

enum style {
    STYLE_PLAIN,
    STYLE_LABEL,
    STYLE_FAINT,
    STYLE_STRONG,
    STYLE_ACTIVE,
    STYLE_WAITING,
    STYLE_ALERT,
    STYLE_TITLES,
    STYLE_SORTED_TITLE,
    STYLE_SELECTED,
    STYLE_SELECTED_ALERT,
    STYLE_COUNT,
};

/* After curses has started. NO_COLOR leaves only bold and reverse. */
void theme_start(void);
/* Makes curses draw in a style. */
void theme_use(enum style style);
