#include "libcore/unwind/runtimes/java/frames.h"

#include "libcore/base/text.h"
#include "libcore/unwind/runtimes/java/jvm.h"
#include "libcore/unwind/runtimes/java/methods.h"

#define WORD sizeof(uint64_t)

/* A word of the stack that points further than this is taken to be no part of the same frame. */
enum { MAX_FRAME_SIZE = 1 << 16 };
enum { FIRST_BCP_SLOT = -7, LAST_BCP_SLOT = -9 };

/* One step's view of the thread. */
struct stepper {
    struct jvm *jvm;
    const struct memory *memory;
    struct unwind_cursor *cursor; /* NULL for frames that are on no thread's stack */
};

/* The registers to which the interpreter gives a meaning, by their numbers in DWARF. */
struct interpreter_registers {
    unsigned bcp;            /* the current bytecode */
    unsigned sender_sp;      /* while a method is entered: the caller's stack pointer */
    unsigned return_address; /* meanwhile, unless that is on the stack */
    unsigned leaving_sp;     /* on x86, while one returns: the same. `bcp` then has the address. */
};

static struct interpreter_registers interpreter_registers(const struct jvm *jvm)
{
    if (jvm->walk.instruction_set == INSTRUCTIONS_X86_64)
        return (struct interpreter_registers){
            .bcp = 13, .sender_sp = 13, .return_address = 0, .leaving_sp = 3};
    return (struct interpreter_registers){.bcp = 22,
                                          .sender_sp = jvm->structs.version >= 21 ? 19 : 13,
                                          .return_address = 30,
                                          .leaving_sp = MAX_REGISTERS};
}

static uint64_t register_value(const struct stepper *stepper, unsigned number)
{
    const struct registers *registers = &stepper->cursor->registers;
    return registers_has(registers, number) ? registers->values[number] : 0;
}

uint64_t stack_slot(const struct memory *memory, uint64_t base, int64_t slot)
{
    uint64_t word;
    return memory->read(memory->context, base + (uint64_t)slot * WORD, &word, WORD) ? word : 0;
}

static bool is_just_above(uint64_t address, uint64_t sp)
{
    return address - sp < MAX_FRAME_SIZE && address % WORD == 0;
}

static bool is_interpreted(const struct stepper *stepper, struct java_frame frame)
{
    return range_has(stepper->jvm->code.interpreter, frame.pc);
}

static struct java_frame caller_by_shape(const struct stepper *stepper, struct java_frame frame,
                                         struct frame_shape shape)
{
    const uint64_t sp = frame.sp + shape.size;
    const uint64_t pc = shape.has_return_address
                            ? stack_slot(stepper->memory, sp, -1)
                            : register_value(stepper, stepper->cursor->registers.abi->link);
    return (struct java_frame){.pc = arch_plain_address(pc),
                               .sp = sp,
                               .fp = shape.has_fp ? stack_slot(stepper->memory, sp, -2) : frame.fp};
}

static struct java_frame caller_by_fp(const struct stepper *stepper, struct java_frame frame)
{
    return is_just_above(frame.fp, frame.sp)
               ? caller_by_shape(stepper, (struct java_frame){.sp = frame.fp},
                                 whole_frame(2 * WORD))
               : (struct java_frame){0};
}

/* The interpreter extends its caller's frame by the locals, and notes where that ended before. */
static struct java_frame caller_of_interpreted(const struct stepper *stepper,
                                               struct java_frame frame)
{
    struct java_frame caller = caller_by_fp(stepper, frame);
    caller.sp = stack_slot(stepper->memory, frame.fp, SLOT_SENDER_SP);
    return caller.sp > frame.fp && is_just_above(caller.sp, frame.fp) ? caller
                                                                      : (struct java_frame){0};
}

/*
 * The method of an interpreted frame, or NULL if the frame is not sound. The slot of its bytecode
 * pointer is not described, and differs between CPUs and updates. It is the one of three that
 * points into the method. During a collection, Java 8 has the index there.
 */
static struct method *read_interpreted(const struct stepper *stepper, struct java_frame frame,
                                       uint32_t *bci)
{
    if (!is_just_above(frame.fp + FIRST_BCP_SLOT * WORD, frame.sp))
        return NULL;
    struct method *method =
        method_at(stepper->jvm, stack_slot(stepper->memory, frame.fp, SLOT_METHOD));
    *bci = UNKNOWN_BCI;
    if (!method || method->is_native)
        return method;
    for (int slot = FIRST_BCP_SLOT; slot >= LAST_BCP_SLOT; slot--) {
        const uint64_t bcp = stack_slot(stepper->memory, frame.fp, slot);
        const bool is_index =
            stepper->jvm->structs.version == 8 && slot == FIRST_BCP_SLOT && bcp < method->code_size;
        if (is_index || bcp - method->code < method->code_size) {
            *bci = (uint32_t)(is_index ? bcp : bcp - method->code);
            return method;
        }
    }
    return NULL;
}

