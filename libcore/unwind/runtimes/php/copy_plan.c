#include "libcore/unwind/runtimes/php/copy_plan.h"

#include "libcore/linux/copy_plan/builder.h"
#include "libcore/unwind/runtimes/php/php.h"

enum { WORD = sizeof(uint64_t) };
enum { FRAME = COPY_FIRST_OWN, GENERATOR, WAITING, FUNCTION, TYPE, OBJECT, LENGTH };

/* That in OBJECT, with its NUL. */
static void copy_string(const struct php_layout *layout, struct copy_plan *plan)
{
    copy_plan_follow(plan, LENGTH, at(OBJECT, layout->string.length));
    copy_plan_array(plan, at(OBJECT, 0), layout->string.value + 1U, LENGTH);
}

static void copy_function(const struct php_layout *layout, struct copy_plan *plan)
{
    const __auto_type offsets = layout->function;
    const size_t common = MAX(offsets.name, offsets.scope);
    copy_plan_load(plan, TYPE, at(FUNCTION, offsets.type), 1);
    COPY_IF (plan, TYPE, COPY_IS, constant(offsets.internal_type))
        copy_plan_bytes(plan, at(FUNCTION, 0),
                        MAX(common, offsets.internal_has_temporaries ? offsets.temporaries : 0U) +
                            WORD);
    COPY_IF (plan, TYPE, COPY_IS_NOT, constant(offsets.internal_type)) {
        copy_plan_bytes(plan, at(FUNCTION, 0),
                        MAX(offsets.filename, offsets.opcodes) + (size_t)WORD);
        copy_plan_follow(plan, OBJECT, at(FUNCTION, offsets.filename));
        COPY_IF_NEW (plan, OBJECT)
            copy_string(layout, plan);
    }
    copy_plan_follow(plan, OBJECT, at(FUNCTION, offsets.name));
    copy_string(layout, plan);
    copy_plan_follow(plan, OBJECT, at(FUNCTION, offsets.scope));
    COPY_IF_NEW (plan, OBJECT) {
        copy_plan_bytes(plan, at(OBJECT, layout->class_name), WORD);
        copy_plan_follow(plan, OBJECT, at(OBJECT, layout->class_name));
        copy_string(layout, plan);
    }
}

/* Its function is in FUNCTION. An internal one has no instruction, but a test would cost more. */
static void copy_call(const struct php_layout *layout, struct copy_plan *plan, unsigned frame)
{
    COPY_IF_NEW (plan, FUNCTION)
        copy_function(layout, plan);
    copy_plan_follow(plan, OBJECT, at(frame, layout->execute_data.opline));
    copy_plan_bytes(plan, at(OBJECT, 0), layout->op.size);
    copy_plan_bytes(plan, at(frame, 0), layout->execute_data.size);
}

/* The innermost frame's instruction is in a register, and so may be any of its function's. */
static void copy_innermost_code(const struct php_layout *layout, struct copy_plan *plan)
{
    copy_plan_follow(plan, FUNCTION, at(FRAME, layout->execute_data.func));
    copy_plan_load(plan, TYPE, at(FUNCTION, layout->function.type), 1);
    COPY_IF (plan, TYPE, COPY_IS_NOT, constant(layout->function.internal_type)) {
        copy_plan_load(plan, LENGTH, at(FUNCTION, layout->function.last), sizeof(uint32_t));
        copy_plan_set(plan, LENGTH,
                      (struct copy_operand){.index = LENGTH, .scale = layout->op.size});
        copy_plan_follow(plan, OBJECT, at(FUNCTION, layout->function.opcodes));
        copy_plan_array(plan, at(OBJECT, 0), 0, LENGTH);
    }
}

/* FRAME is a placeholder. Only one that follows a generator's has an object. */
static void copy_delegating_generators(const struct php_layout *layout, struct copy_plan *plan)
{
    copy_plan_follow(plan, GENERATOR, at(FRAME, layout->execute_data.object));
    COPY_WHILE (plan, GENERATOR, COPY_IS_NOT, constant(0)) {
        copy_plan_bytes(plan, at(GENERATOR, 0),
                        MAX(layout->generator.execute_data, layout->generator.parent) +
                            (size_t)WORD);
        copy_plan_follow(plan, WAITING, at(GENERATOR, layout->generator.execute_data));
        copy_plan_follow(plan, FUNCTION, at(WAITING, layout->execute_data.func));
        copy_call(layout, plan, WAITING);
        copy_plan_follow(plan, GENERATOR, at(GENERATOR, layout->generator.parent));
    }
}

void php_plan_copy(const struct runtime *runtime, struct copy_plan *plan)
{
    const struct php *php = runtime->state;
    const struct php_layout *layout = php->layout;
    const __auto_type globals = layout->globals;
    copy_plan_set(plan, COPY_ROOT, constant(php->executor_globals));
    copy_plan_bytes(plan, at(COPY_ROOT, globals.vm_stack_top),
                    (size_t)globals.current_execute_data + WORD - globals.vm_stack_top);
    copy_plan_bytes(plan, at(COPY_ROOT, globals.opline_before_exception), WORD);
    copy_plan_follow(plan, OBJECT, at(COPY_ROOT, globals.opline_before_exception));
    copy_plan_bytes(plan, at(OBJECT, 0), layout->op.size);
    copy_plan_follow(plan, FRAME, at(COPY_ROOT, globals.current_execute_data));
    copy_innermost_code(layout, plan);
    COPY_WHILE (plan, FRAME, COPY_IS_NOT, constant(0)) {
        copy_plan_follow(plan, FUNCTION, at(FRAME, layout->execute_data.func));
        COPY_IF (plan, FUNCTION, COPY_IS, constant(0))
            copy_delegating_generators(layout, plan);
        copy_call(layout, plan, FRAME);
        copy_plan_follow(plan, FRAME, at(FRAME, layout->execute_data.prev));
    }
}
