#include "libcore/unwind/unwinder.h"

#include "libcore/unwind/unwind.h"

size_t perf_stack_unwind(const struct perf_record *record, const struct code_map *code,
                         struct frame *frames)
{
    struct memory_copy copy = record->stack;
    const struct memory memory = memory_of_copy(&copy);
    size_t depth = 0;
    for (; depth < MIN(record->kernel_depth, (size_t)MAX_KERNEL_FRAMES); depth++)
        frames[depth] = (struct frame){record->kernel_stack[depth] - (depth > 0), MODULE_KERNEL};
    if (record->registers.abi)
        depth += unwind(code, record->registers, &memory, frames + depth);
    return depth;
}
