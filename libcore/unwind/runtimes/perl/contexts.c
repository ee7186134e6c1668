#include "libcore/unwind/runtimes/perl/contexts.h"

#include "libcore/base/field.h"

enum { MAX_RECORD_SIZE = 256, MAX_CONTEXTS = 8192 };

struct walk {
    struct runtime *runtime;
    struct perl_calls *out;
    struct perl_call call; /* as much of the next one as those further in have told */
    uint64_t eval_root;
    size_t contexts;
};

static uint64_t read_root(struct runtime *runtime, uint64_t address)
{
    uint64_t word;
    return runtime_read_frames(runtime->memory, address, &word, sizeof word) ? word : 0;
}

/* Returns whether it was a sub's. */
static bool take_context(struct walk *walk, const char *record, unsigned stack_type)
{
    const struct perl_layout *layout = perl_layout(walk->runtime);
    const unsigned flags = field_number(record, layout->context.type, 1);
    const unsigned type = flags & layout->context.type_mask;
    const uint64_t retop = field_number(record, layout->context.retop, 8);
    struct perl_call *call = &walk->call;
    if (type == layout->context.eval_type) {
        const uint64_t root = walk->eval_root;
        walk->eval_root = field_number(record, layout->context.old_eval_root, 8);
        if (flags & layout->context.try_block)
            return false;
        call->kind = flags & layout->context.eval_block ? PERL_CALL_EVAL_BLOCK : PERL_CALL_EVAL;
        call->root = root;
        call->is_entered_from_c = !retop && call->kind == PERL_CALL_EVAL;
    } else if (type == layout->context.format_type ||
               (type == layout->context.sub_type && !(flags & layout->context.sub_re_fake))) {
        call->kind = PERL_CALL_SUB;
        call->cv = field_number(record, layout->context.cv, 8);
        call->is_entered_from_c = !retop && !(flags & layout->context.sub_re);
    } else {
        return false;
    }
    const bool is_sub = call->kind == PERL_CALL_SUB;
    vec_push(&walk->out->calls, *call);
    *call = (struct perl_call){.cop = field_number(record, layout->context.oldcop, 8),
                               .op = retop,
                               .has_foreign_cop =
                                   !retop && stack_type == layout->stackinfo.require_type};
    return is_sub;
}

static bool take_stack(struct walk *walk, const char *stackinfo)
{
    const struct perl_layout *layout = perl_layout(walk->runtime);
    struct runtime_memory *memory = walk->runtime->memory;
    const uint64_t start = field_number(stackinfo, layout->stackinfo.cxstack, 8);
    const unsigned type = field_number(stackinfo, layout->stackinfo.type, 4);
    const size_t size = layout->context.size;
    const size_t count = (uint32_t)(field_number(stackinfo, layout->stackinfo.cxix, 4) + 1);
    const size_t taken = MIN(count, MAX_CONTEXTS - walk->contexts);
    size_t outermost_sub = 0;
    walk->contexts += taken;
    if (taken)
        runtime_prefetch_frames(memory, start + (count - taken) * size, taken * size);
    for (size_t i = count; i-- > count - taken;) {
        char record[MAX_RECORD_SIZE];
        if (walk->out->calls.count == MAX_STACK_FRAMES / 2 ||
            !runtime_read_frames(memory, start + i * size, record, size))
            return false;
        if (take_context(walk, record, type))
            outermost_sub = walk->out->calls.count;
    }
    /* sort calls its sub itself. */
    if (outermost_sub && type == layout->stackinfo.sort_type)
        walk->out->calls.items[outermost_sub - 1].is_entered_from_c = false;
    return taken == count;
}

/* Returns whether it came to the main program. */
static bool take_stacks(struct walk *walk, uint64_t address)
{
    const struct perl_layout *layout = perl_layout(walk->runtime);
    char stackinfo[MAX_RECORD_SIZE];
    while (walk->contexts++ < MAX_CONTEXTS &&
           runtime_read_frames(walk->runtime->memory, address, stackinfo, layout->stackinfo.size) &&
           take_stack(walk, stackinfo)) {
        if (field_number(stackinfo, layout->stackinfo.type, 4) == layout->stackinfo.main_type)
            return true;
        address = field_number(stackinfo, layout->stackinfo.prev, 8);
    }
    return false;
}

void perl_read_contexts(struct runtime *runtime, uint64_t interpreter, struct perl_calls *out)
{
    const struct perl_layout *layout = perl_layout(runtime);
    runtime_prefetch_frames(runtime->memory, interpreter,
                            MAX(layout->interpreter.eval_root, layout->interpreter.curstackinfo) +
                                sizeof(uint64_t));
    struct walk walk = {
        .runtime = runtime,
        .out = out,
        .call = {.cop = read_root(runtime, interpreter + layout->interpreter.curcop),
                 .op = read_root(runtime, interpreter + layout->interpreter.op)},
        .eval_root = read_root(runtime, interpreter + layout->interpreter.eval_root)};
    out->calls.count = 0;
    out->is_cut =
        !take_stacks(&walk, read_root(runtime, interpreter + layout->interpreter.curstackinfo));
    if (!out->is_cut) {
        walk.call.root = runtime_word(runtime->memory, interpreter + layout->interpreter.main_root);
        walk.call.is_entered_from_c = true;
        vec_push(&out->calls, walk.call);
    }
    const struct perl *perl = runtime->state;
    const struct perl_call *around = &(struct perl_call){0};
    const bool is_thread = interpreter != runtime_word(runtime->memory, perl->curinterp);
    for (size_t i = out->calls.count; i-- > 0;) {
        struct perl_call *call = &out->calls.items[i];
        if (call->kind == PERL_CALL_EVAL_BLOCK) {
            call->cv = around->cv;
            call->root = around->root;
        }
        call->has_foreign_cop |= is_thread && i && !call->op && !call->cv;
        around = call;
    }
}
