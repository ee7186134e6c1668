#include "libcore/unwind/runtimes/python/copy_plan.h"

#include "libcore/linux/copy_plan/builder.h"
#include "libcore/unwind/runtimes/python/frames.h"

enum { INTERPRETER = COPY_FIRST_OWN, STATE, BUSY_STATES, FRAME, CODE, OBJECT, LENGTH, VALUE };

/* Into VALUE, of STATE. */
static void load_tid(struct python *python, struct copy_plan *plan)
{
    const __auto_type offsets = python->layout.thread;
    if (python_has_native_ids(python)) {
        copy_plan_load(plan, VALUE, at(STATE, offsets.native_id), sizeof(pid_t));
    } else {
        copy_plan_follow(plan, VALUE, at(STATE, offsets.ident));
        copy_plan_load(plan, VALUE, at(VALUE, python_pthread_tid_offset(python)), sizeof(pid_t));
    }
}

/* Where a state's pointer to its innermost frame is. It may use VALUE. */
static struct copy_operand find_frame_pointer(const struct python_layout *layout,
                                              struct copy_plan *plan, unsigned state)
{
    if (!layout->thread.cframe)
        return at(state, layout->thread.frame);
    copy_plan_follow(plan, VALUE, at(state, layout->thread.cframe));
    return at(VALUE, layout->cframe.frame);
}

/* Into OBJECT, of INTERPRETER. */
static void find_gil(const struct python *python, struct copy_plan *plan)
{
    const struct python_layout *layout = &python->layout;
    if (layout->runtime.gil)
        copy_plan_set(plan, OBJECT, constant(python->runtime_state + layout->runtime.gil));
    else
        copy_plan_follow(plan, OBJECT, at(INTERPRETER, layout->interpreter.gil));
}

/* The last to have had the GIL is mostly the one that is sought, which spares most of the list. */
static void begin_search(struct python *python, struct copy_plan *plan)
{
    const struct python_layout *layout = &python->layout;
    find_gil(python, plan);
    copy_plan_follow(plan, STATE, at(OBJECT, layout->gil.holder));
    copy_plan_follow(plan, OBJECT, at(STATE, layout->thread.interpreter));
    load_tid(python, plan);
    COPY_IF (plan, OBJECT, COPY_IS_NOT, at(INTERPRETER, 0))
        copy_plan_set(plan, VALUE, constant(0));
    COPY_IF (plan, VALUE, COPY_IS_NOT, at(COPY_TID, 0))
        copy_plan_follow(plan, STATE, at(INTERPRETER, layout->interpreter.threads));
}

/* A state that has frames goes first: that of a new thread may still have its creator's ids. */
static void search_interpreter(struct python *python, struct copy_plan *plan)
{
    begin_search(python, plan);
    COPY_WHILE (plan, STATE, COPY_IS_NOT, constant(0)) {
        load_tid(python, plan);
        COPY_IF (plan, VALUE, COPY_IS, at(COPY_TID, 0)) {
            COPY_IF (plan, COPY_ROOT, COPY_IS, constant(0))
                copy_plan_set(plan, COPY_ROOT, at(STATE, 0));
            copy_plan_follow(plan, FRAME, find_frame_pointer(&python->layout, plan, STATE));
            COPY_IF (plan, FRAME, COPY_IS_NOT, constant(0)) {
                copy_plan_set(plan, COPY_ROOT, at(STATE, 0));
                copy_plan_set(plan, BUSY_STATES, at(BUSY_STATES, 1));
                copy_plan_set(plan, STATE, constant(0));
            }
        }
        copy_plan_follow(plan, STATE, at(STATE, python->layout.thread.next));
    }
}

/* A thread that has frames in several interpreters has no one root, and is not copied. */
static void find_state(struct python *python, struct copy_plan *plan)
{
    const struct python_layout *layout = &python->layout;
    copy_plan_follow(plan, INTERPRETER,
                     constant(python->runtime_state + layout->runtime.interpreters));
    COPY_WHILE (plan, INTERPRETER, COPY_IS_NOT, constant(0)) {
        search_interpreter(python, plan);
        copy_plan_follow(plan, INTERPRETER, at(INTERPRETER, layout->interpreter.next));
    }
    copy_plan_set(plan, VALUE, constant(1));
    COPY_IF (plan, VALUE, COPY_IS_BELOW, at(BUSY_STATES, 0))
        copy_plan_set(plan, COPY_ROOT, constant(0));
}

/* That in OBJECT. Of one that is not ASCII, it takes as much as the widest characters would need.
 */
