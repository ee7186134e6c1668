#include "libcore/unwind/runtimes/ruby/copy_plan.h"

#include "libcore/linux/copy_plan/builder.h"
#include "libcore/unwind/runtimes/ruby/object.h"

enum { WORD = sizeof(uint64_t), SLOT_SIZE = 5 * WORD /* the least that an object takes */ };
enum { FRAME = COPY_FIRST_OWN, END, ISEQ, BODY, ENV, METHOD, OBJECT, INDEX, LENGTH, DATA, VALUE };
/* While the thread is searched for. */
enum { RACTOR_NODE = FRAME, THREAD_NODE = ISEQ };

/* Into VALUE, of the object in a variable. */
static void load_flags(struct copy_plan *plan, unsigned object, uint64_t mask)
{
    copy_plan_follow(plan, VALUE, at(object, 0));
    copy_plan_mask(plan, VALUE, mask);
}

/* Into VALUE. Returns its address. */
static struct copy_operand load_tid(const struct ruby_layout *layout, struct copy_plan *plan,
                                    unsigned thread)
{
    const struct copy_operand address = at(layout->thread.nt ? DATA : thread, layout->thread.tid);
    if (layout->thread.nt)
        copy_plan_follow(plan, DATA, at(thread, layout->thread.nt));
    copy_plan_load(plan, VALUE, address, sizeof(pid_t));
    return address;
}

/* Each list is a ring through its head. A link that cannot be read ends the search. */
static void search_ractor(const struct ruby_layout *layout, struct copy_plan *plan)
{
    const struct copy_operand head =
        at(RACTOR_NODE, (int64_t)layout->ractor.threads - layout->ractor.node);
    copy_plan_follow(plan, THREAD_NODE, head);
    COPY_WHILE (plan, THREAD_NODE, COPY_IS_NOT, head) {
        copy_plan_set(plan, OBJECT, at(THREAD_NODE, -(int64_t)layout->thread.node));
        copy_plan_follow(plan, THREAD_NODE, at(THREAD_NODE, 0));
        load_tid(layout, plan, OBJECT);
        COPY_IF (plan, VALUE, COPY_IS, at(COPY_TID, 0)) {
            copy_plan_set(plan, COPY_ROOT, at(OBJECT, 0));
            copy_plan_set(plan, THREAD_NODE, head);
        }
        COPY_IF (plan, THREAD_NODE, COPY_IS, constant(0))
            copy_plan_set(plan, THREAD_NODE, head);
    }
}

static void search_ractors(const struct ruby *ruby, struct copy_plan *plan)
{
    const struct copy_operand head = constant(ruby->vm + ruby->layout->vm.ractors);
    copy_plan_follow(plan, RACTOR_NODE, head);
    COPY_WHILE (plan, RACTOR_NODE, COPY_IS_NOT, head) {
        search_ractor(ruby->layout, plan);
        copy_plan_follow(plan, RACTOR_NODE, at(RACTOR_NODE, 0));
        COPY_IF (plan, RACTOR_NODE, COPY_IS, constant(0))
            copy_plan_set(plan, RACTOR_NODE, head);
    }
}

/*
 * The first thread of a process is Ruby's main one, unless a program has embedded Ruby. Its tid may
 * be that which it had before a fork, up to 3.3. Any other that runs is likely to have the GVL.
 */
static void find_thread(const struct ruby *ruby, struct copy_plan *plan)
{
    const struct ruby_layout *layout = ruby->layout;
    copy_plan_follow(plan, COPY_ROOT, constant(ruby->vm + layout->vm.main_thread));
    COPY_IF (plan, COPY_IS_MAIN_THREAD, COPY_IS, constant(0)) {
        copy_plan_follow(plan, OBJECT, at(COPY_ROOT, layout->thread.ractor));
        copy_plan_follow(plan, COPY_ROOT, at(OBJECT, layout->ractor.gvl_owner));
    }
    load_tid(layout, plan, COPY_ROOT);
    COPY_IF (plan, VALUE, COPY_IS_NOT, at(COPY_TID, 0)) {
        copy_plan_set(plan, COPY_ROOT, constant(0));
        search_ractors(ruby, plan);
        copy_plan_bytes(plan, constant(ruby->vm + layout->vm.main_thread), WORD);
        copy_plan_bytes(plan, constant(ruby->vm + layout->vm.fork_gen), WORD);
        copy_plan_follow(plan, VALUE, constant(ruby->vm + layout->vm.fork_gen));
        COPY_IF (plan, VALUE, COPY_IS_NOT, constant(0))
            COPY_IF (plan, COPY_IS_MAIN_THREAD, COPY_IS_NOT, constant(0))
                copy_plan_follow(plan, COPY_ROOT, constant(ruby->vm + layout->vm.main_thread));
    }
}

