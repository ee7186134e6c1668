#include "libcore/unwind/runtimes/node/call_site.h"

#include "libcore/unwind/runtimes/node/code.h"
#include "libcore/unwind/runtimes/node/receiver.h"

enum { COUNT_BITS = 8 };

/* A closure that has been moved loses its map at once, but its other fields only later. */
static uint64_t function_of(struct v8 *v8, uint64_t closure, uint64_t code)
{
    if (closure != V8_NO_CLOSURE)
        return v8_field(v8, closure, v8->layout.function_shared);
    const union map_value *owner = map_find(&v8->recent.owners, code);
    return owner ? owner->number : 0;
}

static bool find_compiled(struct v8 *v8, const struct v8_call_site *site, struct v8_places *places)
{
    const struct v8_code code = v8_find_code(v8, site->address - site->is_return);
    const uint64_t shared = function_of(v8, site->closure, code.object);
    if (!v8_code_is_of(v8, &code, shared))
        return false;
    map_put(&v8->recent.owners, code.object)->number = shared;
    return v8_code_places(v8, &code, shared, site->address, site->is_return, places);
}

static bool find_interpreted(struct v8 *v8, const struct v8_call_site *site,
                             struct v8_places *places)
{
    const uint64_t shared = function_of(v8, site->closure, site->bytecode);
    if (!v8_is_object(site->bytecode) || v8_function_bytecode(v8, shared) != site->bytecode)
        return false;
    map_put(&v8->recent.owners, site->bytecode)->number = shared;
    places->count = 1;
    places->items[0] = (struct v8_place){
        .shared = shared,
        .script_offset =
            site->has_offset ? v8_bytecode_position(v8, site->bytecode, site->offset) : V8_UNKNOWN};
    return true;
}

static bool name_function(struct v8 *v8, const struct v8_call_site *site, uint64_t type)
{
    struct v8_places places;
    if (!(site->address ? find_compiled : find_interpreted)(v8, site, &places))
        return false;
    places.items[places.count - 1].closure = site->closure;
    places.items[places.count - 1].type = type;
    for (size_t i = 0; i < places.count; i++) {
        struct frame frame;
        if (!v8_function_frame(v8, &places.items[i], &frame))
            return false;
        vec_push(&v8->recent.frames, frame);
    }
    return true;
}

static bool name_builtin(struct v8 *v8, const struct v8_call_site *site, uint64_t type)
{
    const uint64_t shared = v8_field(v8, site->closure, v8->layout.function_shared);
    struct frame frame;
    if (!v8_function_is_builtin(v8, shared))
        return false;
    if (v8_builtin_frame(v8, shared, type, &frame))
        vec_push(&v8->recent.frames, frame);
    return true;
}

/* Most of a stack is as it was in the last sample, and then costs only reads of its receivers. */
static bool add_frames(struct v8 *v8, const struct v8_call_site *site, struct captured_stack *stack,
                       bool (*name)(struct v8 *v8, const struct v8_call_site *site, uint64_t type))
{
    struct v8_recent *recent = &v8->recent;
    const uint64_t type = v8_receiver_type(v8, site->closure, site->receiver);
    const uint64_t words[] = {
        site->closure,          site->address, site->is_return, site->bytecode, site->has_offset,
        (uint64_t)site->offset, type};
    const uint64_t key = hash_mix(hash_bytes(words, sizeof words), name == name_builtin);
    const union map_value *known = map_find(&recent->call_sites, key);
    const size_t first = known ? known->number >> COUNT_BITS : recent->frames.count;
    if (!known && !name(v8, site, type)) {
        recent->frames.count = first;
        return false;
    }
    const size_t count = known ? known->number % (1U << COUNT_BITS) : recent->frames.count - first;
    if (site->closure != V8_NO_CLOSURE)
        map_put(&recent->call_sites, key)->number = first << COUNT_BITS | count;
    for (size_t i = 0; i < count; i++)
        captured_stack_add(stack, recent->frames.items[first + i], site->stack_pointer);
    return true;
}

bool v8_add_call_site(struct v8 *v8, const struct v8_call_site *site, struct captured_stack *stack)
{
    return add_frames(v8, site, stack, name_function);
}

bool v8_add_builtin(struct v8 *v8, const struct v8_call_site *site, struct captured_stack *stack)
{
    return add_frames(v8, site, stack, name_builtin);
}