static void copy_string(const struct python_layout *layout, struct copy_plan *plan)
{
    enum { IS_ASCII = 1 << 4 };
    const __auto_type offsets = layout->string;
    copy_plan_follow(plan, LENGTH, at(OBJECT, offsets.length));
    copy_plan_load(plan, VALUE, at(OBJECT, offsets.state), sizeof(uint32_t));
    copy_plan_mask(plan, VALUE, (uint64_t)IS_ASCII << offsets.kind_shift % 32);
    COPY_IF (plan, VALUE, COPY_IS, constant(0))
        copy_plan_set(plan, LENGTH,
                      (struct copy_operand){.index = LENGTH,
                                            .scale = sizeof(uint32_t),
                                            .offset = offsets.compact_size - offsets.ascii_size});
    copy_plan_array(plan, at(OBJECT, 0), offsets.ascii_size, LENGTH);
}

static void copy_code(const struct python *python, struct copy_plan *plan)
{
    const struct python_layout *layout = &python->layout;
    copy_plan_bytes(plan, at(CODE, 0), layout->code.header_size);
    if (!python_is_from(python, 11)) {
        copy_plan_follow(plan, OBJECT, at(CODE, layout->code.bytecode));
        copy_plan_bytes(plan, at(OBJECT, layout->object.length), PYTHON_WORD);
    }
    copy_plan_follow(plan, OBJECT, at(CODE, layout->code.name));
    copy_string(layout, plan);
    copy_plan_follow(plan, OBJECT, at(CODE, layout->code.file));
    COPY_IF_NEW (plan, OBJECT)
        copy_string(layout, plan);
    copy_plan_follow(plan, OBJECT, at(CODE, layout->code.line_table));
    copy_plan_follow(plan, LENGTH, at(OBJECT, layout->object.length));
    copy_plan_array(plan, at(OBJECT, 0), layout->bytes_data, LENGTH);
    if (layout->frame.tlbc_index) {
        copy_plan_follow(plan, OBJECT, at(CODE, layout->code.tlbc));
        copy_plan_load(plan, VALUE, at(FRAME, layout->frame.tlbc_index), sizeof(int32_t));
        copy_plan_bytes(
            plan,
            (struct copy_operand){
                .base = OBJECT, .index = VALUE, .scale = PYTHON_WORD, .offset = PYTHON_WORD},
            PYTHON_WORD);
    }
}

static void copy_frames(const struct python *python, struct copy_plan *plan)
{
    const __auto_type offsets = python->layout.frame;
    COPY_WHILE (plan, FRAME, COPY_IS_NOT, constant(0)) {
        copy_plan_follow(plan, CODE, at(FRAME, offsets.code));
        if (python_is_from(python, 14))
            copy_plan_mask(plan, CODE, python_untagged(UINT64_MAX));
        if (python_is_from(python, 12)) {
            copy_plan_load(plan, VALUE, at(FRAME, offsets.owner), 1);
            COPY_IF (plan, VALUE, COPY_IS, constant(PYTHON_OWNED_BY_C_STACK))
                copy_plan_set(plan, CODE, constant(0));
        }
        COPY_IF_NEW (plan, CODE)
            copy_code(python, plan);
        copy_plan_bytes(plan, at(FRAME, 0), python_frame_header_size(python));
        copy_plan_follow(plan, FRAME, at(FRAME, offsets.previous));
    }
}

void python_plan_copy(const struct runtime *runtime, struct copy_plan *plan)
{
    static const char *const types[] = {"PyUnicode_Type", "PyBytes_Type"};
    struct python *python = runtime->state;
    const struct python_layout *layout = &python->layout;
    find_state(python, plan);
    COPY_IF (plan, COPY_ROOT, COPY_IS_NOT, constant(0)) {
        copy_plan_bytes(plan, at(COPY_ROOT, 0), python_state_size(python));
        copy_plan_follow(plan, INTERPRETER, at(COPY_ROOT, layout->thread.interpreter));
        if (!layout->runtime.gil)
            copy_plan_bytes(plan, at(INTERPRETER, layout->interpreter.gil), PYTHON_WORD);
        find_gil(python, plan);
        copy_plan_bytes(plan, at(OBJECT, 0), layout->gil.conditions);
        for (size_t i = 0; i < COUNT_OF(types); i++)
            copy_plan_bytes(plan,
                            constant(runtime_find_export(runtime, types[i]) + layout->type.flags),
                            PYTHON_WORD);
        const struct copy_operand pointer = find_frame_pointer(layout, plan, COPY_ROOT);
        copy_plan_bytes(plan, pointer, PYTHON_WORD);
        copy_plan_follow(plan, FRAME, pointer);
        copy_frames(python, plan);
    }
}
