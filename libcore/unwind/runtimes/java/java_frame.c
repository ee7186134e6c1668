#include "libcore/unwind/runtimes/java/java_frame.h"

#include "libcore/unwind/runtimes/java/jvm.h"
#include "libcore/unwind/runtimes/java/methods.h"

#define WORD sizeof(uint64_t)

/* A word of the stack that points further than this is taken to be no part of the same frame. */
enum { MAX_FRAME_SIZE = 1 << 16 };

uint64_t frame_register(const struct stack_view *view, unsigned number)
{
    const struct registers *registers = &view->cursor->registers;
    return registers_has(registers, number) ? registers->values[number] : 0;
}

uint64_t stack_slot(const struct memory *memory, uint64_t base, int64_t slot)
{
    uint64_t word;
    return memory->read(memory->context, base + (uint64_t)slot * WORD, &word, WORD) ? word : 0;
}

bool stack_is_just_above(uint64_t address, uint64_t sp)
{
    return address - sp < MAX_FRAME_SIZE && address % WORD == 0;
}

bool frame_is_interpreted(const struct stack_view *view, struct java_frame frame)
{
    return range_has(view->jvm->code.interpreter, frame.pc);
}

struct java_frame frame_caller_by_shape(const struct stack_view *view, struct java_frame frame,
                                        struct frame_shape shape)
{
    const uint64_t sp = frame.sp + shape.size;
    const uint64_t pc = shape.has_return_address
                            ? stack_slot(view->memory, sp, -1)
                            : frame_register(view, view->cursor->registers.abi->link);
    return (struct java_frame){.pc = arch_plain_address(pc),
                               .sp = sp,
                               .fp = shape.has_fp ? stack_slot(view->memory, sp, -2) : frame.fp};
}

struct java_frame frame_caller_by_fp(const struct stack_view *view, struct java_frame frame)
{
    return stack_is_just_above(frame.fp, frame.sp)
               ? frame_caller_by_shape(view, (struct java_frame){.sp = frame.fp},
                                       whole_frame(2 * WORD))
               : (struct java_frame){0};
}

struct java_frame frame_caller_of_interpreted(const struct stack_view *view,
                                              struct java_frame frame)
{
    struct java_frame caller = frame_caller_by_fp(view, frame);
    /* On aarch64 a frame overlays the unused end of an interpreted caller's, which the slot has. */
    if (view->jvm->walk.instruction_set == INSTRUCTIONS_AARCH64 &&
        frame_is_interpreted(view, caller))
        return caller;
    caller.sp = stack_slot(view->memory, frame.fp, SLOT_SENDER_SP);
    return caller.sp > frame.fp && stack_is_just_above(caller.sp, frame.fp)
               ? caller
               : (struct java_frame){0};
}

struct method *frame_read_interpreted(const struct stack_view *view, struct java_frame frame,
                                      uint32_t *bci)
{
    if (!stack_is_just_above(frame.fp + FIRST_BCP_SLOT * WORD, frame.sp))
        return NULL;
    struct method *method = method_at(view->jvm, stack_slot(view->memory, frame.fp, SLOT_METHOD));
    *bci = UNKNOWN_BCI;
    if (!method || method->is_native)
        return method;
    for (int slot = FIRST_BCP_SLOT; slot >= LAST_BCP_SLOT; slot--) {
        const uint64_t bcp = stack_slot(view->memory, frame.fp, slot);
        const bool is_index =
            view->jvm->structs.version == 8 && slot == FIRST_BCP_SLOT && bcp < method->code_size;
        if (is_index || bcp - method->code < method->code_size) {
            *bci = (uint32_t)(is_index ? bcp : bcp - method->code);
            return method;
        }
    }
    return NULL;
}

