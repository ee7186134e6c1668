/*
 * V8's code has no unwind tables, but its frames are chained by the frame pointer
 * (src/execution/frame-constants.h):
 *
 *   fp + 16   the receiver
 *   fp + 8    the return address
 *   fp        the caller's frame pointer
 *   fp - 8    a function's context; or, in a frame of V8's own, twice the frame's type
 *   fp - 16   the closure
 *   fp - 32   its bytecode, unless it is optimised
 *   fp - 40   the offset in that, if it is interpreted
 *
 * The difficulty is that the frame at fp need not be that of the code at pc. Many builtins and
 * bytecode handlers make no frame, and neither has a function one in its first and last
 * instructions. The frame is then the caller's, and the return address, which alone says where a
 * compiled caller is, lies somewhere between sp and fp, or in a register.
 */

#include "libcore/unwind/runtimes/node/frames.h"

#include "libcore/unwind/runtimes/node/call_site.h"
#include "libcore/unwind/runtimes/node/code.h"

enum {
    RETURN_SLOT = 8,
    MARKER_SLOT = -8,
    EXIT_SP_SLOT = -16,     /* the stack pointer with which an exit frame has called C++ */
    EXIT_CLOSURE_SLOT = 24, /* in the exit frame of a builtin that is written in C++ */
    MAX_MARKER = 128,
    MAX_SCANNED_WORDS = 64,
};

struct walk {
    struct v8 *v8;
    struct unwind_cursor *cursor;
    const struct code_range *range; /* of pc, or NULL */
    uint64_t pc, sp, fp;
};

static uint64_t stack_word(const struct walk *walk, uint64_t address)
{
    uint64_t word;
    return memory_read_word(walk->cursor->memory, walk->cursor->registers.abi, address, &word)
               ? word
               : 0;
}

/* 0 if it has not been pushed yet. */
static uint64_t slot(const struct walk *walk, int offset)
{
    const uint64_t address = walk->fp + (uint64_t)offset;
    return address >= walk->sp ? stack_word(walk, address) : 0;
}

static uint64_t register_value(const struct walk *walk, int number)
{
    /* V8 numbers the first registers of x86-64 as instructions do, and DWARF does not. */
    static const uint8_t x86_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5};
    const struct registers *registers = &walk->cursor->registers;
    const uint64_t index = !registers->abi->link && (unsigned)number < COUNT_OF(x86_numbers)
                               ? x86_numbers[number]
                               : (uint64_t)number;
    return !walk->cursor->after_call && registers_has(registers, index) ? registers->values[index]
                                                                        : 0;
}

static bool is_marker(uint64_t word)
{
    return word && word % 2 == 0 && word < MAX_MARKER;
}

static bool has_frame_type(const struct walk *walk, int type)
{
    return type && slot(walk, MARKER_SLOT) == 2 * (uint64_t)type;
}

static bool is_jit(const struct walk *walk, uint64_t address)
{
    const struct code_range *range = code_map_find(walk->cursor->map, address);
    return range && range->may_be_jit;
}

/* The builtins are the only code of V8's file that has no tables. */
static bool is_v8_code(const struct walk *walk, const struct code_range *range, uint64_t address)
{
    return range &&
           (range->may_be_jit || (range->module == walk->v8->runtime->module &&
                                  !code_range_rule(range, address, walk->cursor->registers.abi)));
}

static bool is_half_built(const struct walk *walk, int last_slot)
{
    return !walk->cursor->after_call && walk->fp + (uint64_t)last_slot < walk->sp;
}

/* Without a frame it lies above the return address, and on x86 perhaps a pushed frame pointer. */
static uint64_t find_receiver(const struct walk *walk, uint64_t closure)
{
    const struct v8_layout *layout = &walk->v8->layout;
    if (closure == slot(walk, layout->frame.function) ||
        is_half_built(walk, layout->frame.function))
        return slot(walk, layout->frame.receiver);
    if (walk->cursor->after_call)
        return 0;
    const uint64_t words =
        walk->cursor->registers.abi->link ? 0 : 1 + (stack_word(walk, walk->sp) == walk->fp);
    return stack_word(walk, walk->sp + words * V8_WORD);
}

static bool add_site(const struct walk *walk, struct v8_call_site site)
{
    site.receiver = find_receiver(walk, site.closure);
    site.stack_pointer = walk->sp;
    return v8_add_call_site(walk->v8, &site, walk->cursor->stack);
}

static bool add_compiled(const struct walk *walk, uint64_t closure)
{
    return add_site(walk, (struct v8_call_site){.closure = closure,
                                                .address = walk->pc,
                                                .is_return = walk->cursor->after_call});
}

static bool add_builtin(const struct walk *walk, uint64_t closure)
{
    return v8_add_builtin(walk->v8,
                          &(struct v8_call_site){.closure = closure,
                                                 .receiver = find_receiver(walk, closure),
                                                 .stack_pointer = walk->sp},
                          walk->cursor->stack);
}

