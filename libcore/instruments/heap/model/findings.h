#pragma once

/*
 * Keeps the leaks and damage of one copy, for a second copy to confirm. A copy during which threads
 * ran can miss a pointer that was being moved, or catch a block between two uses.
 */

#include "libcore/instruments/heap/model/graph.h"

/* Zero is an empty one. Both lists are ascending. */
struct heap_findings {
    block_list leaked, damaged;
};

struct heap_findings heap_findings_of(const struct heap_graph *graph, const struct heap *heap);
void heap_findings_free(struct heap_findings *findings);

/* Drops the damage that the earlier copy did not have. */
void heap_confirm_damages(struct heap *heap, const struct heap_findings *earlier);
