#include "libcore/symbol/expression.h"

#include <dwarf.h>

enum { MAX_DEPTH = 16, WORD_BITS = 64 };

struct machine {
    const struct expression_input *input;
    uint64_t stack[MAX_DEPTH];
    size_t depth;
    bool failed, is_value;
};

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth == MAX_DEPTH)
        machine->failed = true;
    else
        machine->stack[machine->depth++] = value;
}

static uint64_t pop(struct machine *machine)
{
    machine->failed |= machine->depth == 0;
    return machine->depth ? machine->stack[--machine->depth] : 0;
}

static void push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
    const struct registers *registers = machine->input->registers;
    if (registers_has(registers, number))
        push(machine, registers->values[number] + offset);
    else
        machine->failed = true;
}

static void dereference(struct machine *machine)
{
    const struct expression_input *input = machine->input;
    uint64_t value;
    machine->failed |=
        !memory_read_word(input->memory, input->registers->abi, pop(machine), &value);
    push(machine, value);
}

static uint64_t combine(struct machine *machine, unsigned operation)
{
    const uint64_t right = pop(machine), left = pop(machine);
    switch (operation) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_shl:
        return right < WORD_BITS ? left << right : 0;
    case DW_OP_shr:
        return right < WORD_BITS ? left >> right : 0;
    case DW_OP_ge:
        return (int64_t)left >= (int64_t)right;
    case DW_OP_lt:
        return (int64_t)left < (int64_t)right;
    default:
        machine->failed = true;
        return 0;
    }
}

static void execute(struct machine *machine, const Dwarf_Op *operation)
{
    const unsigned atom = operation->atom;
    if (atom == DW_OP_call_frame_cfa)
        push(machine, machine->input->frame_address);
    else if (atom == DW_OP_plus_uconst)
        push(machine, pop(machine) + operation->number);
    else if (atom == DW_OP_bregx)
        push_register(machine, operation->number, operation->number2);
    else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
        push_register(machine, atom - DW_OP_breg0, operation->number);
    else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
        push(machine, atom - DW_OP_lit0);
    else if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
        push(machine, operation->number);
    else if (atom == DW_OP_regx)
        push_register(machine, operation->number, 0);
    else if (atom == DW_OP_deref)
        dereference(machine);
    else if (atom == DW_OP_drop)
        pop(machine);
    else if (atom != DW_OP_stack_value && atom != DW_OP_nop)
        push(machine, combine(machine, atom));
    machine->is_value = atom == DW_OP_stack_value || atom == DW_OP_regx;
}

enum expression_result expression_evaluate(const Dwarf_Op *operations, size_t count,
                                           const struct expression_input *input, uint64_t *result)
{
    struct machine machine = {.input = input};
    for (size_t i = 0; i < count && !machine.failed; i++)
        execute(&machine, &operations[i]);
    *result = pop(&machine);
    if (input->registers->abi->word_size == sizeof(uint32_t))
        *result = (uint32_t)*result;
    if (machine.failed)
        return EXPRESSION_FAILED;
    return machine.is_value ? EXPRESSION_VALUE : EXPRESSION_ADDRESS;
}
