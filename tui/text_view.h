#pragma once

/* A view of prose, folded to the width and scrolled. Lines that are not indented stand out. */

#include "libcore/base/buffer.h"
#include "tui/tui.h"

struct text_view {
    struct view view;
    const char *title;
    struct buffer latest, shown;
    int top, rows, page_rows;
};

void text_view_init(struct text_view *view, const char *title, void *context);
/* `text` is escaped, and each of its lines ends with a newline. */
void text_view_set(struct text_view *view, const char *text);
/* One whose text never changes. The title has to outlive it. */
struct view *text_view_new(const char *title, const char *text);
