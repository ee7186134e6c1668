#pragma once

/*
 * Turns the words of one of V8's frames into named frames, and adds those to the stack.
 *
 * The words are from a moment ago. Since then the GC may have moved or freed what they point to,
 * and another function may lie there. So one pointer never names a frame. Each frame has two, the
 * closure and the code or bytecode, and they have to lead to the same function.
 *
 * A young closure is the likeliest to be gone. With V8_NO_CLOSURE, the function that an earlier
 * frame has just shown to own that code takes its place, if it still owns it.
 *
 * Each of these functions adds nothing if it returns false.
 */

#include "libcore/unwind/runtimes/node/heap.h"

enum { V8_NO_CLOSURE = 0 };

struct v8_call_site {
    uint64_t closure;  /* a JSFunction, or V8_NO_CLOSURE */
    uint64_t receiver; /* a word that may be its `this` */
    /* Either an address in compiled code, */
    uint64_t address;
    bool is_return;
    /* or a BytecodeArray, with an offset in it if that is known. */
    uint64_t bytecode;
    bool has_offset;
    int64_t offset;

    uint64_t stack_pointer;
};

bool v8_add_call_site(struct v8 *v8, const struct v8_call_site *site, struct captured_stack *stack);
/* For a site that has only a closure. True, with nothing added, for a builtin that is not shown. */
bool v8_add_builtin(struct v8 *v8, const struct v8_call_site *site, struct captured_stack *stack);