/* That in OBJECT. In 3.1 one that is embedded fits into the smallest slot. */
static void copy_string(const struct ruby_layout *layout, struct copy_plan *plan)
{
    const __auto_type offsets = layout->string;
    copy_plan_bytes(plan, at(OBJECT, 0), SLOT_SIZE);
    load_flags(plan, OBJECT, offsets.noembed);
    COPY_IF (plan, VALUE, COPY_IS_NOT, constant(0)) {
        copy_plan_follow(plan, LENGTH, at(OBJECT, offsets.length));
        copy_plan_follow(plan, DATA, at(OBJECT, offsets.pointer));
        copy_plan_array(plan, at(DATA, 0), 0, LENGTH);
    }
    if (!offsets.embedded_length_mask)
        COPY_IF (plan, VALUE, COPY_IS, constant(0))
            copy_plan_text(plan, at(OBJECT, offsets.embedded));
}

/* Replaces the array in OBJECT, which is too long to be embedded, with its item at a multiple of
 * INDEX. */
static void copy_item(const struct ruby_layout *layout, struct copy_plan *plan, int stride)
{
    const struct copy_operand item = {.base = DATA, .index = INDEX, .scale = stride * WORD};
    copy_plan_bytes(plan, at(OBJECT, 0), SLOT_SIZE);
    copy_plan_follow(plan, DATA, at(OBJECT, layout->array.pointer));
    copy_plan_bytes(plan, item, WORD);
    copy_plan_follow(plan, OBJECT, item);
}

/* The name of the method whose definition is in BODY. */
static void copy_symbol(const struct ruby *ruby, struct copy_plan *plan)
{
    const struct ruby_layout *layout = ruby->layout;
    enum { SERIAL = LENGTH };
    copy_plan_follow(plan, SERIAL, at(BODY, layout->def.original_id));
    copy_plan_set(plan, VALUE, constant(layout->id.last_operator));
    COPY_IF (plan, VALUE, COPY_IS_BELOW, at(SERIAL, 0))
        copy_plan_shift_right(plan, SERIAL, layout->id.scope_shift);
    copy_plan_set(plan, OBJECT, constant(ruby->symbol_ids));
    copy_plan_set(plan, INDEX, at(SERIAL, 0));
    copy_plan_shift_right(plan, INDEX, (unsigned)__builtin_ctz(RUBY_ID_ENTRY_UNIT));
    copy_item(layout, plan, 1);
    copy_plan_set(
        plan, INDEX,
        (struct copy_operand){.base = SERIAL, .index = INDEX, .scale = -RUBY_ID_ENTRY_UNIT});
    copy_item(layout, plan, RUBY_ID_ENTRY_SIZE);
    copy_string(layout, plan);
}

/* That in OBJECT. */
static void copy_class(const struct ruby_layout *layout, struct copy_plan *plan)
{
    const __auto_type offsets = layout->class;
    copy_plan_bytes(plan, at(OBJECT, 0), WORD);
    load_flags(plan, OBJECT, layout->object.type_mask | offsets.singleton);
    COPY_IF (plan, VALUE, COPY_IS, constant(offsets.class_type | offsets.singleton)) {
        copy_plan_bytes(plan, at(OBJECT, offsets.attached_object), WORD);
        copy_plan_follow(plan, OBJECT, at(OBJECT, offsets.attached_object));
        copy_plan_bytes(plan, at(OBJECT, 0), WORD);
    }
    copy_plan_bytes(plan, at(OBJECT, offsets.permanent_classpath), 1);
    copy_plan_bytes(plan, at(OBJECT, offsets.classpath), WORD);
    copy_plan_follow(plan, OBJECT, at(OBJECT, offsets.classpath));
    copy_string(layout, plan);
}

