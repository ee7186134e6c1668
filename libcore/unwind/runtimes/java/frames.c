#include "libcore/unwind/runtimes/java/frames.h"

#include "libcore/unwind/runtimes/java/jvm.h"
#include "libcore/unwind/runtimes/java/methods.h"

#define WORD sizeof(uint64_t)

/* The registers to which the interpreter gives a meaning, by their numbers in DWARF. */
struct interpreter_registers {
    unsigned bcp;            /* the current bytecode */
    unsigned sender_sp;      /* while a method is entered: the caller's stack pointer */
    unsigned return_address; /* meanwhile, unless that is on the stack */
    unsigned leaving_sp, leaving_address; /* the same two, while a method returns */
};

static struct interpreter_registers interpreter_registers(const struct jvm *jvm)
{
    if (jvm->walk.instruction_set == INSTRUCTIONS_X86_64)
        return (struct interpreter_registers){.bcp = 13,
                                              .sender_sp = 13,
                                              .return_address = 0,
                                              .leaving_sp = 3,
                                              .leaving_address = 13};
    return (struct interpreter_registers){.bcp = 22,
                                          .sender_sp = jvm->structs.version >= 21 ? 19 : 13,
                                          .return_address = 30,
                                          .leaving_sp = 20,
                                          .leaving_address = 30};
}

static void set_registers(struct unwind_cursor *cursor, struct java_frame frame)
{
    const struct abi *abi = cursor->registers.abi;
    cursor->registers = (struct registers){.abi = abi};
    registers_set(&cursor->registers, abi->pc, frame.pc);
    registers_set(&cursor->registers, abi->sp, frame.sp);
    if (frame.fp)
        registers_set(&cursor->registers, abi->fp, frame.fp);
    cursor->after_call = true;
    cursor->guessed = false;
}

/* Adds the frames of one step, and moves on to their caller. */
static enum step take_step(const struct stack_view *view, const struct frame *frames, size_t count,
                           struct java_frame caller)
{
    struct unwind_cursor *cursor = view->cursor;
    for (size_t i = 0; i < count; i++)
        captured_stack_add(cursor->stack, frames[i],
                           frame_register(view, cursor->registers.abi->sp));
    set_registers(cursor, caller);
    return STEP_TAKEN;
}

/* For a method whose name may not be the one that it had when the stack was copied. */
static enum step take_unseen_step(const struct stack_view *view, struct java_frame caller)
{
    const struct captured_stack *stack = view->cursor->stack;
    const struct frame unseen = frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN);
    const bool is_marked =
        stack->depth && memcmp(&stack->frames[stack->depth - 1], &unseen, sizeof unseen) == 0;
    return take_step(view, &unseen, !is_marked, caller);
}

static enum step take_hidden_step(const struct stack_view *view, const char *label,
                                  struct java_frame caller)
{
    struct frame frame = runtime_label(view->jvm->runtime, label);
    frame.is_interpreter = true;
    return take_step(view, &frame, 1, caller);
}

/*
 * The caller, while the interpreter or an adapter is between two frames; or zeros. The stack is
 * being rearranged then, and the frame pointer may still be that of a frame far outside.
 */
static struct java_frame find_caller_between_frames(const struct stack_view *view,
                                                    struct java_frame frame)
{
    const struct interpreter_registers numbers = interpreter_registers(view->jvm);
    const uint64_t sender_sp = frame_register(view, numbers.sender_sp);
    const uint64_t leaving_sp = frame_register(view, numbers.leaving_sp);
    const bool has_link = view->jvm->walk.instruction_set == INSTRUCTIONS_AARCH64;
    const uint64_t top = has_link ? 0 : stack_slot(view->memory, frame.sp, 0);
    const uint64_t return_address = frame_register(view, numbers.return_address);
    const struct java_frame by_fp = frame_caller_by_fp(view, frame);
    const bool has_own_fp = by_fp.pc && frame.fp < sender_sp;
    uint32_t bci;
    /* If the link register leads to the interpreter, no compiled frame lies in between. */
    const bool is_linked = has_link && range_has(view->jvm->code.interpreter, return_address);
    if ((has_own_fp || (is_linked && frame_is_interpreted(view, frame))) &&
        frame_read_interpreted(view, frame, &bci))
        return (struct java_frame){0};
    const bool is_half_built = frame.fp - frame.sp <= -LAST_BCP_SLOT * WORD;
    const struct java_frame callers[] = {
        is_half_built && !frame_read_interpreted(view, frame, &bci)
            ? frame_caller_of_interpreted(view, frame)
            : (struct java_frame){0},
        {.pc = has_own_fp ? by_fp.pc : 0, .sp = sender_sp, .fp = by_fp.fp},
        {.pc = top, .sp = sender_sp, .fp = frame.fp},
        {.pc = return_address, .sp = sender_sp, .fp = frame.fp},
        {.pc = top, .sp = leaving_sp, .fp = frame.fp},
        {.pc = frame_register(view, numbers.leaving_address), .sp = leaving_sp, .fp = frame.fp},
    };
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        if (stack_is_just_above(callers[i].sp, frame.sp) &&
            frame_is_likely_caller(view, callers[i]))
            return callers[i];
    return (struct java_frame){0};
}

