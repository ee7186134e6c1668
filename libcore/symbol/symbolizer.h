#pragma once

/*
 * Puts names to frames, reading each file only when a frame in it is asked for. It uses the network
 * only if its search says so.
 */

#include "libcore/data/event.h"
#include "libcore/symbol/debug_files.h"

struct symbolizer;

/* The search, which may be NULL, has to outlive it. */
struct symbolizer *symbolizer_new(const struct debug_search *search);
void symbolizer_free(struct symbolizer *symbolizer);

/* Takes modules, labels and JIT maps, and keeps copies of them. It ignores other events. */
void symbolizer_take(struct symbolizer *symbolizer, const struct event *event);
/* Reads what JIT compilers have named since the last time. Their frames may then get other places.
 */
void symbolizer_refresh(struct symbolizer *symbolizer);
struct namer symbolizer_namer(struct symbolizer *symbolizer);
