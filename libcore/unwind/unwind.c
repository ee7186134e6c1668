#include "libcore/unwind/unwind.h"

#include <assert.h>

#include "libcore/unwind/guess.h"
#include "libcore/unwind/runtime.h"

/* For code without tables, such as a JIT's. A leaf that keeps no frame hides its caller. */
static enum step step_by_frame_pointer(struct unwind_cursor *cursor)
{
    struct registers *registers = &cursor->registers;
    const struct abi *abi = registers->abi;
    if (!registers_has(registers, abi->fp))
        return STEP_FAILED;
    const uint64_t fp = registers->values[abi->fp];
    if (fp == 0 && cursor->guessed)
        return STEP_OUTERMOST;

    uint64_t caller_fp, return_address;
    if (fp % abi->word_size || fp < registers->values[abi->sp] ||
        !memory_read_word(cursor->memory, abi, fp, &caller_fp) ||
        !memory_read_word(cursor->memory, abi, fp + abi->word_size, &return_address) ||
        return_address == 0)
        return STEP_FAILED;
    *registers = (struct registers){.abi = abi};
    registers_set(registers, abi->fp, caller_fp);
    registers_set(registers, abi->sp, fp + 2 * (uint64_t)abi->word_size);
    registers_set(registers, abi->pc, arch_plain_address(return_address));
    /* There the record may lie anywhere in its frame, so that was only a lower bound. */
    if (abi->link)
        registers_forget(registers, abi->sp);
    cursor->after_call = cursor->guessed = true;
    return STEP_TAKEN;
}

/* Python's trampolines keep no frame pointer, but are this simple. */
static enum step step_by_epilogue(struct unwind_cursor *cursor, enum epilogue epilogue)
{
    struct registers *registers = &cursor->registers;
    const struct abi *abi = registers->abi;
    const uint64_t sp = registers->values[abi->sp];
    uint64_t word, return_address;
    if (!memory_read_word(cursor->memory, abi, sp, &word) ||
        !memory_read_word(cursor->memory, abi, sp + abi->word_size, &return_address))
        return STEP_FAILED;
    if (epilogue == EPILOGUE_POPS_FP)
        registers_set(registers, abi->fp, word);
    registers_set(registers, abi->sp, sp + 2 * (uint64_t)abi->word_size);
    registers_set(registers, abi->pc, return_address);
    return STEP_TAKEN;
}

/* STEP_FAILED unless the code at the address returns from a signal handler. */
static enum step step_out_of_handler(struct unwind_cursor *cursor, const struct code_range *range)
{
    struct registers *registers = &cursor->registers;
    const struct abi *abi = registers->abi;
    struct registers interrupted = {.abi = abi};
    uint8_t code[SIGNAL_RETURN_SIZE] = {0};
    if (abi->link && range->module->image && registers_has(registers, abi->sp))
        image_read(range->module->image, registers->values[abi->pc] - range->load_address, code,
                   sizeof code);
    const uint64_t offset = arch_signal_registers(code);
    for (unsigned number = 0; number < abi->register_count; number++) {
        uint64_t value;
        if (!offset || !memory_read_word(cursor->memory, abi,
                                         registers->values[abi->sp] + offset +
                                             (uint64_t)number * abi->word_size,
                                         &value))
            return STEP_FAILED;
        registers_set(&interrupted, number, value);
    }
    *registers = interrupted;
    cursor->after_call = cursor->guessed = false;
    return STEP_TAKEN;
}

/* The loader's has no tables, and makes its calls within a few instructions. */
static bool is_entry_code(const struct code_range *range, uint64_t address, bool after_call)
{
    enum { LONGEST = 64 };
    const uint64_t entry = range->module->image ? image_entry(range->module->image) : 0;
    return entry && address - range->load_address - entry < (after_call ? LONGEST : 1);
}

static enum step step(struct unwind_cursor *cursor, const struct code_range *range,
                      uint64_t address)
{
    struct registers *registers = &cursor->registers;
    const struct abi *abi = registers->abi;
    const struct cfi_rule *rule = code_range_rule(range, address, abi);
    if (!rule && step_out_of_handler(cursor, range) == STEP_TAKEN)
        return STEP_TAKEN;
    if (!rule && is_entry_code(range, address, cursor->after_call))
        return STEP_OUTERMOST;
    /* /proc shows neither of these registers, and a system call's wrapper may be a leaf. */
    if (abi->link && !registers_has(registers, abi->link) && !registers_has(registers, abi->fp) &&
        !(rule && cfi_rule_saves(rule, abi->link)))
        return guess_frame_record(cursor->map, registers, cursor->memory, &cursor->skipped)
                   ? step_by_frame_pointer(cursor)
                   : STEP_FAILED;
    if (!rule) {
        const enum epilogue epilogue =
            cursor->after_call ? code_map_epilogue(cursor->map, range, address + 1) : EPILOGUE_NONE;
        return epilogue ? step_by_epilogue(cursor, epilogue) : step_by_frame_pointer(cursor);
    }

    cursor->guessed = cfi_rule_needs_fp(rule, abi) && !registers_has(registers, abi->fp);
    if (cursor->guessed &&
        !guess_frame_pointer(cursor->map, range, address, registers, cursor->memory))
        return STEP_FAILED;

    const uint64_t sp = registers->values[abi->sp], pc = registers->values[abi->pc];
    const enum step result = cfi_step(rule, registers, cursor->memory);
    cursor->after_call = !cfi_rule_is_signal_frame(rule);
    if (result != STEP_TAKEN)
        return result;
    if (registers->values[abi->pc] == 0)
        return STEP_OUTERMOST;
    /* Only a signal handler may be on another stack; elsewhere going nowhere means garbage. */
    const uint64_t caller_sp = registers->values[abi->sp];
    const bool advanced = caller_sp > sp || (caller_sp == sp && registers->values[abi->pc] != pc);
    return advanced || !cursor->after_call ? STEP_TAKEN : STEP_FAILED;
}

