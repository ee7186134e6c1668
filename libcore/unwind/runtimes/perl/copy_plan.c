#include "libcore/unwind/runtimes/perl/copy_plan.h"

#include "libcore/linux/copy_plan/builder.h"
#include "libcore/unwind/runtimes/perl/perl.h"

enum { WORD = sizeof(uint64_t) };
enum { STACK = COPY_FIRST_OWN, INDEX, CONTEXT, TYPE, SV, BODY, STASH, HEK, VALUE };

/* That in SV. It leaves the address of its body in BODY. */
static void copy_head(const struct perl_layout *layout, struct copy_plan *plan)
{
    copy_plan_bytes(plan, at(SV, 0), MAX(layout->sv.flags, layout->sv.value) + (size_t)WORD);
    copy_plan_follow(plan, BODY, at(SV, layout->sv.any));
}

/* Copies a pointer, and follows it. */
static void copy_pointer(struct copy_plan *plan, unsigned variable, struct copy_operand address)
{
    copy_plan_bytes(plan, address, WORD);
    copy_plan_follow(plan, variable, address);
}

/* That in HEK, with its NUL and its flags. */
static void copy_key(const struct perl_layout *layout, struct copy_plan *plan)
{
    copy_plan_load(plan, VALUE, at(HEK, layout->hek.length), sizeof(uint32_t));
    copy_plan_array(plan, at(HEK, 0), layout->hek.key + 2U, VALUE);
}

static void copy_package(const struct perl_layout *layout, struct copy_plan *plan)
{
    copy_plan_set(plan, SV, at(STASH, 0));
    copy_head(layout, plan);
    if (layout->hv.aux) {
        copy_plan_set(plan, BODY, at(BODY, layout->hv.aux));
    } else {
        copy_pointer(plan, VALUE, at(BODY, layout->hv.max));
        copy_plan_follow(plan, BODY, at(STASH, layout->sv.value));
        copy_plan_set(
            plan, BODY,
            (struct copy_operand){.base = BODY, .index = VALUE, .scale = WORD, .offset = WORD});
    }
    copy_pointer(plan, HEK, at(BODY, layout->hv.name));
    copy_plan_bytes(plan, at(BODY, layout->hv.name_count), sizeof(uint32_t));
    copy_plan_load(plan, VALUE, at(BODY, layout->hv.name_count), sizeof(uint32_t));
    COPY_IF (plan, VALUE, COPY_IS_NOT, constant(0))
        copy_pointer(plan, HEK, at(HEK, 0));
    copy_key(layout, plan);
}

/* From the glob in HEK to its package and its name. */
static void copy_glob(const struct perl_layout *layout, struct copy_plan *plan)
{
    copy_plan_set(plan, SV, at(HEK, 0));
    copy_head(layout, plan);
    copy_plan_follow(plan, VALUE, at(SV, layout->sv.value));
    copy_pointer(plan, SV, at(VALUE, layout->gv.egv));
    COPY_IF (plan, SV, COPY_IS_NOT, constant(0))
        copy_head(layout, plan);
    copy_pointer(plan, STASH, at(BODY, layout->gv.stash));
    copy_pointer(plan, HEK, at(BODY, layout->gv.name));
}

/* That in SV. */
static void copy_sub(const struct perl_layout *layout, struct copy_plan *plan)
{
    const __auto_type offsets = layout->cv;
    const size_t first = MIN(MIN(offsets.stash, offsets.root), MIN(offsets.gv, offsets.file));
    copy_head(layout, plan);
    copy_plan_bytes(plan, at(BODY, (int64_t)first), offsets.flags + sizeof(uint32_t) - first);
    copy_plan_follow(plan, STASH, at(BODY, offsets.stash));
    copy_plan_follow(plan, HEK, at(BODY, offsets.gv));
    copy_plan_load(plan, VALUE, at(BODY, offsets.flags), sizeof(uint32_t));
    copy_plan_mask(plan, VALUE, offsets.named);
    COPY_IF (plan, VALUE, COPY_IS, constant(0))
        copy_glob(layout, plan);
    copy_key(layout, plan);
    COPY_IF_NEW (plan, STASH)
        copy_package(layout, plan);
}