static enum step step_interpreted(const struct stack_view *view, struct java_frame frame)
{
    struct java_frame caller =
        view->cursor->after_call ? (struct java_frame){0} : find_caller_between_frames(view, frame);
    if (caller.pc)
        return take_hidden_step(view, "[Interpreter]", caller);
    const bool is_guessed = !frame.fp;
    frame.fp = frame.fp ?: frame_find_interpreted_fp(view, frame);
    caller = frame_caller_of_interpreted(view, frame);
    uint32_t bci;
    struct method *method =
        frame_is_java_caller(view, caller) ? frame_read_interpreted(view, frame, &bci) : NULL;
    if (!method)
        return STEP_FAILED;
    if (!epoch_admits(&view->jvm->epoch, method->first_seen_ns))
        return take_unseen_step(view, caller);
    /* The frame has the bytecode of its latest call, and the register that of this moment. */
    const uint64_t bcp = frame_register(view, interpreter_registers(view->jvm).bcp);
    if (bcp - method->code < method->code_size)
        bci = (uint32_t)(bcp - method->code);
    struct frame named = method_frame(view->jvm, method, bci);
    named.guessed = is_guessed;
    return take_step(view, &named, 1, caller);
}

/* How much of its frame a compiled method has at the instruction where it was interrupted. */
static struct frame_shape find_shape(const struct stack_view *view, const struct blob *blob,
                                     uint64_t pc)
{
    enum { MAX_PROLOGUE_SIZE = 512 };
    const enum instruction_set set = view->jvm->walk.instruction_set;
    struct runtime_memory *memory = view->jvm->memory;
    uint8_t code[MAX_PROLOGUE_SIZE];
    if (pc < blob->prologue.end) {
        const uint64_t size = pc - blob->prologue.start;
        return size <= sizeof code && runtime_read_cached(memory, blob->prologue.start, code, size)
                   ? shape_in_prologue(set, code, size, blob->frame_size)
                   : no_frame(set);
    }
    const size_t size = MIN(blob->extent.end - pc, (uint64_t)MAX_EPILOGUE_SIZE);
    return shape_in_body(set, code, runtime_read_cached(memory, pc, code, size) ? size : 0,
                         blob->frame_size);
}

/*
 * Between two of the compiler's records, the next is taken. With DebugNonSafepoints it describes
 * the code up to there. Otherwise it is of the next call or safepoint, and a branch may come first.
 * That may even lead into a method which this caller never calls, since all the callers of a method
 * share one profile. So the inlined frames are guesses, and end where the receiver's class decides.
 */
static enum step take_approximate_step(const struct stack_view *view, struct blob *blob,
                                       uint32_t scope, struct java_frame caller)
{
    struct jvm *jvm = view->jvm;
    const struct inlined_frames *inlined = blob_scope_frames(jvm, blob, scope);
    if (!inlined)
        return STEP_FAILED;
    runtime_notify(jvm->runtime,
                   "in running compiled Java code, the innermost lines and inlined methods are "
                   "approximate; -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints helps");
    struct frame frames[MAX_INLINED_FRAMES];
    const size_t count = blob_count_unambiguous(jvm, blob, scope);
    for (size_t i = 0; i < count; i++) {
        frames[i] = inlined->frames[inlined->count - count + i];
        frames[i].guessed = i + 1 < count;
    }
    return take_step(view, frames, count, caller);
}

