#pragma once

/*
 * Puts names to frames, reading each file only when a frame in it is asked for. It uses the network
 * only if its search says so.
 */

#include "libcore/record/event.h"
#include "libcore/symbol/debug_files.h"

struct symbolizer;

/* The search, which may be NULL, has to outlive it. */
struct symbolizer *symbolizer_new(const struct debug_search *search);
void symbolizer_free(struct symbolizer *symbolizer);

/* Keeps copies of modules, labels, runtimes' locations and JIT maps. It ignores other events. */
void symbolizer_take(struct symbolizer *symbolizer, const struct event *event);
/*
 * Reads what JIT compilers have named since the last time. Their frames may then get other
 * locations.
 */
void symbolizer_refresh(struct symbolizer *symbolizer);
/* Reads libc's symbols ahead of need, since nearly every stack has some and they take longest. */
void symbolizer_read_libc(struct symbolizer *symbolizer);
struct namer symbolizer_namer(struct symbolizer *symbolizer);

/*
 * The code of the function around a frame in a module, without rows, and with its bytes in `bytes`.
 * Moves the frame to its start. False if there is no such function, or no file with its code.
 */
bool symbolizer_read_function(struct symbolizer *symbolizer, struct frame *frame,
                              struct function_code *code, struct buffer *bytes);
/* Appends a module's functions, in no order and some of them twice. */
void symbolizer_list_functions(struct symbolizer *symbolizer, uint32_t number,
                               extent_list *functions);
