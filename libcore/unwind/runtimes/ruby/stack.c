#include "libcore/unwind/runtimes/ruby/stack.h"

#include "libcore/base/field.h"
#include "libcore/unwind/runtimes/ruby/object.h"

enum { WORD = sizeof(uint64_t), MAX_EC_SIZE = 128, MAX_FRAME_SIZE = 128, MAX_ENV_CHAIN = 256 };
/* The low bits of a pointer to an environment are tags. */
enum { ENV_TAG_MASK = 3 };

struct env {
    uint64_t me_or_cref, previous, flags;
};

enum { ENV_BEFORE_EP = offsetof(struct env, flags) };

void ruby_stack_free(struct ruby_stack *stack)
{
    vec_free(&stack->frames);
}

static struct ruby_frame parse_frame(const struct ruby_layout *layout, const char *bytes)
{
    return (struct ruby_frame){.pc = field_number(bytes, layout->frame.pc, WORD),
                               .iseq_address = field_number(bytes, layout->frame.iseq, WORD),
                               .self = field_number(bytes, layout->frame.self, WORD),
                               .ep = field_number(bytes, layout->frame.ep, WORD),
                               .is_jit = field_number(bytes, layout->frame.iseq, WORD) &&
                                         field_number(bytes, layout->frame.jit_return, WORD)};
}

static bool is_in_block(const struct ruby_stack *stack, uint64_t ep)
{
    return ep >= stack->start + ENV_BEFORE_EP && ep < stack->end;
}

static bool read_context(struct ruby *ruby, const struct ruby_thread *thread,
                         struct ruby_stack *stack, uint64_t *cfp)
{
    const struct ruby_layout *layout = ruby->layout;
    struct runtime_memory *memory = ruby->memory;
    char bytes[MAX_EC_SIZE];
    stack->ec = thread->ec;
    if ((memory->event_copies.count &&
         !runtime_read_frames(memory, thread->address + layout->thread.ec, &stack->ec, WORD)) ||
        !runtime_read_frames(memory, stack->ec, bytes, layout->ec.thread + WORD) ||
        field_number(bytes, layout->ec.thread, WORD) != thread->address)
        return false;
    stack->start = field_number(bytes, layout->ec.vm_stack, WORD);
    stack->end = stack->start + field_number(bytes, layout->ec.vm_stack_size, WORD) * WORD;
    *cfp = field_number(bytes, layout->ec.cfp, WORD);
    return *cfp >= stack->start && *cfp <= stack->end &&
           (stack->end - *cfp) % layout->frame.size == 0;
}

static void prefetch_environments(struct ruby *ruby, const struct ruby_stack *stack)
{
    uint64_t lowest = UINT64_MAX, highest = 0;
    vec_each (frame, &stack->frames)
        if (is_in_block(stack, frame->ep)) {
            lowest = MIN(lowest, frame->ep - ENV_BEFORE_EP);
            highest = MAX(highest, frame->ep + WORD);
        }
    if (highest)
        runtime_prefetch_frames(ruby->memory, lowest, highest - lowest);
}

bool ruby_copy_stack(struct ruby *ruby, const struct ruby_thread *thread, size_t margin,
                     struct ruby_stack *stack)
{
    const size_t size = ruby->layout->frame.size;
    uint64_t cfp;
    ruby_code_begin(ruby);
    if (!read_context(ruby, thread, stack, &cfp))
        return false;
    /* The outermost frame is always a placeholder. */
    const size_t depth = (stack->end - cfp) / size - (cfp < stack->end);
    if (!depth)
        return true;
    margin = MIN(margin, (cfp - stack->start) / size);
    const uint64_t first = cfp - margin * size;
    const size_t wanted = margin + MIN(depth, (size_t)MAX_STACK_FRAMES);
    runtime_prefetch_frames(ruby->memory, first, wanted * size);
    vec_reserve(&stack->frames, wanted);
    size_t count = 0;
    for (char bytes[MAX_FRAME_SIZE];
         count < wanted && runtime_read_frames(ruby->memory, first + count * size, bytes, size);)
        stack->frames.items[wanted - ++count] = parse_frame(ruby->layout, bytes);
    if (count <= margin)
        return false;
    memmove(stack->frames.items, stack->frames.items + wanted - count,
            count * sizeof *stack->frames.items);
    stack->frames.count = count;
    stack->depth = count - margin;
    stack->is_cut = stack->depth < depth;
    stack->outermost = first + (count - 1) * size;
    prefetch_environments(ruby, stack);
    return true;
}