static void add_native(const struct walk *walk)
{
    struct captured_stack *stack = walk->cursor->stack;
    if (!walk->range)
        return;
    unwind_add_native(walk->cursor, walk->range);
    stack->frames[stack->depth - 1].is_interpreter = walk->range->may_be_jit;
}

/*
 * The offset counts from the tagged pointer. A handler has it in a register, and saves it in the
 * frame only before it calls. In baseline code that slot holds an object.
 */
static bool add_interpreted(const struct walk *walk, uint64_t closure)
{
    enum { MAX_OFFSET = 1 << 24 };
    const struct v8_layout *layout = &walk->v8->layout;
    const int64_t first = layout->bytecode.data - V8_TAG;
    const uint64_t bytecode = slot(walk, layout->frame.bytecode_array);
    const uint64_t saved = slot(walk, layout->frame.bytecode_offset);
    const uint64_t current = register_value(walk, layout->registers.bytecode_offset);
    const bool is_in_handler = register_value(walk, layout->registers.bytecode_array) == bytecode &&
                               current - (uint64_t)first < MAX_OFFSET;
    const int64_t offset = is_in_handler ? (int64_t)current : v8_smi(saved);
    return add_site(walk, (struct v8_call_site){.closure = closure,
                                                .bytecode = bytecode,
                                                .has_offset = v8_is_smi(saved),
                                                .offset = v8_is_smi(saved) ? offset - first : 0});
}

static bool add_if_return_address(const struct walk *walk, uint64_t closure, uint64_t word)
{
    word = arch_plain_address(word);
    return is_jit(walk, word) &&
           add_site(walk,
                    (struct v8_call_site){.closure = closure, .address = word, .is_return = true});
}

/* Unused slots of the frame may hold old return addresses, but the true one lies below those. */
static bool add_compiled_caller(const struct walk *walk, uint64_t closure)
{
    const struct registers *registers = &walk->cursor->registers;
    const struct abi *abi = registers->abi;
    if (abi->link && add_if_return_address(walk, closure, register_value(walk, (int)abi->link)))
        return true;
    const uint64_t end = MIN(walk->fp, walk->sp + (uint64_t)MAX_SCANNED_WORDS * V8_WORD);
    for (uint64_t address = walk->sp; address < end; address += V8_WORD)
        if (add_if_return_address(walk, closure, stack_word(walk, address)))
            return true;
    for (unsigned i = 0; !abi->link && i < abi->pc; i++)
        if (add_if_return_address(walk, closure, register_value(walk, (int)i)))
            return true;
    return false;
}

/*
 * Adds the frame at fp, without the help of pc. The interpreter's slots come second, since code
 * that was optimised in the middle of a loop has taken over its frame.
 */
static bool add_frame_at_fp(const struct walk *walk)
{
    const struct v8_layout *layout = &walk->v8->layout;
    if (is_marker(slot(walk, MARKER_SLOT)))
        return !has_frame_type(walk, layout->frame.builtin_exit_type) ||
               add_builtin(walk, slot(walk, EXIT_CLOSURE_SLOT));
    const uint64_t closure = slot(walk, layout->frame.function);
    return v8_is_object(closure) && (add_compiled_caller(walk, closure) ||
                                     add_interpreted(walk, closure) || add_builtin(walk, closure));
}

static bool add_builtin_code(const struct walk *walk)
{
    const struct v8_layout *layout = &walk->v8->layout;
    add_native(walk);
    if (is_half_built(walk, layout->frame.function) || add_frame_at_fp(walk) ||
        is_half_built(walk, layout->frame.bytecode_offset - V8_WORD))
        return true;
    return add_interpreted(walk, V8_NO_CLOSURE) || add_compiled_caller(walk, V8_NO_CLOSURE);
}

/* A function without a frame still has its closure in a register, unless it is about to return. */
static void add_frameless_function(const struct walk *walk)
{
    const uint64_t closure = register_value(walk, walk->v8->layout.registers.function);
    if (!(closure && add_compiled(walk, closure)) && !add_compiled(walk, V8_NO_CLOSURE))
        add_native(walk);
}

static bool may_have_no_frame(const struct walk *walk)
{
    for (uint64_t i = 0; i < 2; i++) {
        const uint64_t word = stack_word(walk, walk->sp + i * V8_WORD);
        if (is_v8_code(walk, code_map_find(walk->cursor->map, word), word))
            return true;
    }
    return false;
}