static void copy_statement(const struct perl_layout *layout, struct copy_plan *plan,
                           struct copy_operand pointer)
{
    copy_plan_follow(plan, SV, pointer);
    COPY_IF_NEW (plan, SV) {
        copy_plan_bytes(plan, at(SV, 0), perl_cop_size(layout));
        copy_plan_follow(plan, VALUE, at(SV, layout->cop.file));
        copy_plan_text(plan, at(VALUE, 0));
    }
}

static void copy_context(const struct perl_layout *layout, struct copy_plan *plan)
{
    const __auto_type context = layout->context;
    copy_plan_load(plan, TYPE, at(CONTEXT, context.type), 1);
    copy_plan_mask(plan, TYPE, context.type_mask);
    COPY_IF (plan, TYPE, COPY_IS, constant(context.format_type))
        copy_plan_set(plan, TYPE, constant(context.sub_type));
    COPY_IF (plan, TYPE, COPY_IS, constant(context.sub_type)) {
        copy_plan_follow(plan, SV, at(CONTEXT, context.cv));
        COPY_IF_NEW (plan, SV)
            copy_sub(layout, plan);
        copy_statement(layout, plan, at(CONTEXT, context.oldcop));
    }
    COPY_IF (plan, TYPE, COPY_IS, constant(context.eval_type))
        copy_statement(layout, plan, at(CONTEXT, context.oldcop));
    copy_plan_bytes(plan, at(CONTEXT, 0), context.size);
}

static void copy_stacks(const struct perl_layout *layout, struct copy_plan *plan)
{
    const __auto_type offsets = layout->stackinfo;
    copy_pointer(plan, STACK, at(COPY_ROOT, layout->interpreter.curstackinfo));
    COPY_WHILE (plan, STACK, COPY_IS_NOT, constant(0)) {
        copy_plan_bytes(plan, at(STACK, 0), offsets.size);
        copy_plan_load(plan, INDEX, at(STACK, offsets.cxix), sizeof(int32_t));
        copy_plan_follow(plan, CONTEXT, at(STACK, offsets.cxstack));
        copy_plan_set(
            plan, CONTEXT,
            (struct copy_operand){.base = CONTEXT, .index = INDEX, .scale = layout->context.size});
        COPY_WHILE (plan, INDEX, COPY_IS_BELOW, constant(INT32_MAX)) {
            copy_context(layout, plan);
            copy_plan_set(plan, CONTEXT, at(CONTEXT, -layout->context.size));
            copy_plan_set(plan, INDEX, at(INDEX, -1));
        }
        copy_plan_follow(plan, STACK, at(STACK, offsets.prev));
    }
}

void perl_plan_copy(const struct runtime *runtime, struct copy_plan *plan)
{
    const struct perl *perl = runtime->state;
    const struct perl_layout *layout = perl->layout;
    const __auto_type offsets = layout->interpreter;
    const uint16_t words[] = {offsets.op, offsets.curcop, offsets.main_root, offsets.eval_root};
    COPY_IF (plan, COPY_IS_MAIN_THREAD, COPY_IS_NOT, constant(0)) {
        copy_pointer(plan, COPY_ROOT, constant(perl->curinterp));
        for (size_t i = 0; i < COUNT_OF(words); i++)
            copy_plan_bytes(plan, at(COPY_ROOT, words[i]), WORD);
        copy_pointer(plan, VALUE, at(COPY_ROOT, offsets.top_env));
        COPY_WHILE (plan, VALUE, COPY_IS_NOT, constant(0))
            copy_pointer(plan, VALUE, at(VALUE, layout->jmpenv_prev));
        copy_statement(layout, plan, at(COPY_ROOT, offsets.curcop));
        copy_stacks(layout, plan);
    }
}
