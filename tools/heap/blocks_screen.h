#pragma once

/* The screen that lists blocks, each of which opens as a hex dump. */

#include "libcore/instruments/heap/query.h"
#include "libcore/instruments/heap/report/rows.h"
#include "tui/tui.h"

struct view *blocks_open(const struct process_label *process, const char *title);
/* It copies the texts, and keeps the first MAX_LISTED_BLOCKS. */
void blocks_add(struct view *view, struct block_row row);
/* Has the blocks looked up in the process's allocation log. It takes over the query's map. */
void blocks_ask(struct view *view, struct loop *loop, struct alloc_log_query query);