/* The code at pc is a function's, but not that of the closure at fp. */
static bool add_unmatched_function(const struct walk *walk)
{
    struct captured_stack *stack = walk->cursor->stack;
    if (walk->cursor->after_call)
        return add_compiled(walk, V8_NO_CLOSURE);
    const size_t depth = stack->depth;
    add_frameless_function(walk);
    if (is_half_built(walk, walk->v8->layout.frame.function) || add_frame_at_fp(walk))
        return true;
    stack->depth = depth;
    return !may_have_no_frame(walk) && add_compiled(walk, V8_NO_CLOSURE);
}

static bool add_jit_code(const struct walk *walk)
{
    const uint64_t closure = slot(walk, walk->v8->layout.frame.function);
    if (!is_marker(slot(walk, MARKER_SLOT)) && closure && add_compiled(walk, closure))
        return true;
    switch (v8_find_code(walk->v8, unwind_address(walk->cursor)).kind) {
    case V8_CODE_BUILTIN:
        return add_builtin_code(walk);
    case V8_CODE_GONE:
        return false;
    case V8_CODE_REGEXP:
        captured_stack_add(walk->cursor->stack,
                           runtime_label(walk->v8->runtime, "[regular expression]"), walk->sp);
        return true;
    default:
        return add_unmatched_function(walk);
    }
}

static bool is_function_frame(const struct walk *walk)
{
    return v8_is_object(slot(walk, MARKER_SLOT)) &&
           v8_is_object(slot(walk, walk->v8->layout.frame.function));
}

static bool has_code_header(const struct walk *walk)
{
    return v8_find_code(walk->v8, unwind_address(walk->cursor)).kind != V8_CODE_BUILTIN;
}

/*
 * Other code has no tables either: assembly in Node's file, an addon's own JIT, and WebAssembly,
 * which only a perf map can name. And V8 makes pages executable by mprotect(), of which a tracer
 * does not hear, so its code may be in no known range.
 */
static bool is_v8_frame(const struct walk *walk)
{
    const struct v8_layout *layout = &walk->v8->layout;
    if (!walk->range)
        return is_function_frame(walk) && has_code_header(walk);
    const bool has_shape = is_marker(slot(walk, MARKER_SLOT)) || is_function_frame(walk) ||
                           is_half_built(walk, layout->frame.function);
    if (!walk->range->may_be_jit)
        return has_shape;
    return (has_shape && !has_frame_type(walk, layout->frame.wasm_type) &&
            !has_frame_type(walk, layout->frame.js_to_wasm_type)) ||
           has_code_header(walk);
}

/* /proc shows no frame pointer, and the C++ frames in between need not have saved it. */
static bool find_exit_frame(struct walk *walk)
{
    for (uint64_t i = 2; i < MAX_SCANNED_WORDS; i++) {
        walk->fp = walk->sp + i * V8_WORD;
        if (slot(walk, EXIT_SP_SLOT) == walk->sp && is_marker(slot(walk, MARKER_SLOT))) {
            registers_set(&walk->cursor->registers, walk->cursor->registers.abi->fp, walk->fp);
            return true;
        }
    }
    return false;
}

/* On aarch64, the frame that enters JavaScript has saved registers above its frame record. */
static void move_to_caller(const struct walk *walk)
{
    struct unwind_cursor *cursor = walk->cursor;
    struct registers *registers = &cursor->registers;
    const struct abi *abi = registers->abi;
    const uint64_t pc = arch_plain_address(slot(walk, RETURN_SLOT));
    *registers = (struct registers){.abi = abi};
    registers_set(registers, abi->pc, pc);
    registers_set(registers, abi->fp, slot(walk, 0));
    registers_set(registers, abi->sp, walk->fp + RETURN_SLOT + V8_WORD);
    const struct code_range *range = code_map_find(cursor->map, pc - 1);
    if (abi->link && range && !is_v8_code(walk, range, pc - 1))
        registers_forget(registers, abi->sp);
    cursor->after_call = true;
    cursor->guessed = false;
}

enum step v8_step(struct v8 *v8, struct unwind_cursor *cursor)
{
    const struct registers *registers = &cursor->registers;
    const struct abi *abi = registers->abi;
    struct walk walk = {.v8 = v8,
                        .cursor = cursor,
                        .range = code_map_find(cursor->map, unwind_address(cursor)),
                        .pc = registers->values[abi->pc],
                        .sp = registers->values[abi->sp],
                        .fp = registers->values[abi->fp]};
    if ((walk.range && !is_v8_code(&walk, walk.range, unwind_address(cursor))) ||
        !(registers_has(registers, abi->fp) || find_exit_frame(&walk)) || walk.fp < walk.sp ||
        !slot(&walk, RETURN_SLOT) || !is_v8_frame(&walk))
        return STEP_DECLINED;
    if (!(!walk.range || walk.range->may_be_jit ? add_jit_code : add_builtin_code)(&walk))
        captured_stack_add(cursor->stack, frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN), walk.sp);
    move_to_caller(&walk);
    return STEP_TAKEN;
}