static enum step step_compiled(const struct stack_view *view, struct blob *blob,
                               struct java_frame frame)
{
    const bool is_in_call = view->cursor->after_call;
    const struct frame_shape shape =
        is_in_call ? whole_frame(blob->frame_size) : find_shape(view, blob, frame.pc);
    const struct java_frame caller = frame_caller_by_shape(view, frame, shape);
    /* Its stubs for calls have no frame: the return address is into this very method. */
    if (!is_in_call && blob->kind == BLOB_NMETHOD && frame.pc >= blob->stubs) {
        const struct java_frame own =
            frame_caller_by_shape(view, frame, no_frame(view->jvm->walk.instruction_set));
        if (range_has(blob->extent, own.pc) && frame_is_likely_caller(view, own))
            return take_hidden_step(view, "[call stub]", own);
    }
    if ((is_in_call && !shape.size) || !frame_is_java_caller(view, caller))
        return STEP_FAILED;
    if (!epoch_admits(&view->jvm->epoch, blob->first_seen_ns))
        return take_unseen_step(view, caller);
    if (frame.pc < blob->prologue.end)
        return take_step(view, &blob->entry_frame, 1, caller);
    const struct pc_desc *desc = is_in_call ? frame_find_call(view, blob, frame) : NULL;
    if (!desc && shape.size == blob->frame_size) {
        desc = blob_find_pc_desc(blob, frame.pc + 1);
        if (desc && !view->jvm->structs.flags.debug_non_safepoints)
            return take_approximate_step(view, blob, desc->scope, caller);
    }
    if (!desc)
        return take_step(view, &blob->frame, 1, caller);
    const struct inlined_frames *inlined = blob_scope_frames(view->jvm, blob, desc->scope);
    return inlined ? take_step(view, inlined->frames, inlined->count, caller) : STEP_FAILED;
}

/* The barrier at a method's entry keeps a word of -1 between its frame pointer and the caller. */
static struct java_frame caller_of_stub_by_fp(const struct stack_view *view,
                                              struct java_frame frame)
{
    struct java_frame caller = frame_caller_by_fp(view, frame);
    if (caller.pc == UINT64_MAX) {
        caller.pc = stack_slot(view->memory, caller.sp, 0);
        caller.sp += WORD;
    }
    return caller;
}

static enum step step_stub(const struct stack_view *view, const struct blob *blob,
                           struct java_frame frame)
{
    const struct java_frame none = {0}, by_fp = caller_of_stub_by_fp(view, frame);
    const bool is_running = !view->cursor->after_call;
    const struct frame_shape frameless = no_frame(view->jvm->walk.instruction_set);
    /* An adapter that calls the VM keeps its stack pointer in this register meanwhile. */
    const struct java_frame saved = {
        .sp = frame_register(view, interpreter_registers(view->jvm).sender_sp), .fp = frame.fp};
    const struct java_frame callers[] = {
        blob->frame_size && by_fp.sp <= frame.sp + blob->frame_size ? by_fp : none,
        blob->frame_size ? frame_caller_by_shape(view, frame, whole_frame(blob->frame_size)) : none,
        is_running ? frame_caller_by_shape(view, frame, frameless) : none,
        is_running && stack_slot(view->memory, frame.sp, 0) == frame.fp
            ? frame_caller_by_shape(view, frame, whole_frame(2 * WORD))
            : none,
        is_running && blob->kind == BLOB_ADAPTER ? find_caller_between_frames(view, frame) : none,
        blob->kind == BLOB_ADAPTER && stack_is_just_above(saved.sp, frame.sp)
            ? frame_caller_by_shape(view, saved, frameless)
            : none,
        blob->frame_size || blob->kind == BLOB_ADAPTER ? none : by_fp,
    };
    /* While frames are deoptimised, the interpreted ones above still hold whatever lay there. */
    for (size_t i = 0; blob->kind != BLOB_UPCALL && i < COUNT_OF(callers); i++)
        if (frame_is_likely_caller(view, callers[i]) &&
            !(blob->kind == BLOB_DEOPTIMIZATION && frame_is_interpreted(view, callers[i])))
            return take_step(view, &blob->frame, 1, callers[i]);
    if (blob->kind == BLOB_UPCALL || (blob->kind == BLOB_STUB && !blob->frame_size))
        if (frame_is_native_caller(view, by_fp))
            return take_step(view, &blob->frame, 1, by_fp);
    return STEP_FAILED;
}

/*
 * A virtual thread that is mounted again gets back only its innermost frames. The outermost of
 * those returns to a stub that fetches more. The carrier's frames go on a few words further up.
 */
static enum step step_continuation(const struct stack_view *view, struct java_frame frame)
{
    enum { MAX_DISTANCE = 4096 };
    struct jvm *jvm = view->jvm;
    AUTO_VEC java_frame_list frames = {0};
    for (uint64_t size = 2 * WORD; size < MAX_DISTANCE; size += WORD) {
        const struct java_frame caller = frame_caller_by_shape(view, frame, whole_frame(size));
        frames.count = 0;
        if (frame_add_methods(jvm, view->memory, caller, &frames) &&
            strcmp(runtime_frame_function(jvm->runtime, *frames.items),
                   "jdk.internal.vm.Continuation.run") == 0) {
            const struct frame added[] = {frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN),
                                          runtime_frame(jvm->runtime,
                                                        "jdk.internal.vm.Continuation.enterSpecial",
                                                        "Continuation.java", 0)};
            jvm->walk.frozen_index = view->cursor->stack->depth;
            return take_step(view, added, COUNT_OF(added), caller);
        }
    }
    return STEP_FAILED;
}

