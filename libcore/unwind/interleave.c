#include "libcore/unwind/interleave.h"

#include <sys/resource.h>

/* The depth if there is none. */
static size_t find_innermost_own(const struct runtime *runtime, const struct captured_stack *stack)
{
    size_t index = 0;
    while (index < stack->depth && !runtime_owns_frame(runtime, stack->frames[index]))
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

/* Where the stack is too deep, its outermost native frames give way. */
static bool make_room(struct captured_stack *stack, size_t place, size_t count)
{
    if (stack->depth + count >= MAX_CAPTURED_FRAMES && place + count + 2 <= MAX_CAPTURED_FRAMES) {
        stack->depth = MAX_CAPTURED_FRAMES - count - 2;
        captured_stack_add(stack, frame_of_pseudo(PSEUDO_CUT), 0);
    }
    return captured_stack_make_room(stack, place, count);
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
        if (!make_room(stack, place, end - first))
            return;
        for (size_t i = first; i < end; i++)
            stack->frames[place++] = frames[i].frame;
    }
    if (heap->is_cut) {
        captured_stack_insert(stack, place, frame_of_pseudo(PSEUDO_CUT));
        return;
    }
    /* None of the program's frames is missing, as where the native ones end at a fiber's start. */
    while (place < stack->depth && runtime_owns_frame(runtime, stack->frames[place]))
        place++;
    if (place + 1 == stack->depth && captured_stack_is_cut(stack))
        stack->frames[place].is_interpreter = true;
}

/* Whether a word that the frame takes back from the stack after its call is in a range. */
static bool reloads(const struct runtime *runtime, const struct memory *stack_copy,
                    struct frame frame, const struct registers *registers, struct range values)
{
    const struct abi *abi = registers->abi;
    uint8_t code[RELOADS_SIZE] = {0};
    struct frame_slot slots[MAX_RELOADS];
    if (frame.module == runtime->module->number)
        image_read(runtime->module->image, frame.offset + 1, code, sizeof code);
    for (size_t i = arch_find_reloads(code, slots); i-- > 0;) {
        const unsigned base = slots[i].is_from_fp ? abi->fp : abi->sp;
        uint64_t word;
        if (registers_has(registers, base) &&
            memory_read_word(stack_copy, abi, registers->values[base] + (uint64_t)slots[i].offset,
                             &word) &&
            range_has(values, word))
            return true;
    }
    return false;
}

/* Whether a native frame had the instruction pointer of that line. */
static bool was_running(const struct runtime *runtime, const struct thread_snapshot *thread,
                        const struct captured_stack *stack, size_t index, struct range instructions)
{
    const struct registers *registers = interleave_registers(runtime, stack->stack_pointers[index]);
    if (!registers || !instructions.end)
        return false;
    for (unsigned i = 0; i < registers->abi->register_count; i++)
        if (registers_has(registers, i) && range_has(instructions, registers->values[i]))
            return true;
    return reloads(runtime, &thread->memory, stack->frames[index], registers, instructions);
}

/* The frames of the interpreter's loop all have one size, also in its parts that have no symbol. */
static bool is_loop(const struct runtime *runtime, const struct captured_stack *stack, size_t index,
                    size_t known_loop)
{
    return known_loop < stack->depth && runtime_owns_frame(runtime, stack->frames[index]) &&
           interleave_frame_size(stack, index) == interleave_frame_size(stack, known_loop);
}

/*
 * Whether the native frames from `first` to just inside `loop` may be shown as called from the line
 * that `loop` runs now. Another loop among them ran frames that have since returned.
 */
static bool fit_under_line(const struct runtime *runtime, const struct captured_stack *stack,
                           size_t first, size_t loop, bool is_on_same_line)
{
    for (size_t i = first; i < loop; i++)
        if (is_loop(runtime, stack, i, loop) ||
            !(is_on_same_line || runtime_owns_frame(runtime, stack->frames[i])))
            return false;
    return true;
}

