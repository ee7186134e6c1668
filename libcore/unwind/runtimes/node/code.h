#pragma once

/*
 * The machine code that V8 has compiled while it ran: which Code object an address belongs to, and
 * which functions and positions it stands for. The builtins are not among it, as they have no
 * header.
 */

#include "libcore/unwind/runtimes/node/function.h"

enum v8_code_kind {
    V8_CODE_BUILTIN, /* or any other that is neither a function nor a regular expression */
    V8_CODE_GONE,    /* it lies between code objects, so it has been freed or moved */
    V8_CODE_REGEXP,
    V8_CODE_BASELINE,
    V8_CODE_MAGLEV,
    V8_CODE_TURBOFAN,
};

struct v8_code {
    enum v8_code_kind kind;
    uint64_t object, start, size;
};

/* The functions that one frame runs, innermost first. All but the last are inlined. */
struct v8_places {
    struct v8_place items[MAX_FRAMES_IN_STEP / 2];
    size_t count;
};

/* For an address in memory that has no file. */
struct v8_code v8_find_code(struct v8 *v8, uint64_t address);
bool v8_code_is_of(struct v8 *v8, const struct v8_code *code, uint64_t shared);
/* `shared` is the code's function. `address` may be a return address. */
bool v8_code_places(struct v8 *v8, const struct v8_code *code, uint64_t shared, uint64_t address,
                    bool is_return, struct v8_places *places);

/* The script offset of an offset in a BytecodeArray, or V8_UNKNOWN. */
int64_t v8_bytecode_position(struct v8 *v8, uint64_t bytecode, int64_t offset);
