#include "libcore/unwind/runtimes/ruby/backtrace.h"

#include "libcore/unwind/interleave.h"
#include "libcore/unwind/runtimes/ruby/liveness.h"
#include "libcore/unwind/runtimes/ruby/placement.h"
#include "libcore/unwind/runtimes/ruby/thread.h"

/* NULL if it is unknown. */
static const char *format_label(const struct ruby *ruby, const struct ruby_frame *frame,
                                struct buffer *label)
{
    const struct ruby_iseq *iseq = frame->iseq;
    const struct ruby_method *method = frame->method;
    if (!iseq && !(method && method->function))
        return NULL;
    if (!ruby_names_classes(ruby->layout))
        return iseq ? iseq->label : method->name;
    label->size = 0;
    if (iseq && iseq->block_levels > 1)
        buffer_printf(label, "block (%u levels) in ", iseq->block_levels);
    else if (iseq && iseq->block_levels)
        buffer_add_text(label, "block in ");
    buffer_add_text(label, method ? method->class_prefix : "");
    buffer_add_text(label, iseq ? iseq->local_label : method->name);
    return buffer_text(label);
}

/* Some methods that are in Ruby for the JIT's sake pass for C, and so have their caller's line. */
static bool has_own_line(const struct ruby *ruby, const struct ruby_frame *frame)
{
    return frame->iseq && !(frame->iseq->body.builtin_attrs & ruby->layout->body.c_trace);
}

/* Whether the frame at `index` runs a rescue or ensure clause, which then stands for both. */
static bool is_joined_with_callee(const struct ruby *ruby, const struct ruby_stack *stack,
                                  size_t index)
{
    const struct ruby_layout *layout = ruby->layout;
    const struct ruby_iseq *callee =
        index + 1 < stack->frames.count ? stack->frames.items[index + 1].iseq : NULL;
    return ruby_names_classes(layout) && callee &&
           (callee->body.type == layout->iseq_type.rescue ||
            callee->body.type == layout->iseq_type.ensure);
}

/* Native code that a call had led to must not be joined with it while the callee is missing. */
static struct range find_instruction(const struct ruby_stack *stack, size_t index)
{
    const struct ruby_frame *frame = &stack->frames.items[index];
    const bool lacks_callee = index + 1 == stack->frames.count && frame->position.call_data;
    return frame->iseq && !lacks_callee ? (struct range){.start = frame->pc, .end = frame->pc + 1}
                                        : (struct range){0};
}

static void add_frames(struct ruby *ruby, const struct ruby_stack *stack, struct heap_stack *out)
{
    const struct ruby_frame *frames = stack->frames.items;
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = stack->frames.count, source = i; i-- > 0;) {
        if (frames[i].kind == RUBY_FRAME_HIDDEN)
            continue;
        if (is_joined_with_callee(ruby, stack, i)) {
            out->frames.items[out->frames.count - 1].stack_address = frames[i].stack_address;
            continue;
        }
        /* A method in C has the file and the line of the Ruby code that it was called from. */
        for (source = MIN(source, i); source > 0 && frames[source].kind != RUBY_FRAME_UNREADABLE &&
                                      !has_own_line(ruby, &frames[source]);)
            source--;
        const struct ruby_iseq *iseq = frames[source].iseq;
        const char *label = format_label(ruby, &frames[i], &text);
        const struct frame frame = label
                                       ? runtime_frame(ruby->runtime, label, iseq ? iseq->file : "",
                                                       frames[source].position.line)
                                       : frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN);
        vec_push(&out->frames, (struct heap_frame){.frame = frame,
                                                   .stack_address = frames[i].stack_address,
                                                   .instructions = find_instruction(stack, i)});
    }
}

void ruby_read_backtrace(struct runtime *runtime, const struct thread_snapshot *snapshot,
                         const struct captured_stack *native, struct heap_stack *out)
{
    struct ruby *ruby = runtime->state;
    const struct ruby_thread *thread =
        snapshot->heap_copies.count ? ruby_take_copied_thread(ruby, snapshot->heap_copies.root)
                                    : ruby_find_thread(ruby, snapshot->inner_tid, native);
    CLEANUP(ruby_stack_free) struct ruby_stack stack = {0};
    if (!thread)
        return;
    out->is_torn = !(interleave_is_one_moment(snapshot)
                         ? ruby_read_stack(ruby, thread, &stack)
                         : ruby_read_running_stack(ruby, thread, &stack, &out->is_top_torn));
    if (out->is_torn || !stack.frames.count)
        return;
    ruby_place_frames(ruby, &stack, native);
    out->is_confirmed = !out->is_top_torn && ruby_is_in_cfunc_from_jit(ruby, &stack, native);
    out->is_cut = stack.is_cut;
    add_frames(ruby, &stack, out);
}