static void copy_method(const struct ruby *ruby, struct copy_plan *plan)
{
    const struct ruby_layout *layout = ruby->layout;
    copy_plan_bytes(plan, at(METHOD, 0), SLOT_SIZE);
    copy_plan_follow(plan, BODY, at(METHOD, layout->method.def));
    copy_plan_bytes(plan, at(BODY, 0), layout->def.original_id + (size_t)WORD);
    copy_symbol(ruby, plan);
    if (!ruby_names_classes(layout))
        return;
    copy_plan_follow(plan, OBJECT, at(METHOD, layout->method.owner));
    COPY_IF_NEW (plan, OBJECT)
        copy_class(layout, plan);
}

/* An environment ends at its pointer: a method entry, the enclosing environment, and flags. */
static void copy_env(struct copy_plan *plan)
{
    copy_plan_bytes(plan, at(ENV, -2 * WORD), 3 * (size_t)WORD);
}

/* From ENV, which has been copied, outwards to the first that has a method entry. */
static void find_method(const struct ruby *ruby, struct copy_plan *plan)
{
    const struct ruby_layout *layout = ruby->layout;
    COPY_WHILE (plan, ENV, COPY_IS_NOT, constant(0)) {
        copy_plan_follow(plan, METHOD, at(ENV, -2 * WORD));
        load_flags(plan, METHOD, layout->object.imemo_mask);
        COPY_IF (plan, VALUE, COPY_IS_NOT, constant(layout->method.type)) {
            copy_plan_bytes(plan, at(METHOD, 0), SLOT_SIZE);
            COPY_IF (plan, VALUE, COPY_IS, constant(layout->svar.type))
                copy_plan_follow(plan, METHOD, at(METHOD, layout->svar.cref_or_me));
            load_flags(plan, ENV, layout->env.local);
            copy_plan_follow(plan, ENV, at(ENV, -WORD));
            copy_plan_mask(plan, ENV, ~UINT64_C(3));
            COPY_IF (plan, VALUE, COPY_IS_NOT, constant(0))
                copy_plan_set(plan, ENV, constant(0));
            copy_env(plan);
            copy_plan_bytes(plan, at(METHOD, 0), WORD);
            load_flags(plan, METHOD, layout->object.imemo_mask);
        }
        COPY_IF (plan, VALUE, COPY_IS, constant(layout->method.type)) {
            copy_plan_set(plan, ENV, constant(0));
            COPY_IF_NEW (plan, METHOD)
                copy_method(ruby, plan);
        }
    }
}

/* A `pathobj` is a path, or an embedded array of it and the real path. */
static void copy_path(const struct ruby_layout *layout, struct copy_plan *plan)
{
    load_flags(plan, OBJECT, layout->object.type_mask);
    COPY_IF (plan, VALUE, COPY_IS, constant(layout->array.type)) {
        copy_plan_bytes(plan, at(OBJECT, 0), SLOT_SIZE);
        copy_plan_follow(plan, DATA, at(OBJECT, layout->array.embedded + WORD));
        copy_plan_bytes(plan, at(DATA, 0), WORD);
        copy_plan_follow(plan, OBJECT, at(OBJECT, layout->array.embedded));
    }
    copy_string(layout, plan);
}

/* The index has 48 bytes, and then less than a byte for each word, in blocks of 80. */
static void copy_lines(const struct ruby_layout *layout, struct copy_plan *plan)
{
    enum { INDEX_SLACK = 48 + 80 };
    const __auto_type offsets = layout->body;
    copy_plan_load(plan, LENGTH, at(BODY, offsets.iseq_size), sizeof(int));
    copy_plan_shift_right(plan, LENGTH, 2);
    copy_plan_follow(plan, DATA, at(BODY, offsets.succ_index_table));
    copy_plan_array(plan, at(DATA, 0), INDEX_SLACK, LENGTH);
    copy_plan_load(plan, LENGTH, at(BODY, offsets.insns_info_size), sizeof(int));
    copy_plan_set(plan, LENGTH,
                  (struct copy_operand){.index = LENGTH, .scale = (int)layout->insn_info.size});
    copy_plan_follow(plan, DATA, at(BODY, offsets.insns_info));
    copy_plan_array(plan, at(DATA, 0), 0, LENGTH);
}

