#include "libcore/unwind/runtimes/php/call_chain.h"

#include <strings.h>

#include "libcore/base/field.h"
#include "libcore/base/text.h"
#include "libcore/unwind/interleave.h"

enum {
    MAX_RECORD_SIZE = 128, /* of a frame's header, and of the globals that are read together */
    WINDOW_SIZE = 8192,
    HEAP_CHUNK_SIZE = 2 << 20, /* what lies before a chunk may not be mapped */
    EARLIER_COPY_SIZE = 4096,
    MAX_CALLS = MAX_STACK_FRAMES / 2, /* the native frames need room too */
    MAX_TRIES = 10,
    TRIES_TO_ACCEPT = 6,
    ALWAYS_CHECKED_CALLS = 4,
    EXCEPTION_OPS = 3,
};

struct vm_stack {
    uint64_t page, top, end, innermost;
};

struct window {
    uint64_t start, end;
};

struct walk {
    struct runtime *runtime;
    struct vm_stack stack;
    struct window top, deeper; /* what has been prefetched */
    struct window earlier;     /* what was copied before the innermost frame was looked up */
    char earlier_bytes[EARLIER_COPY_SIZE];
};

static bool holds_frame(struct window window, const struct php_layout *layout, uint64_t address)
{
    return address >= window.start && address < window.end &&
           window.end - address >= layout->execute_data.size;
}

static bool read_vm_stack(struct runtime *runtime, struct vm_stack *out)
{
    const struct php *php = runtime->state;
    const struct php_layout *layout = php->layout;
    const size_t first = layout->globals.vm_stack_top;
    char record[MAX_RECORD_SIZE];
    if (!runtime_read_frames(runtime->memory, php->executor_globals + first, record,
                             layout->globals.current_execute_data + sizeof(uint64_t) - first))
        return false;
    *out = (struct vm_stack){
        .top = field_number(record, 0, 8),
        .end = field_number(record, layout->globals.vm_stack_end - first, 8),
        .page = field_number(record, layout->globals.vm_stack - first, 8),
        .innermost = field_number(record, layout->globals.current_execute_data - first, 8)};
    return true;
}

static struct window prefetch(struct runtime *runtime, uint64_t lowest, uint64_t end)
{
    const size_t size = MIN(end - lowest, (uint64_t)WINDOW_SIZE);
    runtime_prefetch_frames(runtime->memory, end - size, size);
    return (struct window){.start = end - size, .end = end};
}

static struct php_call parse_call(const struct php_layout *layout, uint64_t address,
                                  const char *record)
{
    return (struct php_call){.address = address,
                             .function_address = field_number(record, layout->execute_data.func, 8),
                             .object = field_number(record, layout->execute_data.object, 8),
                             .caller = field_number(record, layout->execute_data.prev, 8),
                             .opline = field_number(record, layout->execute_data.opline, 8),
                             .pending = field_number(record, layout->execute_data.call, 8),
                             .call_info = field_number(record, layout->execute_data.call_info, 4),
                             .argument_count =
                                 field_number(record, layout->execute_data.num_args, 4)};
}

static bool read_call(struct walk *walk, uint64_t address, struct php_call *out)
{
    const struct php_layout *layout = php_layout(walk->runtime);
    char record[MAX_RECORD_SIZE];
    if (!holds_frame(walk->top, layout, address) && !holds_frame(walk->deeper, layout, address))
        walk->deeper = prefetch(walk->runtime, address - address % HEAP_CHUNK_SIZE,
                                address + layout->execute_data.size);
    if (!runtime_read_frames(walk->runtime->memory, address, record, layout->execute_data.size))
        return false;
    *out = parse_call(layout, address, record);
    return true;
}

/*
 * With `yield from`, only the innermost generator runs. Its caller is a placeholder that names the
 * outermost one, and each of those has the next one inwards as its "parent".
 */
