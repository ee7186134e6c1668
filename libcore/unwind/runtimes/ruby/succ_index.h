#pragma once

/*
 * Decodes iseq.c's `succ_index_table`, which says which entry of an iseq's line table is for a
 * position in its bytecode. It has a bit for each position, which is set where an entry begins, and
 * counts of those bits.
 */

#include "libcore/linux/registers.h"

/* How many entries begin at or before `position`. 0 if the table cannot be read. */
uint64_t succ_index_rank(const struct memory *memory, uint64_t table, uint32_t position);