void captured_stack_add(struct captured_stack *stack, struct frame frame, uint64_t stack_pointer)
{
    assert(stack->depth < MAX_CAPTURED_FRAMES);
    stack->stack_pointers[stack->depth] = stack_pointer;
    stack->frames[stack->depth++] = frame;
}

bool captured_stack_make_room(struct captured_stack *stack, size_t index, size_t count)
{
    assert(index <= stack->depth);
    if (stack->depth + count >= MAX_CAPTURED_FRAMES) {
        stack->depth = MIN(index, (size_t)MAX_CAPTURED_FRAMES - 1);
        captured_stack_add(stack, frame_of_pseudo(PSEUDO_CUT), 0);
        return false;
    }
    const size_t moved = stack->depth - index;
    uint64_t *pointers = stack->stack_pointers + index;
    memmove(stack->frames + index + count, stack->frames + index, moved * sizeof *stack->frames);
    memmove(pointers + count, pointers, moved * sizeof *pointers);
    memset(pointers, 0, count * sizeof *pointers);
    stack->depth += count;
    return true;
}

void captured_stack_insert(struct captured_stack *stack, size_t index, struct frame frame)
{
    if (captured_stack_make_room(stack, index, 1))
        stack->frames[index] = frame;
}

bool captured_stack_is_cut(const struct captured_stack *stack)
{
    const struct frame *last = stack->depth ? &stack->frames[stack->depth - 1] : NULL;
    return last && last->module == MODULE_PSEUDO && last->offset == PSEUDO_CUT;
}

static struct frame frame_at(const struct code_range *range, uint64_t address, bool is_guessed)
{
    return (struct frame){.offset = address - range->load_address,
                          .module = range->module->number,
                          .guessed = is_guessed};
}

void unwind_add_native(struct unwind_cursor *cursor, const struct code_range *range)
{
    const struct registers *registers = &cursor->registers;
    const unsigned sp = registers->abi->sp;
    captured_stack_add(cursor->stack, frame_at(range, unwind_address(cursor), cursor->guessed),
                       registers_has(registers, sp) ? registers->values[sp] : 0);
}

static enum step step_natively(struct unwind_cursor *cursor)
{
    const uint64_t address = unwind_address(cursor);
    const struct code_range *range = code_map_find(cursor->map, address);
    if (!range)
        return STEP_FAILED;
    unwind_add_native(cursor, range);
    const enum step result = step(cursor, range, address);
    range = cursor->skipped ? code_map_find(cursor->map, cursor->skipped) : NULL;
    if (range && result == STEP_TAKEN)
        captured_stack_add(cursor->stack, frame_at(range, cursor->skipped, true), 0);
    cursor->skipped = 0;
    return result;
}

static enum step step_by_runtime(struct unwind_cursor *cursor)
{
    enum step result = STEP_DECLINED;
    for (size_t i = 0; cursor->runtimes && i < cursor->runtimes->count && result == STEP_DECLINED;
         i++) {
        struct runtime *runtime = cursor->runtimes->items[i];
        if (runtime->kind->read_frames && cursor->thread)
            vec_push(&runtime->host->frame_registers, cursor->registers);
        if (runtime->kind->step)
            result = runtime->kind->step(runtime, cursor);
    }
    return result;
}

void unwind(struct unwind_cursor *cursor)
{
    struct captured_stack *stack = cursor->stack;
    /* A native step adds up to two frames, and the cut one more. */
    const size_t limit = MIN(stack->depth, (size_t)MAX_KERNEL_FRAMES) + MAX_STACK_FRAMES -
                         (cursor->runtimes ? MAX_FRAMES_IN_STEP : 2);
    enum step result = STEP_TAKEN;
    /* A runtime's step need not add a frame. */
    for (size_t steps = 0; result == STEP_TAKEN && stack->depth < limit && steps < 2 * limit;
         steps++) {
        result = step_by_runtime(cursor);
        if (result == STEP_DECLINED)
            result = step_natively(cursor);
    }
    if (result != STEP_OUTERMOST && stack->depth < MAX_CAPTURED_FRAMES)
        captured_stack_add(stack, frame_of_pseudo(PSEUDO_CUT), 0);
}
