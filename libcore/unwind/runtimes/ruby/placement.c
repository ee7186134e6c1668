#include "libcore/unwind/runtimes/ruby/placement.h"

enum { MAX_GAP_BELOW_VM_STACK = 128 };

/* The native frames that one call of vm_exec_core() has led to. That call's own frame is at `end`.
 */
struct stack_part {
    const struct captured_stack *native;
    size_t start, end;
};

/* A stripped file has no name for it, but bytecode consists of addresses in it. */
static void find_vm_exec_core(struct ruby *ruby, const struct ruby_stack *stack)
{
    const struct runtime *runtime = ruby->runtime;
    uint64_t instruction;
    vec_each (frame, &stack->frames)
        if (!ruby->vm_exec_core && frame->iseq &&
            runtime_read_frames(ruby->memory, frame->iseq->body.encoded, &instruction,
                                sizeof instruction))
            ruby->vm_exec_core =
                image_function_at(runtime->module->image, instruction - runtime->load_address);
}

/* The first frame in a module, and in one of its functions unless that is NULL. Or else the end. */
static size_t find_frame(struct stack_part part, const struct code_module *module,
                         const struct code_extent *function)
{
    size_t i = part.start;
    for (const struct frame *frames = part.native->frames; i < part.end; i++)
        if (frames[i].module == module->number &&
            (!function || frames[i].offset - function->start < function->size))
            break;
    return i;
}

static bool is_in_vm_exec_core(const struct ruby *ruby, const struct captured_stack *native,
                               size_t index)
{
    const struct stack_part one = {.native = native, .start = index, .end = index + 1};
    return ruby->vm_exec_core && index < native->depth &&
           find_frame(one, ruby->runtime->module, ruby->vm_exec_core) == index;
}

/* JIT code takes the place of the loop, unless the loop has called it. */
static bool is_loop(const struct ruby *ruby, const struct captured_stack *native, size_t index)
{
    return is_in_vm_exec_core(ruby, native, index) ||
           (ruby->has_jit &&
            ruby_is_jit_code(ruby, runtime_module_of(ruby->runtime, native->frames[index])) &&
            !is_in_vm_exec_core(ruby, native, index + 1));
}

static struct stack_part find_part(const struct ruby *ruby, const struct captured_stack *native,
                                   size_t start)
{
    struct stack_part part = {.native = native, .start = MIN(start, native->depth)};
    for (part.end = part.start; part.end < native->depth && !is_loop(ruby, native, part.end);)
        part.end++;
    return part;
}

static const struct code_range *find_code(const struct ruby *ruby, const struct ruby_frame *frame)
{
    return frame->method && frame->method->function
               ? code_map_find(ruby->runtime->code, frame->method->function)
               : NULL;
}

/* The native frame of a method in C, or else the end: the function may have ended in a jump. */
static size_t find_function(const struct ruby *ruby, struct stack_part part,
                            const struct ruby_frame *frame)
{
    const struct code_range *range = find_code(ruby, frame);
    const struct code_extent *function =
        range && range->module->image
            ? image_function_at(range->module->image, frame->method->function - range->load_address)
            : NULL;
    return function ? find_frame(part, range->module, function) : part.end;
}

/* The interpreter's frame that has called a method in C. */
static size_t find_caller(const struct ruby *ruby, struct stack_part part,
                          const struct ruby_frame *frame)
{
    const struct code_range *range = find_code(ruby, frame);
    size_t found = find_function(ruby, part, frame);
    if (found == part.end && range && range->module != ruby->runtime->module)
        found = find_frame(part, range->module, NULL);
    part.start = found < part.end ? found + 1 : part.start;
    return find_frame(part, ruby->runtime->module, NULL);
}

/*
 * Up to 3.2 a thread has its VM stack on its native one, in the frame of the function that starts
 * it. A copy of the native stack therefore ends there, but has all that Ruby's code has led to.
 */
static bool has_all_loops(const struct ruby_stack *stack, const struct captured_stack *native)
{
    return !captured_stack_is_cut(native) ||
           (native->depth > 1 &&
            stack->start - native->stack_pointers[native->depth - 2] < MAX_GAP_BELOW_VM_STACK);
}

/*
 * How many more groups Ruby's stack has than the native one. Those are the innermost: a frame is
 * pushed before vm_exec_core() is entered, and an exception is handled after it has been left.
 * A stack that is cut cannot be counted. There is one such group if the native stack has the
 * function that has pushed the innermost frame, but no loop inside that.
 */
static ptrdiff_t count_unpaired(const struct ruby *ruby, const struct ruby_stack *stack,
                                const struct captured_stack *native)
{
    const struct ruby_frame *top = &stack->frames.items[stack->frames.count - 1];
    const struct stack_part first = find_part(ruby, native, 0);
    ptrdiff_t count = 0;
    vec_each (frame, &stack->frames)
        count += frame->is_finish;
    for (size_t end = first.end; end < native->depth; end = find_part(ruby, native, end + 1).end)
        count--;
    if (!stack->is_cut && (count < 0 || has_all_loops(stack, native)))
        return count;
    return top->is_finish && stack->frames.count > 1 &&
           find_function(ruby, first, top - 1) < first.end;
}

static uint64_t address_of(const struct captured_stack *native, size_t index)
{
    return index < native->depth ? native->stack_pointers[index] : UINT64_MAX;
}

void ruby_place_frames(struct ruby *ruby, struct ruby_stack *stack,
                       const struct captured_stack *native)
{
    struct ruby_frame *frames = stack->frames.items;
    find_vm_exec_core(ruby, stack);
    ptrdiff_t unpaired = count_unpaired(ruby, stack, native);
    struct stack_part part = find_part(ruby, native, 0);
    /* These loops had ended when Ruby's frames were read. */
    for (; unpaired < 0; unpaired++)
        part.end = find_part(ruby, native, part.end + 1).end;
    for (size_t i = stack->frames.count; i-- > 0;) {
        if (frames[i].is_finish && unpaired-- > 0) {
            frames[i].stack_address =
                address_of(native, find_frame(part, ruby->runtime->module, NULL));
        } else if (frames[i].is_finish || i == 0) {
            frames[i].stack_address = address_of(native, part.end);
            part = find_part(ruby, native, part.end + 1);
        } else if (frames[i].kind == RUBY_FRAME_CFUNC && !frames[i - 1].iseq && unpaired <= 0) {
            part.start = find_caller(ruby, part, &frames[i]);
            frames[i].stack_address = address_of(native, part.start);
        }
    }
}

bool ruby_is_in_cfunc_from_jit(const struct ruby *ruby, const struct ruby_stack *stack,
                               const struct captured_stack *native)
{
    const struct ruby_frame *top = &stack->frames.items[stack->frames.count - 1];
    const struct stack_part part = find_part(ruby, native, 0);
    return stack->frames.count > 1 && top[-1].is_jit && find_function(ruby, part, top) < part.end;
}
