#include "libcore/unwind/interleave.h"

static const struct code_module *module_of(const struct runtime *runtime, struct frame frame)
{
    const struct code_range *range =
        vec_find(item, &runtime->code->ranges, item->module->number == frame.module);
    return range ? range->module : NULL;
}

static bool is_own(const struct runtime *runtime, struct frame frame)
{
    if (frame.module == runtime->module->number)
        return true;
    const struct code_module *module =
        runtime->kind->owns_module && frame_is_in_module(frame) ? module_of(runtime, frame) : NULL;
    return module && runtime->kind->owns_module(runtime, module);
}

/* The depth if there is none. */
static size_t find_innermost_own(const struct runtime *runtime, const struct captured_stack *stack)
{
    size_t index = 0;
    while (index < stack->depth && !is_own(runtime, stack->frames[index]))
        index++;
    return index;
}

/* The native frame that has this address. One beyond all that were found is just inside the cut. */
static size_t find_native_frame(const struct captured_stack *stack, size_t from, uint64_t address)
{
    size_t index = from;
    for (size_t i = from; i < stack->depth && stack->stack_pointers[i] <= address; i++)
        if (stack->stack_pointers[i] || stack->frames[i].module == MODULE_PSEUDO)
            index = i;
    return index;
}

/* Each group of frames that one native frame runs goes just inside that one. */
static void join(const struct runtime *runtime, const struct heap_stack *heap,
                 struct captured_stack *stack)
{
    const struct heap_frame *frames = heap->frames.items;
    const size_t count = heap->frames.count;
    size_t place = find_innermost_own(runtime, stack);
    place -= place == stack->depth && captured_stack_is_cut(stack);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && !frames[end - 1].stack_address;)
            end++;
        if (frames[end - 1].stack_address)
            place = find_native_frame(stack, place, frames[end - 1].stack_address);
        if (!captured_stack_make_room(stack, place, end - first))
            return;
        for (size_t i = first; i < end; i++)
            stack->frames[place++] = frames[i].frame;
    }
    if (heap->is_cut)
        captured_stack_insert(stack, place, frame_of_pseudo(PSEUDO_CUT));
}

static void replace_native(const struct runtime *runtime, const struct heap_stack *heap,
                           struct captured_stack *stack)
{
    struct frame unseen = frame_of_pseudo(PSEUDO_NATIVE_UNSEEN);
    unseen.is_interpreter = true;
    stack->depth = 0;
    join(runtime, heap, stack);
    captured_stack_insert(stack, 0, unseen);
}

void interleave_heap_frames(struct runtime *runtime, const struct thread_snapshot *thread,
                            struct captured_stack *stack)
{
    const size_t innermost = find_innermost_own(runtime, stack);
    const bool is_one_moment = thread->moment == MOMENT_NOW || thread->heap_copies.count;
    if (!is_one_moment && thread->moment == MOMENT_PAST) {
        if (innermost < stack->depth)
            captured_stack_insert(stack, innermost, frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN));
        return;
    }
    struct heap_stack heap = {0};
    runtime->kind->read_frames(runtime, thread, stack, &heap);
    if (heap.is_torn) {
        stack->depth = 0;
        captured_stack_add(stack, frame_of_pseudo(PSEUDO_TORN), 0);
    } else if (heap.frames.count) {
        (is_one_moment || heap.is_confirmed ? join : replace_native)(runtime, &heap, stack);
    }
    vec_free(&heap.frames);
}

/* libc, or a launcher whose main() only calls the runtime's. */
static bool is_start_up_code(const struct runtime *runtime, const struct captured_stack *stack,
                             size_t index)
{
    const struct frame frame = stack->frames[index];
    const struct code_module *module = module_of(runtime, frame);
    return frame.is_interpreter ||
           (module && (module_is_libc(&module->module) || index + 1 == stack->depth));
}

void interleave_mark_interpreter(const struct runtime *runtime, struct captured_stack *stack)
{
    size_t end = stack->depth;
    while (end && !runtime_has_frame(runtime, stack->frames[end - 1]))
        end--;
    if (!end || runtime->kind->shows_own_frames)
        return;
    for (size_t i = 0; i < stack->depth; i++)
        stack->frames[i].is_interpreter |= is_own(runtime, stack->frames[i]);
    for (size_t i = end; i < stack->depth; i++)
        stack->frames[i].is_interpreter = is_start_up_code(runtime, stack, i);
}