static bool add_delegating_generators(struct walk *walk, uint64_t generator,
                                      struct php_call_chain *chain)
{
    const struct php_layout *layout = php_layout(walk->runtime);
    struct runtime_memory *memory = walk->runtime->memory;
    const uint64_t running = chain->calls.items[chain->calls.count - 1].address;
    AUTO_VEC VEC(struct php_call) waiting = {0};
    for (uint64_t address;
         (address = runtime_word(memory, generator + layout->generator.execute_data)) != running;
         generator = runtime_word(memory, generator + layout->generator.parent)) {
        char record[MAX_RECORD_SIZE];
        if (chain->calls.count + waiting.count >= MAX_CALLS ||
            !runtime_read_cached(memory, address, record, layout->execute_data.size))
            return false;
        vec_push(&waiting, parse_call(layout, address, record))->is_delegating = true;
    }
    while (waiting.count)
        vec_push(&chain->calls, waiting.items[--waiting.count]);
    return true;
}

/* Returns whether it came to the end. */
static bool follow_callers(struct walk *walk, uint64_t address, struct php_call_chain *chain)
{
    const struct php_layout *layout = php_layout(walk->runtime);
    struct php_call call = {0};
    for (size_t steps = 0; address; address = call.caller, steps++) {
        const bool follows_generator = call.call_info & layout->call_info.generator;
        if (steps == MAX_CALLS || !read_call(walk, address, &call))
            return false;
        if (call.function_address)
            vec_push(&chain->calls, call);
        else if (!chain->calls.count || (follows_generator && call.object &&
                                         !add_delegating_generators(walk, call.object, chain)))
            return false;
    }
    return true;
}

/* While an exception is thrown, the frame points to an instruction of the engine's own. */
static void find_throwing_op(struct runtime *runtime, struct php_call *call)
{
    const struct php *php = runtime->state;
    const struct php_layout *layout = php->layout;
    if (call->opline - (php->executor_globals + layout->globals.exception_op) <
        (uint64_t)EXCEPTION_OPS * layout->op.size)
        call->opline = runtime_word(runtime->memory, php->executor_globals +
                                                         layout->globals.opline_before_exception);
}

/* The frames are all read first, since they do not last. */
static void read_chain(struct walk *walk, struct php_call_chain *chain)
{
    struct runtime *runtime = walk->runtime;
    const struct vm_stack *stack = &walk->stack;
    chain->calls.count = 0;
    chain->is_cut = !read_vm_stack(runtime, &walk->stack);
    if (chain->is_cut || !stack->innermost)
        return;
    walk->top = prefetch(runtime, stack->page, stack->top);
    walk->deeper = (struct window){0};
    chain->is_cut = !follow_callers(walk, stack->innermost, chain);
    for (size_t i = 0; i < chain->calls.count; i++) {
        struct php_call *call = &chain->calls.items[i];
        find_throwing_op(runtime, call);
        if (!php_read_function(runtime, call->function_address, &call->function)) {
            chain->calls.count = i;
            chain->is_cut = true;
        }
    }
    /* A fiber starts with an internal function that has no name. */
    vec_filter(call, &chain->calls, call->function.is_user || call->function.name);
}

static void copy_earlier(struct walk *walk)
{
    struct vm_stack stack;
    walk->earlier = (struct window){0};
    if (!read_vm_stack(walk->runtime, &stack) || !stack.innermost)
        return;
    const uint64_t start = MAX(stack.page, stack.top - EARLIER_COPY_SIZE * 3 / 4);
    const size_t size = MIN(stack.end - start, (uint64_t)EARLIER_COPY_SIZE);
    if (runtime_read(walk->runtime->memory, start, walk->earlier_bytes, size))
        walk->earlier = (struct window){.start = start, .end = start + size};
}

/* One that is outside the earlier copy is far from the innermost, or is a generator's. */
static struct php_call find_earlier(const struct walk *walk, const struct php_call *call)
{
    const struct php_layout *layout = php_layout(walk->runtime);
    return holds_frame(walk->earlier, layout, call->address)
               ? parse_call(layout, call->address,
                            walk->earlier_bytes + (call->address - walk->earlier.start))
               : *call;
}

/* As zend_vm_calc_used_stack() has it. Arguments that were unpacked can make a frame larger. */
static bool starts_after_caller(struct walk *walk, const struct php_call *callee,
                                const struct php_call *caller)
{
    const struct php_layout *layout = php_layout(walk->runtime);
    struct php_call last = *caller;
    if (caller->pending &&
        !(read_call(walk, caller->pending, &last) &&
          php_read_function(walk->runtime, last.function_address, &last.function)))
        return false;
    const uint64_t slots = (uint64_t)last.argument_count + last.function.temporaries +
                           last.function.variables -
                           MIN(last.argument_count, last.function.parameters);
    return callee->address ==
               last.address + layout->execute_data.size + slots * layout->zval_size ||
           callee->call_info & layout->call_info.allocated ||
           last.call_info & layout->call_info.generator;
}

