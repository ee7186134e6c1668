#include "libcore/unwind/runtimes/perl/caller.h"

#include "libcore/unwind/interleave.h"
#include "libcore/unwind/runtimes/perl/ops.h"
#include "libcore/unwind/runtimes/perl/statements.h"

enum { MAX_TRIES = 6 };

static bool is_own(const struct runtime *runtime, struct frame frame)
{
    return frame.module == runtime->module->number;
}

/* The first native frame from `index` on that is the loop over ops, or the depth. */
static size_t find_runops(const struct runtime *runtime, const struct captured_stack *native,
                          size_t index)
{
    const struct perl *perl = runtime->state;
    return interleave_find_frame(runtime, native, index, perl->runops);
}

/* The same for one that an entry function or XS code has started. */
static size_t find_entry(const struct runtime *runtime, const struct captured_stack *native,
                         size_t index)
{
    const struct perl *perl = runtime->state;
    for (; (index = find_runops(runtime, native, index)) + 1 < native->depth; index++) {
        const struct frame caller = native->frames[index + 1];
        if (!is_own(runtime, caller))
            return index;
        for (size_t i = 0; i < PERL_ENTRY_FUNCTIONS; i++)
            if (range_has(perl->entry_functions[i], caller.offset))
                return index;
    }
    return native->depth;
}

/* Returns whether both had the same number of entries. */
static bool place_frames(const struct runtime *runtime, const struct perl_call *calls,
                         const struct captured_stack *native, struct heap_stack *out)
{
    size_t place = find_entry(runtime, native, 0);
    for (size_t i = 0; i < out->frames.count; i++) {
        uint64_t *address = &out->frames.items[i].stack_address;
        if (!calls[i].is_entered_from_c)
            continue;
        if (place == native->depth) {
            *address = captured_stack_is_cut(native) ? UINT64_MAX : 0;
            /* The main program has no loop while it is compiled, nor in another thread. */
            if (calls[i].kind != PERL_CALL_MAIN)
                return false;
        } else {
            *address = native->stack_pointers[place];
            place = find_entry(runtime, native, place + 1);
        }
    }
    return place == native->depth;
}

/* Whether the return address into a frame of the sample is still on the thread's stack. */
static bool is_still_called(struct runtime *runtime, const struct thread_snapshot *thread,
                            const struct captured_stack *native, size_t index)
{
    const uint64_t *pointers = native->stack_pointers;
    if (!index || !pointers[index] || !pointers[index - 1])
        return false;
    const struct abi *abi = thread->registers.abi;
    const uint64_t slot =
        abi->link ? pointers[index - 1] + abi->word_size : pointers[index] - abi->word_size;
    uint64_t then;
    return memory_read_word(&thread->memory, abi, slot, &then) &&
           then == runtime_word(runtime->memory, slot);
}

/*
 * Whether the code at `foreign` was called by the kind of op that runs now. A return address may be
 * left over from an earlier call, but the op that enters a sub in Perl is over at once.
 */
static bool is_in_same_op(struct runtime *runtime, const struct thread_snapshot *thread,
                          const struct captured_stack *native, size_t foreign, uint64_t interpreter,
                          uint64_t op)
{
    const struct perl_layout *layout = perl_layout(runtime);
    const size_t callee = find_runops(runtime, native, 0) - 1;
    const struct code_extent *function =
        foreign < callee ? image_function_at(runtime->module->image, native->frames[callee].offset)
                         : NULL;
    uint64_t later;
    if (!function || runtime->load_address + function->start !=
                         runtime_word(runtime->memory, op + layout->op.ppaddr))
        return false;
    return perl_op_type(runtime, op) != layout->op.entersub_type ||
           (is_still_called(runtime, thread, native, foreign) &&
            runtime_read(runtime->memory, interpreter + layout->interpreter.op, &later,
                         sizeof later) &&
            later == op);
}

/*
 * Whether a recent sample was taken in the same XS functions as the thread is in now, and in the
 * same kind of op. Perl keeps no op in a register, so that is all the evidence that there is.
 */
