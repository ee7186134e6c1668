#pragma once

/* Puts names to frames, reading each file only when a frame in it is asked for. Never the network.
 */

#include "libcore/data/stack.h"

struct symbolizer;

struct symbolizer *symbolizer_new(void);
void symbolizer_free(struct symbolizer *symbolizer);

/* Modules come in the order of their numbers. It keeps a copy, with a descriptor of its own. */
void symbolizer_add_module(struct symbolizer *symbolizer, const struct module *module);
struct namer symbolizer_namer(struct symbolizer *symbolizer);
