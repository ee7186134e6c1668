#pragma once

/*
 * Writes a copy plan (wire.h). This one copies 64 bytes of each node of a list:
 *
 *     enum { NODE = COPY_FIRST_OWN };
 *     copy_plan_follow(plan, NODE, constant(head_address));
 *     COPY_WHILE (plan, NODE, COPY_IS_NOT, constant(0)) {
 *         copy_plan_bytes(plan, at(NODE, 0), 64);
 *         copy_plan_follow(plan, NODE, at(NODE, next_offset));
 *     }
 *
 * What cannot be read loads as 0 and copies as nothing, so a null pointer needs no test.
 */

#include "libcore/base/macros.h"
#include "libcore/linux/copy_plan/wire.h"

/* `base + index * scale + offset`, where the first two are variables. */
struct copy_operand {
    unsigned base, index;
    int scale;
    int64_t offset;
};

static inline struct copy_operand at(unsigned variable, int64_t offset)
{
    return (struct copy_operand){.base = variable, .offset = offset};
}

static inline struct copy_operand constant(uint64_t number)
{
    return (struct copy_operand){.offset = (int64_t)number};
}

void copy_plan_set(struct copy_plan *plan, unsigned variable, struct copy_operand value);
void copy_plan_mask(struct copy_plan *plan, unsigned variable, uint64_t bits);
void copy_plan_shift_right(struct copy_plan *plan, unsigned variable, unsigned bits);
/* An unsigned number of `size` bytes, 8 at most. */
void copy_plan_load(struct copy_plan *plan, unsigned variable, struct copy_operand address,
                    size_t size);
static inline void copy_plan_follow(struct copy_plan *plan, unsigned variable,
                                    struct copy_operand address)
{
    copy_plan_load(plan, variable, address, sizeof(uint64_t));
}

void copy_plan_bytes(struct copy_plan *plan, struct copy_operand address, size_t size);
/* The same, and as many bytes more as the variable `length` says. */
void copy_plan_array(struct copy_plan *plan, struct copy_operand address, size_t size,
                     unsigned length);
void copy_plan_text(struct copy_plan *plan, struct copy_operand address);

/* The steps that the block after one of these adds are run if, or while, the test holds. */
#define COPY_IF(plan, variable, test, operand) COPY_BLOCK(plan, variable, test, operand, false)
#define COPY_WHILE(plan, variable, test, operand) COPY_BLOCK(plan, variable, test, operand, true)
/* For an object that many frames may share: it spares most of the repeated copies. */
#define COPY_IF_NEW(plan, variable) COPY_IF (plan, COPY_ZERO, COPY_IS_NEW, at(variable, 0))

/* The counter gives nested blocks names of their own. */
#define COPY_BLOCK(...) COPY_BLOCK_WITH(__COUNTER__, __VA_ARGS__)
#define COPY_BLOCK_WITH(id, ...) COPY_BLOCK_AS(id, __VA_ARGS__)
#define COPY_BLOCK_AS(id, plan, variable, test, operand, repeats)                                  \
    for (size_t test_##id = copy_plan_begin_block(plan, variable, test, operand);                  \
         test_##id != SIZE_MAX;                                                                    \
         copy_plan_end_block(plan, test_##id, repeats), test_##id = SIZE_MAX)
size_t copy_plan_begin_block(struct copy_plan *plan, unsigned variable, enum copy_step_kind test,
                             struct copy_operand operand);
void copy_plan_end_block(struct copy_plan *plan, size_t test, bool repeats);
