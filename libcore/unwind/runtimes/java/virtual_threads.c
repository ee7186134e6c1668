#include "libcore/unwind/runtimes/java/virtual_threads.h"

#include <inttypes.h>

#include "libcore/unwind/runtimes/java/jvm.h"

#define WORD sizeof(uint64_t)

static bool is_function(const struct jvm *jvm, struct frame frame, const char *name)
{
    return strcmp(runtime_frame_function(jvm->runtime, frame), name) == 0;
}

/*
 * A StackChunk holds frames as a stack does, after its fields. What pointed into the stack is
 * there a count of words from the place of the pointer, or from the frame pointer.
 */
static bool read_chunk(struct jvm *jvm, uint64_t chunk, java_frame_list *out)
{
    const int locals_slot = jvm->walk.instruction_set == INSTRUCTIONS_X86_64 ? -7 : -8;
    const struct memory memory = memory_of_runtime(jvm->memory);
    const uint64_t start = object_end(jvm, chunk);
    const uint64_t end = start + object_get(jvm, chunk, CHUNK_BOTTOM) * WORD;
    /* The interpreter extends its caller's frame from `sp` down to `top`. */
    uint64_t top = start + object_get(jvm, chunk, CHUNK_SP) * WORD, sp = top;
    while (top + 2 * WORD < end) {
        struct java_frame frame = {.pc = arch_plain_address(stack_slot(&memory, top, -1)),
                                   .sp = sp,
                                   .fp = top + (stack_slot(&memory, top, -2) - 2) * WORD};
        const bool is_interpreted = range_has(jvm->code.interpreter, frame.pc);
        frame.sp = is_interpreted ? top : sp;
        if (out->count > MAX_STACK_FRAMES || !frame_add_methods(jvm, &memory, frame, out))
            return false;
        if (!is_interpreted) {
            top = sp += code_cache_find(jvm, frame.pc)->frame_size;
        } else if (frame.fp + (stack_slot(&memory, frame.fp, locals_slot) + 1) * WORD < end) {
            top = frame.fp + 2 * WORD;
            sp = frame.fp + stack_slot(&memory, frame.fp, SLOT_SENDER_SP) * WORD;
        } else {
            break;
        }
    }
    return true;
}

/* They take the place of the mark, provided that they reach the start of the virtual thread. */
static void add_frozen_frames(struct jvm *jvm, uint64_t virtual_thread,
                              struct captured_stack *stack)
{
    enum { MAX_CHUNKS = 256 };
    const size_t index = jvm->walk.frozen_index;
    AUTO_VEC java_frame_list frames = {0};
    uint64_t chunk = object_get(jvm, object_get(jvm, virtual_thread, VIRTUAL_THREAD_CONTINUATION),
                                CONTINUATION_TAIL);
    for (size_t i = 0; chunk; i++, chunk = object_get(jvm, chunk, CHUNK_PARENT))
        if (i == MAX_CHUNKS || !read_chunk(jvm, chunk, &frames))
            return;
    if (frames.count &&
        is_function(jvm, frames.items[frames.count - 1], "jdk.internal.vm.Continuation.enter") &&
        captured_stack_make_room(stack, index, frames.count - 1))
        memcpy(stack->frames + index, frames.items, frames.count * sizeof *frames.items);
}

/* Only a blocked one is named: a profile of running ones would have a branch for each. */
static struct frame make_label(struct jvm *jvm, uint64_t virtual_thread)
{
    AUTO_BUFFER struct buffer label = {0};
    AUTO_BUFFER struct buffer name = {0};
    buffer_add_text(&label, "[virtual thread");
    if (virtual_thread)
        buffer_printf(&label, " #%" PRIu64, object_get(jvm, virtual_thread, THREAD_ID));
    object_add_string(jvm, object_get(jvm, virtual_thread, THREAD_NAME), RUNTIME_NAME_SIZE, &name);
    buffer_printf(&label, "%s%s]", name.size ? " " : "", buffer_text(&name));
    return runtime_label(jvm->runtime, buffer_text(&label));
}

void virtual_thread_complete(struct jvm *jvm, const struct thread_snapshot *thread,
                             struct captured_stack *stack)
{
    if (!jvm->structs.thread.vthread)
        return;
    const uint64_t virtual_thread =
        thread->moment == MOMENT_NOW
            ? jvm_mounted_thread(jvm, jvm_find_java_thread(jvm, thread->inner_tid))
            : 0;
    if (virtual_thread && jvm->walk.frozen_index && jvm->walk.frozen_index < stack->depth)
        add_frozen_frames(jvm, virtual_thread, stack);
    for (size_t i = stack->depth; i-- > 0;)
        if (is_function(jvm, stack->frames[i], "jdk.internal.vm.Continuation.enterSpecial")) {
            captured_stack_insert(stack, i + 1, make_label(jvm, virtual_thread));
            break;
        }
}
