#pragma once

/* Names a function by its SharedFunctionInfo, which all of its closures have in common. */

#include "libcore/unwind/runtimes/node/heap.h"

/* As a script offset: wherever the function starts. */
enum { V8_FUNCTION_START = -2 };

struct v8_place {
    uint64_t shared;
    uint64_t closure;      /* 0 if unknown, as for an inlined function */
    uint64_t type;         /* from v8_receiver_type() */
    int64_t script_offset; /* or V8_FUNCTION_START; with V8_UNKNOWN the frame has no line */
};

bool v8_function_frame(struct v8 *v8, const struct v8_place *place, struct frame *frame);
/* Whether it is one of V8's own, such as JSON.parse, which have no script. */
bool v8_function_is_builtin(struct v8 *v8, uint64_t shared);
/* False for one that V8's traces leave out: it has no name, or is one of Node's bindings. */
bool v8_builtin_frame(struct v8 *v8, uint64_t shared, uint64_t type, struct frame *frame);

/* Its BytecodeArray, or 0. */
uint64_t v8_function_bytecode(struct v8 *v8, uint64_t shared);
/* The BytecodeArray that baseline code was compiled from, or 0. */
uint64_t v8_baseline_bytecode(struct v8 *v8, uint64_t code);
