#include "libcore/symbol/cfi.h"

#include <dwarf.h>

#include "libcore/symbol/arch.h"
#include "libcore/symbol/expression.h"
#include "libcore/symbol/image_internal.h"

/* A DWARF expression, as a range of the rule's `operations`. */
struct expression {
    uint32_t first, count;
    unsigned register_number;
};

struct cfi_rule {
    VEC(Dwarf_Op) operations;
    struct expression frame_address;
    VEC(struct expression) saved; /* every other register keeps its value */
    unsigned return_register;
    bool signal_frame, outermost;
};

static struct expression keep(struct cfi_rule *rule, const Dwarf_Op *operations, size_t count,
                              unsigned register_number)
{
    const struct expression expression = {.first = (uint32_t)rule->operations.count,
                                          .count = (uint32_t)count,
                                          .register_number = register_number};
    for (size_t i = 0; i < count; i++)
        vec_push(&rule->operations, operations[i]);
    return expression;
}

/*
 * libdw gives no operations for "same value" and for "undefined", and tells them apart by the
 * pointer. Only for the return address is that trusted: its default rules leave rbx undefined.
 */
static void keep_register(struct cfi_rule *rule, Dwarf_Frame *frame, unsigned number)
{
    Dwarf_Op room[3], *operations;
    size_t count;
    if (dwarf_frame_register(frame, (int)number, room, &operations, &count) != 0)
        return;
    if (count) {
        const struct expression expression = keep(rule, operations, count, number);
        vec_push(&rule->saved, expression);
    } else if (operations && number == rule->return_register) {
        rule->outermost = true;
    }
}

struct cfi_rule *cfi_rule_find(struct image *image, uint64_t offset, const struct abi *abi)
{
    AUTO_FREE Dwarf_Frame *frame = image_frame(image, offset);
    Dwarf_Op *operations;
    size_t count;
    bool signal_frame;
    const int return_register = frame ? dwarf_frame_info(frame, NULL, NULL, &signal_frame) : -1;
    if (return_register < 0 || return_register >= (int)abi->register_count ||
        dwarf_frame_cfa(frame, &operations, &count) != 0 || count == 0)
        return NULL;

    struct cfi_rule *rule = NEW(struct cfi_rule, .return_register = (unsigned)return_register,
                                .signal_frame = signal_frame);
    rule->frame_address = keep(rule, operations, count, 0);
    for (unsigned number = 0; number < abi->register_count; number++)
        keep_register(rule, frame, number);
    return rule;
}

void cfi_rule_free(void *pointer)
{
    struct cfi_rule *rule = pointer;
    if (!rule)
        return;
    vec_free(&rule->operations);
    vec_free(&rule->saved);
    free(rule);
}

bool cfi_rule_is_signal_frame(const struct cfi_rule *rule)
{
    return rule->signal_frame;
}

bool cfi_rule_needs_fp(const struct cfi_rule *rule, const struct abi *abi)
{
    const Dwarf_Op *first = &rule->operations.items[rule->frame_address.first];
    return first->atom == DW_OP_bregx && first->number == abi->fp;
}

bool cfi_rule_saves(const struct cfi_rule *rule, unsigned number)
{
    return vec_any(expression, &rule->saved, expression->register_number == number);
}

static enum expression_result follow(const struct cfi_rule *rule, struct expression expression,
                                     const struct expression_input *input, uint64_t *result)
{
    return expression_evaluate(rule->operations.items + expression.first, expression.count, input,
                               result);
}

/* Without the stack pointer, the frame pointer will do if it points to where it is saved. */
static bool find_frame(const struct cfi_rule *rule, struct expression_input *input)
{
    const struct registers *registers = input->registers;
    const unsigned fp = registers->abi->fp;
    uint64_t value;
    if (follow(rule, rule->frame_address, input, &value) != EXPRESSION_FAILED) {
        input->frame_address = value;
        return true;
    }
    if (registers_has(registers, registers->abi->sp) || !registers_has(registers, fp))
        return false;
    vec_each (expression, &rule->saved) {
        if (expression->register_number == fp &&
            follow(rule, *expression, input, &value) == EXPRESSION_ADDRESS) {
            input->frame_address = registers->values[fp] - value;
            return true;
        }
    }
    return false;
}

enum step cfi_step(const struct cfi_rule *rule, struct registers *registers,
                   const struct memory *memory)
{
    if (rule->outermost)
        return STEP_OUTERMOST;
    const struct abi *abi = registers->abi;
    struct expression_input input = {.registers = registers, .memory = memory};
    uint64_t value;
    if (!find_frame(rule, &input))
        return STEP_FAILED;

    struct registers caller = *registers;
    registers_set(&caller, abi->sp, input.frame_address);
    registers_forget(&caller, abi->pc);
    vec_each (expression, &rule->saved) {
        const enum expression_result result = follow(rule, *expression, &input, &value);
        /*
         * An epilogue's tables go on naming the slot of a register that it has already popped.
         * That lies below the stack pointer, where a sample has no copy, and the register is right.
         */
        if (result == EXPRESSION_ADDRESS && value < registers->values[abi->sp] &&
            !memory_read_word(memory, abi, value, &(uint64_t){0}))
            continue;
        if (result == EXPRESSION_VALUE ||
            (result == EXPRESSION_ADDRESS && memory_read_word(memory, abi, value, &value)))
            registers_set(&caller, expression->register_number, value);
        else
            registers_forget(&caller, expression->register_number);
    }
    if (!registers_has(&caller, rule->return_register) || !registers_has(&caller, abi->sp))
        return STEP_FAILED;
    registers_set(&caller, abi->pc, arch_plain_address(caller.values[rule->return_register]));
    *registers = caller;
    return STEP_TAKEN;
}