/* The program counter is left out where it is the return address just below the frame. */
static struct java_frame read_anchor(const struct jvm *jvm, const struct memory *holder,
                                     uint64_t anchor, const struct memory *stack)
{
    const uint64_t sp = stack_slot(holder, anchor + jvm->structs.anchor.sp, 0);
    const uint64_t pc = stack_slot(holder, anchor + jvm->structs.anchor.pc, 0);
    return (struct java_frame){.pc = arch_plain_address(pc || !sp ? pc : stack_slot(stack, sp, -1)),
                               .sp = sp,
                               .fp = stack_slot(holder, anchor + jvm->structs.anchor.fp, 0)};
}

/* The VM calls Java through this stub, whose frame points to the anchor from before the call. */
static enum step step_call_stub(const struct stack_view *view, struct java_frame frame)
{
    struct jvm *jvm = view->jvm;
    const struct java_frame caller = frame_caller_by_fp(view, frame);
    const struct code_range *range = code_map_find(view->cursor->map, caller.pc);
    if (!range || range->module != jvm->runtime->module)
        return STEP_FAILED;
    /* frame::entry_frame_call_wrapper_offset, which the VM need not describe on aarch64. */
    const int wrapper_slot = jvm->walk.instruction_set == INSTRUCTIONS_X86_64 ? -6 : -8;
    const uint64_t wrapper = stack_slot(view->memory, frame.fp, wrapper_slot);
    jvm->walk.anchor =
        read_anchor(jvm, view->memory, wrapper + jvm->structs.anchor.in_call_wrapper, view->memory);
    if (jvm->walk.anchor.sp <= caller.sp)
        jvm->walk.anchor.sp = 0;
    return take_hidden_step(view, "[call_stub]", caller);
}

void frames_begin(struct jvm *jvm, const struct thread_snapshot *thread)
{
    jvm->walk =
        (struct stack_walk){.instruction_set = thread->registers.abi->link ? INSTRUCTIONS_AARCH64
                                                                           : INSTRUCTIONS_X86_64};
    const uint64_t java_thread =
        thread->moment == MOMENT_NOW ? jvm_find_java_thread(jvm, thread->inner_tid) : 0;
    const struct memory live = memory_of_runtime(jvm->memory);
    if (java_thread)
        jvm->walk.anchor =
            read_anchor(jvm, &live, java_thread + jvm->structs.thread.anchor, &thread->memory);
}

enum step frames_step(struct jvm *jvm, struct unwind_cursor *cursor)
{
    const struct stack_view view = {.jvm = jvm, .memory = cursor->memory, .cursor = cursor};
    const struct abi *abi = cursor->registers.abi;
    const struct java_frame anchor = jvm->walk.anchor;
    struct java_frame frame = {.pc = frame_register(&view, abi->pc),
                               .sp = frame_register(&view, abi->sp),
                               .fp = frame_register(&view, abi->fp)};
    const bool is_generated = code_cache_contains(&jvm->code, frame.pc);
    if (anchor.sp && cursor->after_call && (is_generated || frame.sp > anchor.sp) &&
        code_cache_contains(&jvm->code, anchor.pc))
        set_registers(cursor, frame = anchor);
    else if (!is_generated)
        return STEP_DECLINED;
    jvm->walk.anchor.sp = 0;
    jvm->walk.has_met_java = true;
    if (frame_is_interpreted(&view, frame))
        return step_interpreted(&view, frame);
    if (frame.pc == jvm->code.call_stub_return_address)
        return step_call_stub(&view, frame);
    struct blob *blob = code_cache_find(jvm, frame.pc);
    if (!blob)
        return STEP_FAILED;
    if (blob->kind == BLOB_NMETHOD || blob->kind == BLOB_NATIVE_WRAPPER)
        return step_compiled(&view, blob, frame);
    return blob->kind == BLOB_CONTINUATION ? step_continuation(&view, frame)
                                           : step_stub(&view, blob, frame);
}

void frames_resume(struct jvm *jvm, const struct thread_snapshot *thread,
                   struct captured_stack *stack)
{
    const runtime_list runtimes = {.items = &jvm->runtime, .count = 1};
    while (jvm->walk.anchor.sp && captured_stack_is_cut(stack) &&
           stack->depth < MAX_STACK_FRAMES - MAX_FRAMES_IN_STEP &&
           code_cache_contains(&jvm->code, jvm->walk.anchor.pc)) {
        struct unwind_cursor cursor = {.map = jvm->runtime->code,
                                       .runtimes = &runtimes,
                                       .thread = thread,
                                       .stack = stack,
                                       .memory = &thread->memory,
                                       .registers = thread->registers};
        set_registers(&cursor, jvm->walk.anchor);
        unwind(&cursor);
    }
}
