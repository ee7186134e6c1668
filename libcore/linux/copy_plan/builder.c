#include "libcore/linux/copy_plan/builder.h"

#include <assert.h>

/* A size may come from the target's own description of itself, and so be anything. */
static void add_step(struct copy_plan *plan, enum copy_step_kind kind, unsigned variable,
                     struct copy_operand operand, size_t size)
{
    assert(plan->count < COPY_PLAN_STEPS && variable < COPY_VARIABLES);
    plan->steps[plan->count++] = (struct copy_step){.kind = (__u8)kind,
                                                    .variable = (__u8)variable,
                                                    .base = (__u8)operand.base,
                                                    .index = (__u8)operand.index,
                                                    .scale = (__s16)operand.scale,
                                                    .offset = operand.offset,
                                                    .size = (__u16)MIN(size, COPY_MAX_SIZE)};
}

void copy_plan_set(struct copy_plan *plan, unsigned variable, struct copy_operand value)
{
    add_step(plan, COPY_SET, variable, value, 0);
}

void copy_plan_mask(struct copy_plan *plan, unsigned variable, uint64_t bits)
{
    add_step(plan, COPY_MASK, variable, constant(bits), 0);
}

void copy_plan_shift_right(struct copy_plan *plan, unsigned variable, unsigned bits)
{
    add_step(plan, COPY_SHIFT, variable, constant(bits), 0);
}

void copy_plan_load(struct copy_plan *plan, unsigned variable, struct copy_operand address,
                    size_t size)
{
    add_step(plan, COPY_LOAD, variable, address, size);
}

void copy_plan_bytes(struct copy_plan *plan, struct copy_operand address, size_t size)
{
    copy_plan_array(plan, address, size, COPY_ZERO);
}

void copy_plan_array(struct copy_plan *plan, struct copy_operand address, size_t size,
                     unsigned length)
{
    add_step(plan, COPY_BYTES, length, address, size);
}

void copy_plan_text(struct copy_plan *plan, struct copy_operand address)
{
    add_step(plan, COPY_TEXT, COPY_ZERO, address, 0);
}

size_t copy_plan_begin_block(struct copy_plan *plan, unsigned variable, enum copy_step_kind test,
                             struct copy_operand operand)
{
    add_step(plan, test, variable, operand, 0);
    return plan->count - 1;
}

/* A jump is a test that never holds. */
void copy_plan_end_block(struct copy_plan *plan, size_t test, bool repeats)
{
    if (repeats)
        add_step(plan, COPY_IS_NOT, COPY_ZERO, constant(0), test);
    plan->steps[test].size = (__u16)plan->count;
}
