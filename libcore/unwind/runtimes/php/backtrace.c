#include "libcore/unwind/runtimes/php/backtrace.h"

#include <elf.h>

#include "libcore/unwind/interleave.h"
#include "libcore/unwind/runtimes/php/call_chain.h"

static const char *name_inclusion(const struct php_layout *layout, struct php_op op)
{
    const uint32_t kind = op.opcode == layout->opcodes.include_or_eval ? op.extended_value : 0;
    return kind == layout->include_kinds.eval           ? "eval"
           : kind == layout->include_kinds.include      ? "include"
           : kind == layout->include_kinds.include_once ? "include_once"
           : kind == layout->include_kinds.require      ? "require"
           : kind == layout->include_kinds.require_once ? "require_once"
                                                        : NULL;
}

static bool name_function(struct runtime *runtime, const struct php_function *function,
                          bool has_this, struct buffer *out)
{
    char text[PHP_NAME_SIZE];
    if (function->scope) {
        const uint64_t name =
            runtime_word(runtime->memory, function->scope + php_layout(runtime)->class_name);
        if (!php_read_string(runtime, name, text))
            return false;
        buffer_add_text(out, text);
        buffer_add_text(out, has_this ? "->" : "::");
    }
    if (!php_read_string(runtime, function->name, text))
        return false;
    buffer_add_text(out, text);
    return true;
}

static void add_frame(struct heap_stack *out, struct frame frame)
{
    vec_push(&out->frames, (struct heap_frame){.frame = frame});
}

/* From 8.4 on, one instruction calls a function such as implode() without a frame. */
static void add_frameless_call(struct runtime *runtime, struct php_op op,
                               const struct php_call *callee, struct heap_stack *out)
{
    const struct php *php = runtime->state;
    const struct php_layout *layout = php->layout;
    if (!php->frameless_functions || op.opcode < layout->opcodes.first_frameless ||
        op.opcode > layout->opcodes.last_frameless)
        return;
    const uint64_t table = runtime_word(runtime->memory, php->frameless_functions);
    const uint64_t address =
        runtime_word(runtime->memory, table + op.extended_value * sizeof(uint64_t));
    struct php_function function;
    AUTO_BUFFER struct buffer name = {0};
    /* For an observer, such as a tracing extension, it has a frame after all. */
    if ((!callee || callee->function_address != address) &&
        php_read_function(runtime, address, &function) &&
        name_function(runtime, &function, false, &name))
        add_frame(out, runtime_frame(runtime, buffer_text(&name), NULL, 0));
}

/* The frame's instruction, or zeros if that is unknown. */
static struct php_op find_op(struct runtime *runtime, const struct php_call *call)
{
    struct php_op op;
    return php_read_op(runtime, &call->function, call->opline, &op) ? op : (struct php_op){0};
}

static bool add_call(struct runtime *runtime, const struct php_call_chain *chain, size_t index,
                     struct heap_stack *out)
{
    const struct php_layout *layout = php_layout(runtime);
    const struct php_call *call = &chain->calls.items[index], *callee = index ? call - 1 : NULL;
    const struct php_op op = find_op(runtime, call);
    const uint32_t has_this = layout->call_info.has_this;
    AUTO_BUFFER struct buffer name = {0};
    char file[PHP_NAME_SIZE] = "";
    if (call->function.is_user && !php_read_string(runtime, call->function.filename, file))
        return false;
    if (!call->function.name) {
        const char *inclusion = index + 1 < chain->calls.count
                                    ? name_inclusion(layout, find_op(runtime, call + 1))
                                    : NULL;
        buffer_add_text(&name, inclusion ?: "{main}");
    } else if (!name_function(runtime, &call->function, (call->call_info & has_this) == has_this,
                              &name)) {
        return false;
    }
    /* Such as a stream wrapper, while the file is opened. */
    if (callee && callee->function.name && name_inclusion(layout, op))
        add_frame(out, runtime_frame(runtime, name_inclusion(layout, op), NULL, 0));
    add_frameless_call(runtime, op, callee, out);
    add_frame(out, runtime_frame(runtime, buffer_text(&name), file, op.line));
    /* If the innermost frame stood at a call, the sample's native frames are its callee's. */
    if (op.line && (callee || !php_op_is_call(layout, op)))
        out->frames.items[out->frames.count - 1].instructions =
            (struct range){.start = call->opline, .end = call->opline + layout->op.size};
    return true;
}