static bool is_in_same_native_code(struct runtime *runtime, const struct thread_snapshot *thread,
                                   const struct captured_stack *native, uint64_t interpreter,
                                   uint64_t op)
{
    const size_t runops = find_runops(runtime, native, 0);
    size_t foreign = runops;
    for (size_t i = 0; i < runops; i++)
        if (!is_own(runtime, native->frames[i]))
            foreign = i;
    if (foreign < runops && !is_in_same_op(runtime, thread, native, foreign, interpreter, op))
        return false;
    const size_t last = native->depth;
    for (size_t i = runops + 1; i < last; i++)
        if (frame_is_in_module(native->frames[i]) && !is_own(runtime, native->frames[i]) &&
            find_runops(runtime, native, i) < last && !is_still_called(runtime, thread, native, i))
            return false;
    return runops < last;
}

/* A context counts before it is filled in, and a sub before it has come to a statement. */
static void drop_unstarted_call(struct runtime *runtime, struct perl_calls *list)
{
    struct perl_call *calls = list->calls.items;
    struct frame frame;
    if (list->calls.count < 2 || perl_find_frame(runtime, &calls[0], true, &frame))
        return;
    struct perl_call caller = calls[1];
    caller.cop = calls[0].cop;
    caller.op = calls[0].op;
    if (perl_find_frame(runtime, &caller, true, &frame)) {
        vec_remove(&list->calls, 0);
        calls[0] = caller;
    }
}

/*
 * Returns whether all the calls belong together. `curcop` is read a moment before the contexts, so
 * the innermost frame may lack its line. If the thread stood still, the others may too.
 */
static bool name_calls(struct runtime *runtime, uint64_t interpreter, const struct perl_calls *list,
                       bool is_one_moment, struct heap_stack *out)
{
    out->frames.count = 0;
    for (size_t i = 0; i < list->calls.count; i++) {
        const struct perl_call *call = &list->calls.items[i];
        struct frame frame;
        if (!perl_find_frame(runtime, call, i == 0, &frame) &&
            !((i == 0 || is_one_moment) &&
              perl_find_frame_without_line(runtime, interpreter, call, &frame)))
            return false;
        vec_push(&out->frames, (struct heap_frame){.frame = frame});
    }
    return !list->is_cut || list->calls.count;
}

static void read_callers(struct runtime *runtime, const struct thread_snapshot *thread,
                         uint64_t interpreter, const struct captured_stack *native,
                         struct heap_stack *out)
{
    const bool is_one_moment = interleave_is_one_moment(thread);
    struct perl_calls list = {0};
    bool is_whole = false;
    for (unsigned tries = 0; !is_whole && tries < (is_one_moment ? 1 : MAX_TRIES); tries++) {
        perl_read_contexts(runtime, interpreter, &list);
        if (is_one_moment)
            drop_unstarted_call(runtime, &list);
        is_whole = name_calls(runtime, interpreter, &list, is_one_moment, out);
    }
    out->is_torn = !is_whole && !is_one_moment;
    out->is_cut = !is_whole || list.is_cut;
    if (!out->is_torn && out->frames.count)
        out->is_confirmed =
            place_frames(runtime, list.calls.items, native, out) && !is_one_moment &&
            is_in_same_native_code(runtime, thread, native, interpreter, list.calls.items->op);
    vec_free(&list.calls);
}

void perl_read_callers(struct runtime *runtime, const struct thread_snapshot *thread,
                       const struct captured_stack *native, struct heap_stack *out)
{
    const uint64_t interpreter =
        runtime_is_on_stack(runtime, native) || captured_stack_is_cut(native)
            ? perl_find_interpreter(runtime, thread, native)
            : 0;
    if (interpreter)
        read_callers(runtime, thread, interpreter, native, out);
    if (!out->frames.count && find_runops(runtime, native, 0) < native->depth) {
        vec_push(&out->frames,
                 (struct heap_frame){.frame = frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN)});
        out->is_confirmed = true;
        out->is_cut = false;
    }
}
