#include "libcore/model/named_stacks.h"

static const struct place *name_frame(void *context, struct frame frame)
{
    const struct named_stacks *stacks = context;
    return frame.module == MODULE_REMARK ? place_of_remark((enum remark)frame.offset)
                                         : stacks->places.items[frame.offset];
}

void named_stacks_init(struct named_stacks *stacks)
{
    *stacks = (struct named_stacks){.list.namer = {name_frame, stacks}};
}

void named_stacks_free(struct named_stacks *stacks)
{
    vec_each (place, &stacks->places)
        free(*place);
    vec_free(&stacks->places);
    stack_list_free(&stacks->list);
    intern_free(&stacks->texts);
    intern_free(&stacks->modules);
    intern_free(&stacks->functions);
}

static const char *keep_text(struct named_stacks *stacks, const char *text)
{
    return text ? intern_text(&stacks->texts, text) : NULL;
}

static const void *keep(struct intern_pool *pool, const void *bytes, size_t size)
{
    const uint32_t index = intern(pool, bytes, size);
    return pool->entries.items[index].bytes;
}

/* They are compared as bytes, so their padding is cleared. */
static const struct function *function_of(struct named_stacks *stacks,
                                          const struct named_place *named)
{
    struct module module;
    struct function function;
    memset(&module, 0, sizeof module);
    memset(&function, 0, sizeof function);
    module.path = keep_text(stacks, named->module);
    module.load_address = (uint64_t)named->load_address;
    module.fd = module.debug_fd = -1;
    function.name = keep_text(stacks, named->function ?: named->module ? NULL : "???");
    function.short_name = keep_text(stacks, named->short_name) ?: function.name;
    function.module = named->module ? keep(&stacks->modules, &module, sizeof module) : NULL;
    function.offset = (uint64_t)named->offset;
    function.is_inlined = named->is_inlined;
    return keep(&stacks->functions, &function, sizeof function);
}

/* Chains of inlined functions are kept short, or a small file could make every stack huge. */
static const struct place *outer_of(const struct named_stacks *stacks, uint64_t number)
{
    enum { LONGEST_CHAIN = 64 };
    const struct place *outer = number < stacks->places.count ? stacks->places.items[number] : NULL;
    size_t length = 0;
    for (const struct place *place = outer; place; place = place->outer)
        length++;
    return length < LONGEST_CHAIN ? outer : NULL;
}

void named_stacks_take(struct named_stacks *stacks, const struct event *event)
{
    if (event->kind == EVENT_PLACE) {
        const struct named_place *named = event->place;
        struct place *place =
            NEW(struct place, function_of(stacks, named), keep_text(stacks, named->file),
                (unsigned)named->line, outer_of(stacks, (uint64_t)named->outer));
        vec_push(&stacks->places, place);
    } else if (event->kind == EVENT_STACK) {
        for (size_t i = 0; i < event->stack.depth; i++) {
            const uint64_t number = (uint64_t)event->stack.places[i];
            vec_push(&stacks->list.frames, number < stacks->places.count
                                               ? (struct frame){number}
                                               : frame_of_remark(REMARK_CUT));
        }
        stack_list_end(&stacks->list);
    }
}