/* How many of a recent sample's innermost native frames may not be joined with the heap frames. */
static size_t count_outdated(const struct runtime *runtime, const struct thread_snapshot *thread,
                             const struct heap_stack *heap, const struct captured_stack *stack)
{
    const struct heap_frame *frames = heap->frames.items;
    size_t outer = stack->depth;
    bool is_outer_on_line = true;
    for (size_t end = heap->frames.count, first; end > 0; end = first) {
        for (first = end - 1; first > 0 && !frames[first - 1].stack_address;)
            first--;
        const size_t loop = frames[end - 1].stack_address
                                ? find_native_frame(stack, 0, frames[end - 1].stack_address)
                                : find_innermost_own(runtime, stack);
        if (first && loop + 1 == outer && outer == stack->depth && captured_stack_is_cut(stack))
            continue;
        size_t top = first;
        while (top + 1 < end && !frames[top].instructions.end)
            top++;
        if (loop >= outer || !runtime_owns_frame(runtime, stack->frames[loop]))
            return outer;
        const bool is_on_line = was_running(runtime, thread, stack, loop, frames[top].instructions);
        if (!(is_on_line || is_loop(runtime, stack, loop, outer)) ||
            (outer < stack->depth &&
             !fit_under_line(runtime, stack, loop + 1, outer, is_outer_on_line)))
            return outer;
        outer = loop;
        is_outer_on_line = is_on_line;
    }
    return is_outer_on_line && !heap->is_top_torn && fit_under_line(runtime, stack, 0, outer, true)
               ? 0
               : outer;
}

static void drop_innermost(struct captured_stack *stack, size_t count)
{
    stack->depth -= count;
    memmove(stack->frames, stack->frames + count, stack->depth * sizeof *stack->frames);
    memmove(stack->stack_pointers, stack->stack_pointers + count,
            stack->depth * sizeof *stack->stack_pointers);
}

static long count_own_preemptions(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_nivcsw : 0;
}

/*
 * A frame is read before its function's name. If we are preempted in between, the function may be
 * freed meanwhile, and another be given its address.
 */
static void read_running_frames(struct runtime *runtime, const struct thread_snapshot *thread,
                                const struct captured_stack *stack, struct heap_stack *heap)
{
    enum { ATTEMPTS = 4 };
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        const long preemptions = count_own_preemptions();
        runtime->kind->read_frames(runtime, thread, stack, heap);
        if (count_own_preemptions() == preemptions)
            return;
        vec_free(&heap->frames);
        *heap = (struct heap_stack){0};
        runtime_forget_all(runtime->memory);
    }
    heap->is_torn = true;
}

void interleave_heap_frames(struct runtime *runtime, const struct thread_snapshot *thread,
                            struct captured_stack *stack)
{
    const size_t innermost = find_innermost_own(runtime, stack);
    const bool is_one_moment = interleave_is_one_moment(thread);
    if (!is_one_moment && thread->moment == MOMENT_PAST) {
        if (innermost < stack->depth)
            captured_stack_insert(stack, innermost, frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN));
        return;
    }
    struct heap_stack heap = {0};
    /* Each read by a helper process can cost us the CPU. */
    if (is_one_moment || runtime->memory->source.read)
        runtime->kind->read_frames(runtime, thread, stack, &heap);
    else
        read_running_frames(runtime, thread, stack, &heap);
    if (heap.is_torn) {
        stack->depth = 0;
        captured_stack_add(stack, frame_of_pseudo(PSEUDO_TORN), 0);
    } else if (heap.frames.count) {
        const size_t outdated =
            is_one_moment || heap.is_confirmed ? 0 : count_outdated(runtime, thread, &heap, stack);
        struct frame mark = frame_of_pseudo(heap.is_top_torn ? PSEUDO_TORN : PSEUDO_NATIVE_UNSEEN);
        mark.is_interpreter = !heap.is_top_torn;
        drop_innermost(stack, outdated);
        join(runtime, &heap, stack);
        if (outdated || heap.is_top_torn)
            captured_stack_insert(stack, 0, mark);
    }
    vec_free(&heap.frames);
}

static bool is_in_libc(const struct runtime *runtime, struct frame frame)
{
    const struct code_module *module = runtime_module_of(runtime, frame);
    return module && module_is_libc(&module->module);
}

/* libc, the program's entry point, or a launcher's main() that only calls the runtime's. */
static bool is_start_up_code(const struct runtime *runtime, const struct captured_stack *stack,
                             size_t index)
{
    const struct frame *frame = &stack->frames[index], *entry = &stack->frames[stack->depth - 1];
    if (frame->is_interpreter || is_in_libc(runtime, *frame))
        return true;
    return frame_is_in_module(*frame) && frame->module == entry->module &&
           (frame == entry ||
            (runtime_owns_frame(runtime, frame[-1]) && is_in_libc(runtime, frame[1])));
}

void interleave_mark_interpreter(const struct runtime *runtime, struct captured_stack *stack)
{
    size_t end = stack->depth;
    while (end && !runtime_has_frame(runtime, stack->frames[end - 1]))
        end--;
    if (!end || runtime->kind->shows_own_frames)
        return;
    for (size_t i = 0; i < stack->depth; i++)
        stack->frames[i].is_interpreter |= runtime_owns_frame(runtime, stack->frames[i]);
    for (size_t i = end; i < stack->depth; i++)
        stack->frames[i].is_interpreter = is_start_up_code(runtime, stack, i);
}