/* /proc does not show the frame pointer. The nearest sound frame above is the innermost. */
static uint64_t find_interpreted_fp(const struct stepper *stepper, struct java_frame frame)
{
    enum { MAX_DISTANCE = 4096 };
    uint32_t bci;
    for (frame.fp = frame.sp; frame.fp - frame.sp < MAX_DISTANCE; frame.fp += WORD)
        if (code_cache_contains(&stepper->jvm->code, caller_of_interpreted(stepper, frame).pc) &&
            read_interpreted(stepper, frame, &bci))
            return frame.fp;
    return 0;
}

/* A frame that is to be deoptimised returns to a handler, and keeps its true address in a slot. */
static uint64_t original_pc(const struct stepper *stepper, const struct blob *blob,
                            struct java_frame frame)
{
    return frame.pc == blob->deopt_handlers[0] || frame.pc == blob->deopt_handlers[1]
               ? arch_plain_address(stack_slot(stepper->memory, frame.sp + blob->orig_pc_offset, 0))
               : frame.pc;
}

/* The record of the call that a compiled frame is in, or NULL. */
static const struct pc_desc *find_call(const struct stepper *stepper, const struct blob *blob,
                                       struct java_frame frame)
{
    const uint64_t pc = original_pc(stepper, blob, frame);
    const struct pc_desc *desc = blob_find_pc_desc(blob, pc);
    return desc && desc->pc == pc ? desc : NULL;
}

/* Whether a Java method can return there. */
static bool is_java_caller(const struct stepper *stepper, struct java_frame frame)
{
    uint32_t bci;
    if (is_interpreted(stepper, frame))
        return frame.fp ? read_interpreted(stepper, frame, &bci) != NULL
                        : find_interpreted_fp(stepper, frame) != 0;
    if (frame.pc == stepper->jvm->code.call_stub_return_address)
        return true;
    const struct blob *blob = code_cache_find(stepper->jvm, frame.pc);
    return blob && (blob->kind == BLOB_NMETHOD
                        ? find_call(stepper, blob, frame) != NULL
                        : blob->kind == BLOB_NATIVE_WRAPPER || blob->kind == BLOB_CONTINUATION ||
                              blob->kind == BLOB_UPCALL);
}

static bool follows_call(const struct stepper *stepper, uint64_t pc)
{
    uint8_t code[CALL_SIZE];
    return runtime_read_cached(stepper->jvm->memory, pc - CALL_SIZE, code, sizeof code) &&
           arch_call_before(code, &(int64_t){0}) != CALL_NONE;
}

/*
 * For a caller that is only one of several possible. Compiled code keeps no record of a call that
 * cannot reach a safepoint, so there the next frame has to bear it out.
 */
static bool is_likely_caller(const struct stepper *stepper, struct java_frame frame)
{
    const struct blob *blob =
        is_interpreted(stepper, frame) ? NULL : code_cache_find(stepper->jvm, frame.pc);
    if (!blob || (blob->kind != BLOB_NMETHOD && blob->kind != BLOB_NATIVE_WRAPPER))
        return (!blob || blob->kind != BLOB_CONTINUATION) && is_java_caller(stepper, frame);
    return (find_call(stepper, blob, frame) || follows_call(stepper, frame.pc)) &&
           is_java_caller(stepper, caller_by_shape(stepper, frame, whole_frame(blob->frame_size)));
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
static enum step take_step(const struct stepper *stepper, const struct frame *frames, size_t count,
                           struct java_frame caller)
{
    struct unwind_cursor *cursor = stepper->cursor;
    for (size_t i = 0; i < count; i++)
        captured_stack_add(cursor->stack, frames[i],
                           register_value(stepper, cursor->registers.abi->sp));
    set_registers(cursor, caller);
    return STEP_TAKEN;
}

/* For a method whose name may not be the one that it had when the stack was copied. */
static enum step take_unseen_step(const struct stepper *stepper, struct java_frame caller)
{
    const struct captured_stack *stack = stepper->cursor->stack;
    const struct frame unseen = frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN);
    const bool is_marked =
        stack->depth && memcmp(&stack->frames[stack->depth - 1], &unseen, sizeof unseen) == 0;
    return take_step(stepper, &unseen, !is_marked, caller);
}

