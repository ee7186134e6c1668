#include "libcore/unwind/runtimes/ruby/liveness.h"

#include "libcore/unwind/runtimes/ruby/object.h"

/* So many frames past `cfp` are copied, for the calls that have been made since it was read. */
enum { MARGIN = 12 };
/* A loop comes back to the same frames by chance, so one more look would prove little. */
enum { CONFIRMATIONS = 4 };

static bool fits(const struct ruby_frame *frame, const struct ruby_method *method)
{
    return method && (frame->iseq ? method->iseq == frame->iseq->body.local : method->function);
}

/*
 * A frame's environment was read later than the frame, and may be another's by then. Returns
 * whether the frame's method is right, or could be found in another way.
 */
static bool settle_method(struct ruby *ruby, struct ruby_frame *frames, size_t index)
{
    struct ruby_frame *frame = &frames[index];
    const struct ruby_position *call = &frames[index - 1].position;
    if (!ruby_frame_needs_method(ruby, frame) ||
        (fits(frame, frame->method) &&
         (frame->iseq || frame->method->called_id == call->called_id)))
        return true;
    const struct ruby_method *method = ruby_last_callee(ruby, call);
    for (size_t i = index; frame->iseq && !fits(frame, method) && i-- > 0;)
        method = frames[i].method;
    if (fits(frame, method))
        frame->method = method;
    return fits(frame, method);
}

static bool is_passed_as_block(const struct ruby_frame *frames, size_t index)
{
    for (size_t i = index; i-- > 0;)
        if (frames[i].position.block_iseq == frames[index].iseq_address)
            return true;
    return false;
}

/* An alias, a method from `define_method`, and `send` or `Proc#call`, which have no frames. */
static bool is_called_by_other_name(struct ruby *ruby, const struct ruby_position *call,
                                    const struct ruby_frame *callee)
{
    const struct ruby_layout *layout = ruby->layout;
    const struct ruby_method *method = ruby_last_callee(ruby, call);
    const bool is_block = callee->iseq->body.type == layout->iseq_type.block;
    return method &&
           (method->iseq == callee->iseq_address ||
            (!callee->is_jit && (method->type == layout->def.optimized_type ||
                                 (is_block && method->type == layout->def.bmethod_type))));
}

/* JIT code stores its pc only when it calls, so its frames do not show that they have returned. */
static bool is_explained(struct ruby *ruby, struct ruby_stack *stack, size_t index)
{
    const struct ruby_layout *layout = ruby->layout;
    struct ruby_frame *frames = stack->frames.items;
    const struct ruby_frame *caller = &frames[index - 1], *callee = &frames[index];
    const struct ruby_position *call = &caller->position;
    const bool is_past_cfp = index >= stack->depth;
    if ((caller->iseq && !call->call_data) || (is_past_cfp && (caller->is_jit || callee->is_jit)))
        return false;
    if (callee->kind == RUBY_FRAME_CFUNC)
        return call->called_id && settle_method(ruby, frames, index);
    if (!callee->iseq || callee->position.is_return ||
        !(callee->position.is_known || callee->is_jit) || !settle_method(ruby, frames, index))
        return false;
    const uint64_t type = callee->iseq->body.type;
    if (!call->called_id && type == layout->iseq_type.block)
        return is_passed_as_block(frames, index);
    if (!caller->iseq)
        return type == layout->iseq_type.method && !is_past_cfp && !callee->is_jit;
    return (type == layout->iseq_type.method &&
            ruby_symbol(ruby, call->called_id) == callee->iseq->label) ||
           is_called_by_other_name(ruby, call, callee);
}

/* Gives up as soon as the frame at `index` has changed. */
static size_t count_lasting(struct ruby *ruby, const struct ruby_stack *stack, size_t index)
{
    size_t count = stack->depth;
    for (int i = 0; i < CONFIRMATIONS && count > index; i++)
        count = ruby_count_unchanged(ruby, stack, count);
    return count;
}

/* For a frame that is neither explained nor lasting. */
static bool may_have_been_live(const struct ruby_frame *caller, const struct ruby_frame *callee)
{
    return !callee->position.is_return &&
           (!caller->iseq || (caller->position.call_data && callee->iseq));
}

bool ruby_read_running_stack(struct ruby *ruby, const struct ruby_thread *thread,
                             struct ruby_stack *stack, bool *is_torn)
{
    if (!ruby_copy_stack(ruby, thread, MARGIN, stack))
        return false;
    struct ruby_frame *frames = stack->frames.items;
    size_t live = 0, lasting = SIZE_MAX;
    for (; live < stack->frames.count; live++) {
        ruby_decode_frame(ruby, stack, &frames[live]);
        if (live == 0 || is_explained(ruby, stack, live))
            continue;
        if (live >= stack->depth)
            break;
        if (lasting == SIZE_MAX)
            lasting = count_lasting(ruby, stack, live);
        if (live >= lasting) {
            *is_torn = may_have_been_live(&frames[live - 1], &frames[live]);
            break;
        }
    }
    stack->frames.count = stack->depth = live;
    return true;
}
