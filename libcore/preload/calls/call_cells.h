#pragma once

/* Hands out cells in the file in memory where probe's hooks keep their call trees. */

#include "libcore/instruments/probe/model/call_cells.h"
#include "libcore/preload/execs.h"

/* It reaches at least as far as the cells that this thread has taken. NULL if there is no file. */
extern PER_THREAD struct call_cell *cells;
/* How often a library may have been unloaded, so that an address may be another function's. */
extern uint32_t cells_unloads;

bool cells_open(void);
/* The first of so many in a row, or 0 when there are no more. */
uint32_t cells_take(uint32_t count);
/* The cell of the file that holds an address, or 0. */
uint32_t cells_module_of(uintptr_t address);