static enum step take_hidden_step(const struct stepper *stepper, const char *label,
                                  struct java_frame caller)
{
    struct frame frame = runtime_label(stepper->jvm->runtime, label);
    frame.is_interpreter = true;
    return take_step(stepper, &frame, 1, caller);
}

/*
 * The caller, while the interpreter or an adapter is between two frames; or zeros. The stack is
 * being rearranged then, and the frame pointer may still be that of a frame far outside.
 */
static struct java_frame find_caller_between_frames(const struct stepper *stepper,
                                                    struct java_frame frame)
{
    const struct interpreter_registers numbers = interpreter_registers(stepper->jvm);
    const uint64_t sender_sp = register_value(stepper, numbers.sender_sp);
    const uint64_t leaving_sp = register_value(stepper, numbers.leaving_sp);
    const uint64_t top = stack_slot(stepper->memory, frame.sp, 0);
    const struct java_frame by_fp = caller_by_fp(stepper, frame);
    const bool has_own_fp = by_fp.pc && frame.fp < sender_sp;
    uint32_t bci;
    if (has_own_fp && read_interpreted(stepper, frame, &bci))
        return (struct java_frame){0};
    const bool is_half_built = frame.fp - frame.sp <= -LAST_BCP_SLOT * WORD;
    const struct java_frame callers[] = {
        is_half_built && !read_interpreted(stepper, frame, &bci)
            ? caller_of_interpreted(stepper, frame)
            : (struct java_frame){0},
        {.pc = has_own_fp ? by_fp.pc : 0, .sp = sender_sp, .fp = by_fp.fp},
        {.pc = top, .sp = sender_sp, .fp = frame.fp},
        {.pc = register_value(stepper, numbers.return_address), .sp = sender_sp, .fp = frame.fp},
        {.pc = top, .sp = leaving_sp, .fp = frame.fp},
        {.pc = register_value(stepper, numbers.bcp), .sp = leaving_sp, .fp = frame.fp},
    };
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        if (is_just_above(callers[i].sp, frame.sp) && is_likely_caller(stepper, callers[i]))
            return callers[i];
    return (struct java_frame){0};
}

static enum step step_interpreted(const struct stepper *stepper, struct java_frame frame)
{
    struct java_frame caller = stepper->cursor->after_call
                                   ? (struct java_frame){0}
                                   : find_caller_between_frames(stepper, frame);
    if (caller.pc)
        return take_hidden_step(stepper, "[Interpreter]", caller);
    const bool is_guessed = !frame.fp;
    frame.fp = frame.fp ?: find_interpreted_fp(stepper, frame);
    caller = caller_of_interpreted(stepper, frame);
    uint32_t bci;
    struct method *method =
        is_java_caller(stepper, caller) ? read_interpreted(stepper, frame, &bci) : NULL;
    if (!method)
        return STEP_FAILED;
    if (!epoch_admits(&stepper->jvm->epoch, method->first_seen_ns))
        return take_unseen_step(stepper, caller);
    /* The frame has the bytecode of its latest call, and the register that of this moment. */
    const uint64_t bcp = register_value(stepper, interpreter_registers(stepper->jvm).bcp);
    if (bcp - method->code < method->code_size)
        bci = (uint32_t)(bcp - method->code);
    struct frame named = method_frame(stepper->jvm, method, bci);
    named.guessed = is_guessed;
    return take_step(stepper, &named, 1, caller);
}