uint64_t frame_find_interpreted_fp(const struct stack_view *view, struct java_frame frame)
{
    enum { MAX_DISTANCE = 4096 };
    uint32_t bci;
    for (frame.fp = frame.sp; frame.fp - frame.sp < MAX_DISTANCE; frame.fp += WORD)
        if (code_cache_contains(&view->jvm->code, frame_caller_of_interpreted(view, frame).pc) &&
            frame_read_interpreted(view, frame, &bci))
            return frame.fp;
    return 0;
}

/* A frame that is to be deoptimised returns to a handler, and keeps its true address in a slot. */
static uint64_t original_pc(const struct stack_view *view, const struct blob *blob,
                            struct java_frame frame)
{
    return frame.pc == blob->deopt_handlers[0] || frame.pc == blob->deopt_handlers[1]
               ? arch_plain_address(stack_slot(view->memory, frame.sp + blob->orig_pc_offset, 0))
               : frame.pc;
}

const struct pc_desc *frame_find_call(const struct stack_view *view, const struct blob *blob,
                                      struct java_frame frame)
{
    const uint64_t pc = original_pc(view, blob, frame);
    const struct pc_desc *desc = blob_find_pc_desc(blob, pc);
    return desc && desc->pc == pc ? desc : NULL;
}

bool frame_is_java_caller(const struct stack_view *view, struct java_frame frame)
{
    uint32_t bci;
    if (frame_is_interpreted(view, frame))
        return frame.fp ? frame_read_interpreted(view, frame, &bci) != NULL
                        : frame_find_interpreted_fp(view, frame) != 0;
    if (frame.pc == view->jvm->code.call_stub_return_address)
        return true;
    const struct blob *blob = code_cache_find(view->jvm, frame.pc);
    return blob && (blob->kind == BLOB_NMETHOD
                        ? frame_find_call(view, blob, frame) != NULL
                        : blob->kind == BLOB_NATIVE_WRAPPER || blob->kind == BLOB_CONTINUATION ||
                              blob->kind == BLOB_UPCALL);
}

static bool follows_call(const struct stack_view *view, uint64_t pc)
{
    uint8_t code[CALL_SIZE];
    return runtime_read_cached(view->jvm->memory, pc - CALL_SIZE, code, sizeof code) &&
           arch_call_before(code, &(int64_t){0}) != CALL_NONE;
}

bool frame_is_likely_caller(const struct stack_view *view, struct java_frame frame)
{
    const struct blob *blob =
        frame_is_interpreted(view, frame) ? NULL : code_cache_find(view->jvm, frame.pc);
    if (!blob || (blob->kind != BLOB_NMETHOD && blob->kind != BLOB_NATIVE_WRAPPER))
        return (!blob || blob->kind != BLOB_CONTINUATION) && frame_is_java_caller(view, frame);
    return (frame_find_call(view, blob, frame) || follows_call(view, frame.pc)) &&
           frame_is_java_caller(view,
                                frame_caller_by_shape(view, frame, whole_frame(blob->frame_size)));
}

bool frame_is_native_caller(const struct stack_view *view, struct java_frame frame)
{
    const struct code_range *range = code_map_find(view->cursor->map, frame.pc);
    return range && range->module->image && follows_call(view, frame.pc);
}

bool frame_add_methods(struct jvm *jvm, const struct memory *memory, struct java_frame frame,
                       java_frame_list *out)
{
    const struct stack_view view = {.jvm = jvm, .memory = memory};
    if (frame_is_interpreted(&view, frame)) {
        uint32_t bci;
        struct method *method = frame_read_interpreted(&view, frame, &bci);
        if (method)
            vec_push(out, method_frame(jvm, method, bci));
        return method;
    }
    struct blob *blob = code_cache_find(jvm, frame.pc);
    const struct pc_desc *desc = blob ? frame_find_call(&view, blob, frame) : NULL;
    const struct inlined_frames *inlined = desc ? blob_scope_frames(jvm, blob, desc->scope) : NULL;
    for (size_t i = 0; inlined && i < inlined->count; i++)
        vec_push(out, inlined->frames[i]);
    return inlined;
}
