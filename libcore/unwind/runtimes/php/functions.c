#include "libcore/unwind/runtimes/php/functions.h"

enum { MAX_STRING_LENGTH = 1 << 16, MAX_OPS_FOR_ARGUMENTS = 64 };

bool php_read_function(struct runtime *runtime, uint64_t address, struct php_function *out)
{
    const struct php_layout *layout = php_layout(runtime);
    struct runtime_memory *memory = runtime->memory;
    const uint64_t type = runtime_number(memory, address + layout->function.type, 1);
    *out = (struct php_function){.is_user = type == layout->function.user_type ||
                                            type == layout->function.eval_type};
    if (address % sizeof(uint64_t) || (!out->is_user && type != layout->function.internal_type))
        return false;
    out->name = runtime_word(memory, address + layout->function.name);
    out->scope = runtime_word(memory, address + layout->function.scope);
    if (out->is_user || layout->function.internal_has_temporaries)
        out->temporaries = runtime_number(memory, address + layout->function.temporaries, 4);
    if (out->is_user) {
        out->filename = runtime_word(memory, address + layout->function.filename);
        out->opcodes = runtime_word(memory, address + layout->function.opcodes);
        out->opcode_count = runtime_number(memory, address + layout->function.last, 4);
        out->parameters = runtime_number(memory, address + layout->function.num_args, 4);
        out->variables = runtime_number(memory, address + layout->function.last_var, 4);
    }
    return true;
}

bool php_read_op(struct runtime *runtime, const struct php_function *function, uint64_t address,
                 struct php_op *out)
{
    const struct php_layout *layout = php_layout(runtime);
    const uint64_t offset = address - function->opcodes;
    *out = (struct php_op){0};
    return offset % layout->op.size == 0 && offset / layout->op.size < function->opcode_count &&
           runtime_read_cached(runtime->memory, address + layout->op.opcode, &out->opcode,
                               sizeof out->opcode) &&
           runtime_read_cached(runtime->memory, address + layout->op.lineno, &out->line,
                               sizeof out->line) &&
           runtime_read_cached(runtime->memory, address + layout->op.extended_value,
                               &out->extended_value, sizeof out->extended_value);
}

bool php_read_string(struct runtime *runtime, uint64_t address, char out[PHP_NAME_SIZE])
{
    const struct php_layout *layout = php_layout(runtime);
    struct runtime_memory *memory = runtime->memory;
    const uint64_t type = runtime_number(memory, address + layout->string.type_info, 1);
    const uint64_t length = runtime_word(memory, address + layout->string.length);
    const uint64_t text = address + layout->string.value;
    const size_t kept = MIN(length, PHP_NAME_SIZE - 1U);
    out[kept] = '\0';
    return (type & layout->string.type_mask) == layout->string.type && length &&
           length <= MAX_STRING_LENGTH && runtime_number(memory, text + length, 1) == 0 &&
           runtime_read_cached(memory, text, out, kept) && *out;
}

/* Opcode 0 is ZEND_NOP, and in a list it stands for one that this version lacks. */
#define IS_ONE_OF(opcode, list) ((opcode) && memchr(list, opcode, sizeof(list)))

bool php_op_is_call(const struct php_layout *layout, struct php_op op)
{
    return IS_ONE_OF(op.opcode, layout->opcodes.do_call);
}

/* An operand has the distance from its instruction to a zval, which starts with its value. */
static uint64_t read_second_constant(struct runtime *runtime, uint64_t opline)
{
    const struct php_layout *layout = php_layout(runtime);
    struct runtime_memory *memory = runtime->memory;
    if (runtime_number(memory, opline + layout->op.op2_type, 1) != layout->op.is_const)
        return 0;
    const int32_t distance = (int32_t)runtime_number(memory, opline + layout->op.op2, 4);
    return runtime_word(memory, opline + (uint64_t)(int64_t)distance);
}

/* A call is an INIT, the code for its arguments with any calls of their own, and a DO. */
uint64_t php_find_callee_name(struct runtime *runtime, const struct php_function *function,
                              uint64_t opline)
{
    const struct php_layout *layout = php_layout(runtime);
    struct php_op op;
    for (unsigned steps = 0, nesting = 0;
         steps < MAX_OPS_FOR_ARGUMENTS && php_read_op(runtime, function, opline, &op);
         steps++, opline -= layout->op.size) {
        const bool is_named = IS_ONE_OF(op.opcode, layout->opcodes.init_named);
        if (php_op_is_call(layout, op))
            nesting++;
        else if ((is_named || IS_ONE_OF(op.opcode, layout->opcodes.init_other)) && --nesting == 0)
            return is_named ? read_second_constant(runtime, opline) : 0;
    }
    return 0;
}