/* The first native frame from `index` on that is in execute_ex(), or the depth. */
static size_t find_execute_ex(const struct runtime *runtime, const struct captured_stack *native,
                              size_t index)
{
    const struct php *php = runtime->state;
    return MIN(interleave_find_frame(runtime, native, index, php->execute_ex),
               interleave_find_frame(runtime, native, index, php->execute_ex_cold));
}

static bool has_saved_opline(const struct runtime *runtime, const struct captured_stack *native,
                             size_t execute_ex)
{
    const struct php *php = runtime->state;
    for (size_t i = 0; i < PHP_SAVING_FUNCTIONS; i++)
        if (interleave_find_frame(runtime, native, 0, php->saving_functions[i]) < execute_ex)
            return true;
    return false;
}

/* The innermost frame's current instruction, or 0. /proc shows few registers of a blocked thread.
 */
static uint64_t find_current_opline(const struct runtime *runtime,
                                    const struct thread_snapshot *thread,
                                    const struct captured_stack *native,
                                    const struct php_call *call)
{
    enum { R14 = 14, R15 = 15, X27 = 27, X28 = 28 };
    const bool is_arm = image_machine(runtime->module->image) == EM_AARCH64;
    const unsigned execute_data = is_arm ? X27 : R14, opline = is_arm ? X28 : R15;
    const size_t place = find_execute_ex(runtime, native, 0);
    if (interleave_is_one_moment(thread) && has_saved_opline(runtime, native, place))
        return call->opline;
    const struct registers *registers =
        place < native->depth ? interleave_registers(runtime, native->stack_pointers[place]) : NULL;
    return registers && registers_has(registers, execute_data) &&
                   registers_has(registers, opline) &&
                   registers->values[execute_data] == call->address &&
                   runtime_has_array(runtime->memory, call->function.opcodes,
                                     registers->values[opline] + php_layout(runtime)->op.size -
                                         call->function.opcodes)
               ? registers->values[opline]
               : 0;
}

static bool has_own_execute_ex(const struct php_layout *layout, const struct php_call *call)
{
    return call->function.is_user && call->call_info & layout->call_info.top &&
           !call->is_delegating;
}

/*
 * Native frames end early in the JIT's code, and at the start of a fiber. PHP's frames that are
 * left over then go at that end.
 */
static void add_calls(struct runtime *runtime, const struct php_call_chain *chain,
                      const struct captured_stack *native, struct heap_stack *out)
{
    size_t place = find_execute_ex(runtime, native, 0);
    out->is_cut = chain->is_cut;
    for (size_t i = 0; i < chain->calls.count; i++) {
        if (!add_call(runtime, chain, i, out)) {
            out->is_cut = true;
            return;
        }
        if (!has_own_execute_ex(php_layout(runtime), &chain->calls.items[i]))
            continue;
        uint64_t *address = &out->frames.items[out->frames.count - 1].stack_address;
        if (place < native->depth) {
            *address = native->stack_pointers[place];
            place = find_execute_ex(runtime, native, place + 1);
        } else if (captured_stack_is_cut(native)) {
            *address = UINT64_MAX;
        }
    }
}

/* There is one set of globals, but an extension or an embedding program may have more threads. */
static bool may_run_php(const struct runtime *runtime, const struct thread_snapshot *thread,
                        const struct captured_stack *native)
{
    const bool is_library = strstr(runtime->module->module.path, "/libphp");
    return thread->tid == runtime->pid && (!is_library || runtime_is_on_stack(runtime, native));
}

void php_read_backtrace(struct runtime *runtime, const struct thread_snapshot *thread,
                        const struct captured_stack *native, struct heap_stack *out)
{
    const bool is_executing = find_execute_ex(runtime, native, 0) < native->depth;
    if (!is_executing && !may_run_php(runtime, thread, native))
        return;
    struct php_call_chain chain = {0};
    out->is_torn = !php_read_call_chain(runtime, thread, &chain);
    if (!out->is_torn && chain.calls.count) {
        chain.calls.items->opline = find_current_opline(runtime, thread, native, chain.calls.items);
        add_calls(runtime, &chain, native, out);
    }
    if (!out->frames.count && is_executing) {
        add_frame(out, frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN));
        out->is_confirmed = true;
        out->is_cut = false;
    }
    vec_free(&chain.calls);
}
