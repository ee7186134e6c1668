#include "libcore/instruments/syscalls/call_stacks.h"

#include "libcore/base/text.h"
#include "libcore/base/time_budget.h"
#include "libcore/linux/proc/remote_memory.h"
#include "libcore/symbol/symbolizer.h"
#include "libcore/unwind/module_cache.h"
#include "libcore/unwind/unwind.h"

#define REREAD_PERIOD_NS SECOND_NS

/* Word of an exit can be lost. Those that live on are read again when they are needed. */
enum { MAX_PROCESSES = 16384 };

struct address_space {
    struct code_map code; /* only its ranges: the modules are the modules's */
    int64_t read_ns;
};

struct call_stacks {
    struct event_sink sink;
    struct module_cache modules;
    struct symbolizer *symbolizer;
    struct map spaces; /* by pid */
    struct time_budget rereading;
    struct frame frames[MAX_STACK_FRAMES];
    VEC(struct call_frame) named;
};

static void take_module(void *context, const struct event *event)
{
    const struct call_stacks *stacks = context;
    symbolizer_take(stacks->symbolizer, event);
    stacks->sink.take(stacks->sink.context, event);
}

struct call_stacks *call_stacks_new(struct event_sink sink)
{
    struct call_stacks *stacks = alloc_zeroed(1, sizeof *stacks);
    stacks->sink = sink;
    stacks->symbolizer = symbolizer_new(NULL);
    stacks->rereading = (struct time_budget){20, SECOND_NS};
    module_cache_init(&stacks->modules, (struct event_sink){take_module, stacks});
    return stacks;
}

static void free_space(void *pointer)
{
    struct address_space *space = pointer;
    if (space)
        code_map_free(&space->code);
    free(space);
}

void call_stacks_free(struct call_stacks *stacks)
{
    if (!stacks)
        return;
    map_free_with(&stacks->spaces, free_space);
    module_cache_free(&stacks->modules);
    symbolizer_free(stacks->symbolizer);
    vec_free(&stacks->named);
    free(stacks);
}

static struct address_space *space_of(struct call_stacks *stacks, pid_t pid)
{
    union map_value *slot = map_put(&stacks->spaces, (uint64_t)pid);
    return slot->pointer ?: (slot->pointer = alloc_zeroed(1, sizeof(struct address_space)));
}

static void forget(struct call_stacks *stacks, pid_t pid)
{
    free_space(map_get(&stacks->spaces, (uint64_t)pid));
    map_remove(&stacks->spaces, (uint64_t)pid);
}

static void read_maps(struct call_stacks *stacks, pid_t pid)
{
    struct address_space *space = space_of(stacks, pid);
    space->read_ns = clock_now_ns();
    module_cache_read_maps(&stacks->modules, pid, &space->code);
}

void call_stacks_change(struct call_stacks *stacks, const struct code_change *change)
{
    if (stacks->spaces.count > MAX_PROCESSES)
        map_free_with(&stacks->spaces, free_space);
    if (change->kind != CODE_MAPPED)
        forget(stacks, change->pid);
    const struct address_space *parent = map_get(&stacks->spaces, (uint64_t)change->parent);
    if (change->kind == CODE_MAPPED) {
        module_cache_add(&stacks->modules, change->pid, change->pid, &change->region,
                         &space_of(stacks, change->pid)->code);
    } else if (change->kind == CODE_UNKNOWN) {
        read_maps(stacks, change->pid);
    } else if (change->kind == CODE_FORKED && parent) {
        struct code_map *code = &space_of(stacks, change->pid)->code;
        code->ranges = parent->code.ranges;
        vec_detach(&code->ranges);
    }
}

static size_t unwind_call(struct call_stacks *stacks, const struct raw_call *raw)
{
    struct memory_copy copy = raw->stack;
    const struct memory memory = memory_of_copy(&copy);
    const struct address_space *space = space_of(stacks, raw->pid);
    const size_t depth = unwind(&space->code, *raw->registers, &memory, stacks->frames);
    /* Code that we have not heard of may be why it is cut. After an exec /proc shows other code. */
    if (stacks->frames[depth - 1].module != MODULE_PSEUDO ||
        syscall_find(raw->id)->traits & CALL_EXECUTES ||
        raw->time_ns < space->read_ns + REREAD_PERIOD_NS || !time_budget_begin(&stacks->rereading))
        return depth;
    read_maps(stacks, raw->pid);
    time_budget_end(&stacks->rereading);
    return unwind(&space->code, *raw->registers, &memory, stacks->frames);
}

static struct call_frame call_frame_of(struct frame frame, const struct source_location *location)
{
    const struct module *module = location->function->module;
    return (struct call_frame){
        .function = location->function->short_name,
        .module = module ? text_base_name(module->path) : NULL,
        .file = location->file ? text_base_name(location->file) : NULL,
        .offset = module ? (int64_t)frame.offset : -1,
        .line = location->file ? (int64_t)location->line : -1,
        .guessed = frame.guessed,
    };
}

void call_stacks_name(struct call_stacks *stacks, const struct raw_call *raw,
                      struct file_call *call)
{
    const struct namer namer = symbolizer_namer(stacks->symbolizer);
    const size_t depth = unwind_call(stacks, raw);
    stacks->named.count = 0;
    for (const struct frame *frame = stacks->frames; frame < stacks->frames + depth; frame++)
        for (const struct source_location *location = namer.name(namer.context, *frame); location;
             location = location->outer)
            vec_push(&stacks->named, call_frame_of(*frame, location));
    call->frames = stacks->named.items;
    call->depth = stacks->named.count;
}
