#include "libcore/profile/named_stacks.h"

#include "libcore/base/text.h"

static const struct source_location *name_frame(void *context, struct frame frame)
{
    const struct named_stacks *stacks = context;
    return frame.module == MODULE_PSEUDO ? location_of_pseudo((enum pseudo_frame)frame.offset)
                                         : stacks->locations.items[frame.module].location;
}

void named_stacks_init(struct named_stacks *stacks)
{
    *stacks = (struct named_stacks){.list.namer = {name_frame, stacks}};
}

void named_stacks_free(struct named_stacks *stacks)
{
    vec_free_all(&stacks->kept);
    vec_free(&stacks->locations);
    stack_list_free(&stacks->list);
    intern_free(&stacks->texts);
    intern_free(&stacks->modules);
    intern_free(&stacks->functions);
}

static const void *keep(struct intern_pool *pool, const void *bytes, size_t size)
{
    const uint32_t index = intern(pool, bytes, size);
    return pool->entries.items[index].bytes;
}

/* Modules and functions are interned as bytes, so their padding has to be zero. */
static const struct function *function_of(struct named_stacks *stacks,
                                          const struct named_location *named)
{
    struct module module;
    struct function function;
    memset(&module, 0, sizeof module);
    memset(&function, 0, sizeof function);
    module.path = intern_text(&stacks->texts, named->module);
    module.load_address = (uint64_t)named->load_address;
    module.fd = module.debug_fd = -1;
    module.is_kernel = named->is_kernel;
    if (named->build_id && !named->build_id[strspn(named->build_id, "0123456789abcdef")])
        text_copy(module.build_id, sizeof module.build_id, named->build_id);
    function.name = intern_text(&stacks->texts, named->function ?: named->module ? NULL : "???");
    function.short_name = intern_text(&stacks->texts, named->short_name) ?: function.name;
    function.module = named->module ? keep(&stacks->modules, &module, sizeof module) : NULL;
    function.offset = (uint64_t)named->offset;
    function.is_inlined = named->is_inlined;
    function.runtime_file =
        named->is_runtime ? intern_text(&stacks->texts, named->file ?: "") : NULL;
    return keep(&stacks->functions, &function, sizeof function);
}

/* Chains of inlined functions are kept short, or a small file could make every stack huge. */
static const struct source_location *outer_of(const struct named_stacks *stacks, uint64_t number)
{
    enum { LONGEST_CHAIN = 64 };
    const struct source_location *outer =
        number < stacks->locations.count ? stacks->locations.items[number].location : NULL;
    size_t length = 0;
    for (const struct source_location *location = outer; location; location = location->outer)
        length++;
    return length < LONGEST_CHAIN ? outer : NULL;
}

static void add_location(struct named_stacks *stacks, const struct named_location *named)
{
    const uint64_t pseudo_frame = (uint64_t)named->pseudo_frame - 1,
                   replaced = (uint64_t)named->replaces - 1;
    const struct source_location *location =
        *vec_push(&stacks->kept, NEW(struct source_location, .function = function_of(stacks, named),
                                     .file = intern_text(&stacks->texts, named->file),
                                     .line = (unsigned)named->line,
                                     .outer = outer_of(stacks, (uint64_t)named->outer)));
    struct frame frame = pseudo_frame < PSEUDO_COUNT
                             ? frame_of_pseudo(pseudo_frame)
                             : (struct frame){.offset = (uint64_t)named->address,
                                              .module = (uint32_t)stacks->locations.count,
                                              .guessed = named->is_guessed};
    frame.is_interpreter = named->is_interpreter;
    if (replaced < stacks->locations.count)
        stacks->locations.items[replaced].location = location;
    vec_push(&stacks->locations, (struct numbered_location){.location = location, .frame = frame});
}

void named_stacks_take(struct named_stacks *stacks, const struct event *event)
{
    if (event->kind == EVENT_LOCATION) {
        add_location(stacks, event->location);
    } else if (event->kind == EVENT_STACK) {
        for (size_t i = 0; i < event->stack.depth; i++) {
            const uint64_t number = (uint64_t)event->stack.locations[i];
            vec_push(&stacks->list.frames, number < stacks->locations.count
                                               ? stacks->locations.items[number].frame
                                               : frame_of_pseudo(PSEUDO_CUT));
        }
        stack_list_end(&stacks->list);
    }
}