/* Replaces that in ISEQ with the one that it is nested in. */
static void copy_iseq(const struct ruby_layout *layout, struct copy_plan *plan)
{
    const __auto_type offsets = layout->body;
    const size_t last = MAX(MAX(offsets.local_iseq, offsets.call_data),
                            MAX(offsets.ci_size, offsets.builtin_attrs));
    copy_plan_bytes(plan, at(ISEQ, 0), SLOT_SIZE);
    copy_plan_follow(plan, BODY, at(ISEQ, layout->iseq.body));
    copy_plan_bytes(plan, at(BODY, 0), last + WORD);
    copy_plan_follow(plan, OBJECT, at(BODY, offsets.label));
    copy_string(layout, plan);
    copy_plan_follow(plan, OBJECT, at(BODY, offsets.pathobj));
    COPY_IF_NEW (plan, OBJECT) {
        copy_path(layout, plan);
        /* For placement.c, which needs only one. */
        copy_plan_follow(plan, DATA, at(BODY, offsets.iseq_encoded));
        copy_plan_bytes(plan, at(DATA, 0), WORD);
    }
    copy_lines(layout, plan);
    copy_plan_follow(plan, ISEQ, at(BODY, offsets.parent_iseq));
}

static void copy_frames(const struct ruby *ruby, struct copy_plan *plan)
{
    const struct ruby_layout *layout = ruby->layout;
    copy_plan_follow(plan, OBJECT, at(COPY_ROOT, layout->thread.ec));
    copy_plan_bytes(plan, at(OBJECT, 0), layout->ec.thread + (size_t)WORD);
    copy_plan_follow(plan, FRAME, at(OBJECT, layout->ec.cfp));
    copy_plan_follow(plan, END, at(OBJECT, layout->ec.vm_stack));
    copy_plan_follow(plan, LENGTH, at(OBJECT, layout->ec.vm_stack_size));
    copy_plan_set(plan, END, (struct copy_operand){.base = END, .index = LENGTH, .scale = WORD});
    COPY_WHILE (plan, FRAME, COPY_IS_BELOW, at(END, 0)) {
        copy_plan_follow(plan, ENV, at(FRAME, layout->frame.ep));
        copy_env(plan);
        copy_plan_follow(plan, ISEQ, at(FRAME, layout->frame.iseq));
        if (ruby_names_classes(layout))
            find_method(ruby, plan);
        else
            COPY_IF (plan, ISEQ, COPY_IS, constant(0))
                find_method(ruby, plan);
        COPY_WHILE (plan, COPY_ZERO, COPY_IS_NEW, at(ISEQ, 0)) {
            load_flags(plan, ISEQ, layout->object.imemo_mask);
            COPY_IF (plan, VALUE, COPY_IS, constant(layout->iseq.type))
                copy_iseq(layout, plan);
        }
        copy_plan_bytes(plan, at(FRAME, 0), layout->frame.size);
        copy_plan_set(plan, FRAME, at(FRAME, layout->frame.size));
    }
}

void ruby_plan_copy(const struct runtime *runtime, struct copy_plan *plan)
{
    const struct ruby *ruby = runtime->state;
    const struct ruby_layout *layout = ruby->layout;
    find_thread(ruby, plan);
    COPY_IF (plan, COPY_ROOT, COPY_IS_NOT, constant(0)) {
        copy_plan_bytes(plan, at(COPY_ROOT, 0), layout->thread.size);
        if (layout->thread.nt)
            copy_plan_bytes(plan, load_tid(layout, plan, COPY_ROOT), sizeof(pid_t));
        copy_plan_follow(plan, OBJECT, at(COPY_ROOT, layout->thread.ractor));
        copy_plan_bytes(plan, at(OBJECT, layout->ractor.gvl_owner), WORD);
        copy_frames(ruby, plan);
    }
}