/* How much of its frame a compiled method has at the instruction where it was interrupted. */
static struct frame_shape find_shape(const struct stepper *stepper, const struct blob *blob,
                                     uint64_t pc)
{
    enum { MAX_PROLOGUE_SIZE = 512 };
    const enum instruction_set set = stepper->jvm->walk.instruction_set;
    struct runtime_memory *memory = stepper->jvm->memory;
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

/* Between two of the compiler's records, the next is taken: it describes the code up to there. */
static const struct pc_desc *find_next_record(const struct stepper *stepper,
                                              const struct blob *blob, uint64_t pc)
{
    if (blob->kind == BLOB_NMETHOD && !stepper->jvm->structs.flags.debug_non_safepoints)
        runtime_notify(stepper->jvm->runtime,
                       "in running compiled Java code, the innermost lines and inlined methods are "
                       "approximate; -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints helps");
    return blob_find_pc_desc(blob, pc + 1);
}

static enum step step_compiled(const struct stepper *stepper, struct blob *blob,
                               struct java_frame frame)
{
    const bool is_in_call = stepper->cursor->after_call;
    const struct frame_shape shape =
        is_in_call ? whole_frame(blob->frame_size) : find_shape(stepper, blob, frame.pc);
    const struct java_frame caller = caller_by_shape(stepper, frame, shape);
    /* Its stubs for calls have no frame: the return address is into this very method. */
    if (!is_in_call && blob->kind == BLOB_NMETHOD && frame.pc >= blob->stubs) {
        const struct java_frame own =
            caller_by_shape(stepper, frame, no_frame(stepper->jvm->walk.instruction_set));
        if (range_has(blob->extent, own.pc) && is_likely_caller(stepper, own))
            return take_hidden_step(stepper, "[call stub]", own);
    }
    if ((is_in_call && !shape.size) || !is_java_caller(stepper, caller))
        return STEP_FAILED;
    if (!epoch_admits(&stepper->jvm->epoch, blob->first_seen_ns))
        return take_unseen_step(stepper, caller);
    if (frame.pc < blob->prologue.end)
        return take_step(stepper, &blob->entry_frame, 1, caller);
    const struct pc_desc *desc = is_in_call ? find_call(stepper, blob, frame) : NULL;
    if (!desc && shape.size == blob->frame_size)
        desc = find_next_record(stepper, blob, frame.pc);
    if (!desc)
        return take_step(stepper, &blob->frame, 1, caller);
    const struct inlined_frames *inlined = blob_scope_frames(stepper->jvm, blob, desc->scope);
    return inlined ? take_step(stepper, inlined->frames, inlined->count, caller) : STEP_FAILED;
}

static bool is_native_caller(const struct stepper *stepper, struct java_frame frame)
{
    const struct code_range *range = code_map_find(stepper->cursor->map, frame.pc);
    return range && range->module->image && follows_call(stepper, frame.pc);
}

/* The barrier at a method's entry keeps a word of -1 between its frame pointer and the caller. */
static struct java_frame caller_of_stub_by_fp(const struct stepper *stepper,
                                              struct java_frame frame)
{
    struct java_frame caller = caller_by_fp(stepper, frame);
    if (caller.pc == UINT64_MAX) {
        caller.pc = stack_slot(stepper->memory, caller.sp, 0);
        caller.sp += WORD;
    }
    return caller;
}

static enum step step_stub(const struct stepper *stepper, const struct blob *blob,
                           struct java_frame frame)
{
    const struct java_frame none = {0}, by_fp = caller_of_stub_by_fp(stepper, frame);
    const bool is_running = !stepper->cursor->after_call;
    const struct frame_shape frameless = no_frame(stepper->jvm->walk.instruction_set);
    /* An adapter that calls the VM keeps its stack pointer in this register meanwhile. */
    const struct java_frame saved = {
        .sp = register_value(stepper, interpreter_registers(stepper->jvm).sender_sp),
        .fp = frame.fp};
    const struct java_frame callers[] = {
        blob->frame_size && by_fp.sp <= frame.sp + blob->frame_size ? by_fp : none,
        blob->frame_size ? caller_by_shape(stepper, frame, whole_frame(blob->frame_size)) : none,
        is_running ? caller_by_shape(stepper, frame, frameless) : none,
        is_running && stack_slot(stepper->memory, frame.sp, 0) == frame.fp
            ? caller_by_shape(stepper, frame, whole_frame(2 * WORD))
            : none,
        is_running && blob->kind == BLOB_ADAPTER ? find_caller_between_frames(stepper, frame)
                                                 : none,
        blob->kind == BLOB_ADAPTER && is_just_above(saved.sp, frame.sp)
            ? caller_by_shape(stepper, saved, frameless)
            : none,
        blob->frame_size || blob->kind == BLOB_ADAPTER ? none : by_fp,
    };
    /* While frames are deoptimised, the interpreted ones above still hold whatever lay there. */
    for (size_t i = 0; blob->kind != BLOB_UPCALL && i < COUNT_OF(callers); i++)
        if (is_likely_caller(stepper, callers[i]) &&
            !(blob->kind == BLOB_DEOPTIMIZATION && is_interpreted(stepper, callers[i])))
            return take_step(stepper, &blob->frame, 1, callers[i]);
    if (blob->kind == BLOB_UPCALL || (blob->kind == BLOB_STUB && !blob->frame_size))
        if (is_native_caller(stepper, by_fp))
            return take_step(stepper, &blob->frame, 1, by_fp);
    return STEP_FAILED;
}

bool frames_name(struct jvm *jvm, const struct memory *memory, struct java_frame frame,
                 java_frame_list *out)
{
    const struct stepper stepper = {.jvm = jvm, .memory = memory};
    if (is_interpreted(&stepper, frame)) {
        uint32_t bci;
        struct method *method = read_interpreted(&stepper, frame, &bci);
        if (method)
            vec_push(out, method_frame(jvm, method, bci));
        return method;
    }
    struct blob *blob = code_cache_find(jvm, frame.pc);
    const struct pc_desc *desc = blob ? find_call(&stepper, blob, frame) : NULL;
    const struct inlined_frames *inlined = desc ? blob_scope_frames(jvm, blob, desc->scope) : NULL;
    for (size_t i = 0; inlined && i < inlined->count; i++)
        vec_push(out, inlined->frames[i]);
    return inlined;
}

/*
 * A virtual thread that is mounted again gets back only its innermost frames. The outermost of
 * those returns to a stub that fetches more. The carrier's frames go on a few words further up.
 */
static enum step step_continuation(const struct stepper *stepper, struct java_frame frame)
{
    enum { MAX_DISTANCE = 4096 };
    struct jvm *jvm = stepper->jvm;
    AUTO_VEC java_frame_list frames = {0};
    for (uint64_t size = 2 * WORD; size < MAX_DISTANCE; size += WORD) {
        const struct java_frame caller = caller_by_shape(stepper, frame, whole_frame(size));
        frames.count = 0;
        if (frames_name(jvm, stepper->memory, caller, &frames) &&
            strcmp(runtime_frame_function(jvm->runtime, *frames.items),
                   "jdk.internal.vm.Continuation.run") == 0) {
            const struct frame added[] = {frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN),
                                          runtime_frame(jvm->runtime,
                                                        "jdk.internal.vm.Continuation.enterSpecial",
                                                        "Continuation.java", 0)};
            jvm->walk.frozen_index = stepper->cursor->stack->depth;
            return take_step(stepper, added, COUNT_OF(added), caller);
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
static enum step step_call_stub(const struct stepper *stepper, struct java_frame frame)
{
    struct jvm *jvm = stepper->jvm;
    const struct java_frame caller = caller_by_fp(stepper, frame);
    const struct code_range *range = code_map_find(stepper->cursor->map, caller.pc);
    if (!range || range->module != jvm->runtime->module)
        return STEP_FAILED;
    const uint64_t wrapper =
        stack_slot(stepper->memory, frame.fp, (int32_t)jvm->structs.anchor.call_wrapper_slot);
    jvm->walk.anchor = read_anchor(jvm, stepper->memory,
                                   wrapper + jvm->structs.anchor.in_call_wrapper, stepper->memory);
    if (jvm->walk.anchor.sp <= caller.sp)
        jvm->walk.anchor.sp = 0;
    return take_hidden_step(stepper, "[call_stub]", caller);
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
    const struct stepper stepper = {.jvm = jvm, .memory = cursor->memory, .cursor = cursor};
    const struct abi *abi = cursor->registers.abi;
    const struct java_frame anchor = jvm->walk.anchor;
    struct java_frame frame = {.pc = register_value(&stepper, abi->pc),
                               .sp = register_value(&stepper, abi->sp),
                               .fp = register_value(&stepper, abi->fp)};
    const bool is_generated = code_cache_contains(&jvm->code, frame.pc);
    if (anchor.sp && cursor->after_call && (is_generated || frame.sp > anchor.sp) &&
        code_cache_contains(&jvm->code, anchor.pc))
        set_registers(cursor, frame = anchor);
    else if (!is_generated)
        return STEP_DECLINED;
    jvm->walk.anchor.sp = 0;
    jvm->walk.has_met_java = true;
    if (is_interpreted(&stepper, frame))
        return step_interpreted(&stepper, frame);
    if (frame.pc == jvm->code.call_stub_return_address)
        return step_call_stub(&stepper, frame);
    struct blob *blob = code_cache_find(jvm, frame.pc);
    if (!blob)
        return STEP_FAILED;
    if (blob->kind == BLOB_NMETHOD || blob->kind == BLOB_NATIVE_WRAPPER)
        return step_compiled(&stepper, blob, frame);
    return blob->kind == BLOB_CONTINUATION ? step_continuation(&stepper, frame)
                                           : step_stub(&stepper, blob, frame);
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
