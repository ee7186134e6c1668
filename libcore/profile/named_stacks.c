#include "libcore/profile/named_stacks.h"

#include "libcore/base/text.h"

static const struct place *name_frame(void *context, struct frame frame)
{
    const struct named_stacks *stacks = context;
    return frame.module == MODULE_REMARK ? place_of_remark((enum remark)frame.offset)
                                         : stacks->places.items[frame.module].place;
}

void named_stacks_init(struct named_stacks *stacks)
{
    *stacks = (struct named_stacks){.list.namer = {name_frame, stacks}};
}

void named_stacks_free(struct named_stacks *stacks)
{
    vec_each (place, &stacks->kept)
        free(*place);
    vec_free(&stacks->kept);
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
    module.is_kernel = named->is_kernel;
    if (named->build_id && !named->build_id[strspn(named->build_id, "0123456789abcdef")])
        text_copy(module.build_id, sizeof module.build_id, named->build_id);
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
    const struct place *outer =
        number < stacks->places.count ? stacks->places.items[number].place : NULL;
    size_t length = 0;
    for (const struct place *place = outer; place; place = place->outer)
        length++;
    return length < LONGEST_CHAIN ? outer : NULL;
}

static void add_place(struct named_stacks *stacks, const struct named_place *named)
{
    const uint64_t remark = (uint64_t)named->remark - 1, replaced = (uint64_t)named->replaces - 1;
    const struct place *place = *vec_push(
        &stacks->kept, NEW(struct place, function_of(stacks, named), keep_text(stacks, named->file),
                           (unsigned)named->line, outer_of(stacks, (uint64_t)named->outer)));
    const struct frame frame = {(uint64_t)named->address, (uint32_t)stacks->places.count,
                                named->is_guessed};
    if (replaced < stacks->places.count)
        stacks->places.items[replaced].place = place;
    vec_push(&stacks->places, (struct numbered_place){
                                  place, remark < REMARK_COUNT ? frame_of_remark(remark) : frame});
}

void named_stacks_take(struct named_stacks *stacks, const struct event *event)
{
    if (event->kind == EVENT_PLACE) {
        add_place(stacks, event->place);
    } else if (event->kind == EVENT_STACK) {
        for (size_t i = 0; i < event->stack.depth; i++) {
            const uint64_t number = (uint64_t)event->stack.places[i];
            vec_push(&stacks->list.frames, number < stacks->places.count
                                               ? stacks->places.items[number].frame
                                               : frame_of_remark(REMARK_CUT));
        }
        stack_list_end(&stacks->list);
    }
}