static bool read_env(struct ruby *ruby, const struct ruby_stack *stack, uint64_t ep,
                     struct env *env)
{
    return (is_in_block(stack, ep) ? runtime_read_frames : runtime_read_cached)(
        ruby->memory, ep - ENV_BEFORE_EP, env, sizeof *env);
}

/* As rb_vm_frame_method_entry(). A method that has set `$~` keeps its entry behind that. */
static const struct ruby_method *find_method(struct ruby *ruby, const struct ruby_stack *stack,
                                             struct env env)
{
    const struct ruby_layout *layout = ruby->layout;
    for (int i = 0; !(env.flags & layout->env.local); i++) {
        const struct ruby_method *method = ruby_find_method(ruby, env.me_or_cref);
        if (method || i == MAX_ENV_CHAIN ||
            !read_env(ruby, stack, env.previous & ~(uint64_t)ENV_TAG_MASK, &env))
            return method;
    }
    const struct ruby_method *method = ruby_find_method(ruby, env.me_or_cref);
    if (method ||
        (ruby_flags(ruby, env.me_or_cref) & layout->object.imemo_mask) != layout->svar.type)
        return method;
    return ruby_find_method(ruby,
                            runtime_word(ruby->memory, env.me_or_cref + layout->svar.cref_or_me));
}

bool ruby_frame_needs_method(const struct ruby *ruby, const struct ruby_frame *frame)
{
    return frame->kind == RUBY_FRAME_CFUNC ||
           (frame->iseq && frame->iseq->is_in_method && ruby_names_classes(ruby->layout));
}

void ruby_decode_frame(struct ruby *ruby, const struct ruby_stack *stack, struct ruby_frame *frame)
{
    const struct ruby_layout *layout = ruby->layout;
    if (frame->iseq_address && !frame->pc && !frame->is_jit) {
        frame->kind = RUBY_FRAME_HIDDEN;
        return;
    }
    if (frame->iseq_address) {
        struct ruby_iseq *iseq = ruby_find_iseq(ruby, frame->iseq_address, frame->pc);
        if (!iseq)
            return;
        ruby->has_jit |= frame->is_jit;
        frame->iseq = iseq;
        frame->position = ruby_find_position(ruby, iseq, frame->pc);
    }
    frame->kind = frame->iseq ? RUBY_FRAME_ISEQ : RUBY_FRAME_CFUNC;
    struct env env;
    if (!read_env(ruby, stack, frame->ep, &env))
        return;
    frame->is_finish = frame->iseq && env.flags & layout->env.finish;
    if (!frame->iseq && (env.flags & layout->env.magic_mask) != layout->env.cfunc_magic)
        return;
    if (ruby_frame_needs_method(ruby, frame))
        frame->method = find_method(ruby, stack, env);
}

bool ruby_read_stack(struct ruby *ruby, const struct ruby_thread *thread, struct ruby_stack *stack)
{
    if (!ruby_copy_stack(ruby, thread, 0, stack))
        return false;
    vec_each (frame, &stack->frames)
        ruby_decode_frame(ruby, stack, frame);
    return true;
}

size_t ruby_count_unchanged(struct ruby *ruby, const struct ruby_stack *stack, size_t count)
{
    const struct ruby_layout *layout = ruby->layout;
    const size_t size = layout->frame.size;
    uint64_t cfp;
    if (!runtime_read(ruby->memory, stack->ec + layout->ec.cfp, &cfp, sizeof cfp) ||
        cfp > stack->outermost || !count)
        return 0;
    count = MIN(count, (stack->outermost - cfp) / size + 1);
    AUTO_FREE char *bytes = alloc_zeroed(count, size);
    if (!runtime_read(ruby->memory, stack->outermost - (count - 1) * size, bytes, count * size))
        return 0;
    for (size_t i = 0; i < count; i++) {
        const struct ruby_frame *then = &stack->frames.items[i];
        const struct ruby_frame now = parse_frame(layout, bytes + (count - 1 - i) * size);
        if (now.iseq_address != then->iseq_address || now.self != then->self || now.ep != then->ep)
            return i;
        if (now.pc != then->pc)
            return i + 1;
    }
    return count;
}
