#include "tui/keymap.h"

#include "libcore/base/macros.h"
#include "tui/input.h"

const struct common_key common_keys[] = {
    {ACTION_UP, {INPUT_UP, 'k'}, "Up k", "select the row above"},
    {ACTION_DOWN, {INPUT_DOWN, 'j'}, "Down j", "select the row below"},
    {ACTION_LEFT, {INPUT_LEFT, 'h'}, "Left h", "fold a branch, or go to its parent"},
    {ACTION_RIGHT, {INPUT_RIGHT, 'l'}, "Right l", "unfold a branch"},
    {ACTION_PAGE_UP, {INPUT_PAGE_UP}, "PgUp", "go up a page"},
    {ACTION_PAGE_DOWN, {INPUT_PAGE_DOWN}, "PgDn", "go down a page"},
    {ACTION_FIRST, {INPUT_HOME}, "Home", "go to the first row"},
    {ACTION_LAST, {INPUT_END}, "End", "go to the last row"},
    {ACTION_SCROLL_UP, {INPUT_WHEEL_UP}, "wheel up", "scroll up; a click selects, or sorts"},
    {ACTION_SCROLL_DOWN, {INPUT_WHEEL_DOWN}, "wheel down", "scroll down"},
    {ACTION_OPEN, {INPUT_ENTER}, "Enter", "open the row, or fold and unfold it"},
    {ACTION_BACK, {INPUT_ESCAPE}, "Esc", "clear the filter, or go back"},
    {ACTION_FILTER, {'/'}, "/", "keep only the rows that show a text"},
    {ACTION_SORT_LEFT, {'<'}, "<", "sort by the column to the left"},
    {ACTION_SORT_RIGHT, {'>'}, ">", "sort by the column to the right"},
    {ACTION_SORT_REVERSE, {'R'}, "R", "reverse the order"},
    {ACTION_PAUSE, {' '}, "Space", "pause and resume; sorting and scrolling go on"},
    {ACTION_REDRAW, {CONTROL('L')}, "Ctrl-L", "repaint the screen"},
    {ACTION_HELP, {'?'}, "?", "show this help"},
    {ACTION_QUIT, {'q'}, "q", "quit"},
    {ACTION_NONE},
};

enum action keymap_action(int key)
{
    const struct common_key *entry = common_keys;
    while (entry->action != ACTION_NONE && entry->keys[0] != key && entry->keys[1] != key)
        entry++;
    return entry->action;
}

ptrdiff_t keymap_distance(enum action action, ptrdiff_t page, ptrdiff_t all)
{
    enum { WHEEL_ROWS = 3 };
    const ptrdiff_t distances[] = {
        [ACTION_UP] = -1,
        [ACTION_DOWN] = 1,
        [ACTION_PAGE_UP] = -page,
        [ACTION_PAGE_DOWN] = page,
        [ACTION_FIRST] = -all,
        [ACTION_LAST] = all,
        [ACTION_SCROLL_UP] = -WHEEL_ROWS,
        [ACTION_SCROLL_DOWN] = WHEEL_ROWS,
    };
    return action < COUNT_OF(distances) ? distances[action] : 0;
}
