#pragma once

/* The keys that mean the same in every view. The footer and the help screen are made from this. */

#include <stddef.h>

enum action {
    ACTION_NONE,
    ACTION_UP,
    ACTION_DOWN,
    ACTION_LEFT,
    ACTION_RIGHT,
    ACTION_PAGE_UP,
    ACTION_PAGE_DOWN,
    ACTION_FIRST,
    ACTION_LAST,
    ACTION_SCROLL_UP,
    ACTION_SCROLL_DOWN,
    ACTION_OPEN,
    ACTION_BACK,
    ACTION_FILTER,
    ACTION_SORT_LEFT,
    ACTION_SORT_RIGHT,
    ACTION_SORT_REVERSE,
    ACTION_PAUSE,
    ACTION_REDRAW,
    ACTION_HELP,
    ACTION_QUIT,
};

struct common_key {
    enum action action;
    int keys[2];
    const char *names, *help;
};

/* Ends with ACTION_NONE. */
extern const struct common_key common_keys[];

enum action keymap_action(int key);
/* How many rows an action moves down, given those of a page and of all; 0 if it is no move. */
ptrdiff_t keymap_distance(enum action action, ptrdiff_t page, ptrdiff_t all);