static const char *without_namespace(const char *name)
{
    const char *separator = strrchr(name, '\\');
    return separator ? separator + 1 : name;
}

static bool is_borne_out(struct walk *walk, const struct php_call *callee,
                         const struct php_call *caller, bool is_near_top)
{
    struct runtime *runtime = walk->runtime;
    const struct php_layout *layout = php_layout(runtime);
    const struct php_call earlier = find_earlier(walk, caller);
    const bool is_old = earlier.function_address == caller->function_address;
    const bool has_waited =
        is_old && (!caller->function.is_user || earlier.opline == caller->opline);
    struct php_op op = {0};
    char name[PHP_NAME_SIZE], written[PHP_NAME_SIZE];
    if (caller->function.is_user && !php_read_op(runtime, &caller->function, caller->opline, &op))
        return false;
    if (callee->call_info & layout->call_info.top)
        return has_waited;
    if (!caller->function.is_user)
        return false;
    if (callee->call_info & layout->call_info.code)
        return op.opcode == layout->opcodes.include_or_eval;
    if (has_waited && !is_near_top)
        return true;
    if (!php_read_string(runtime, callee->function.name, name))
        return false;
    if (!php_op_is_call(layout, op))
        return *name == '$' && starts_after_caller(walk, callee, caller); /* a property's hook */
    const uint64_t callee_name = php_find_callee_name(runtime, &caller->function, caller->opline);
    /* With a call pending, the instruction may be that of an earlier call, which has returned. */
    if (!callee_name || text_after(name, "__call"))
        return (caller->pending ? has_waited && earlier.pending == caller->pending : is_old) &&
               starts_after_caller(walk, callee, caller);
    return php_read_string(runtime, callee_name, written) &&
           strcasecmp(without_namespace(name), without_namespace(written)) == 0;
}

/* A call that is not yet made has no caller either. Only after exit() may frames be left below. */
static bool is_outermost(const struct walk *walk, const struct php_call *call)
{
    const struct php_layout *layout = php_layout(walk->runtime);
    const bool is_in_page = call->address >= walk->stack.page && call->address < walk->stack.end;
    return call->call_info & layout->call_info.top &&
           (!is_in_page || call->address - walk->stack.page <= layout->execute_data.size);
}

/* A hash of all that is wrong with the chain, or 0 if nothing is. */
static uint64_t find_doubts(struct walk *walk, const struct php_call_chain *chain)
{
    const struct php_call *calls = chain->calls.items;
    const size_t count = chain->calls.count;
    uint64_t doubts = 0;
    for (size_t i = 0; i + 1 < count; i++)
        if (!is_borne_out(walk, &calls[i], &calls[i + 1], i < ALWAYS_CHECKED_CALLS))
            doubts = hash_mix(hash_mix(doubts, calls[i].function_address), calls[i + 1].opline);
    const bool ends_well =
        chain->is_cut ? count >= MAX_CALLS / 2 : !count || is_outermost(walk, &calls[count - 1]);
    return ends_well ? doubts : hash_mix(doubts, count ? calls[count - 1].address : 1);
}

bool php_read_call_chain(struct runtime *runtime, const struct thread_snapshot *thread,
                         struct php_call_chain *out)
{
    struct walk walk = {.runtime = runtime};
    if (interleave_is_one_moment(thread)) {
        read_chain(&walk, out);
        return true;
    }
    uint64_t last_doubts = 0;
    for (unsigned tries = 0, in_a_row = 0; tries < MAX_TRIES; tries++) {
        copy_earlier(&walk);
        read_chain(&walk, out);
        const uint64_t doubts = find_doubts(&walk, out);
        in_a_row = doubts == last_doubts ? in_a_row + 1 : 1;
        if (!doubts || in_a_row == TRIES_TO_ACCEPT)
            return true;
        last_doubts = doubts;
    }
    return false;
}
