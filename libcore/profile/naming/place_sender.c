#include "libcore/profile/naming/place_sender.h"

struct named_place place_sender_describe(struct place_sender *sender, struct event_sink sink,
                                         const struct place *place)
{
    const struct function *function = place->function;
    const struct module *module = function->module;
    return (struct named_place){
        .function = function->name,
        .short_name = function->short_name == function->name ? NULL : function->short_name,
        .module = module ? module->path : NULL,
        .file = place->file,
        .line = place->line,
        .offset = (int64_t)function->offset,
        .load_address = module ? (int64_t)module->load_address : 0,
        .outer = place->outer ? place_sender_send(sender, sink, place->outer) : -1,
        .is_inlined = function->is_inlined,
        .build_id = module && *module->build_id ? module->build_id : NULL,
        .is_kernel = function_is_kernel(function),
    };
}

int64_t place_sender_add(struct place_sender *sender, struct event_sink sink,
                         const struct named_place *named)
{
    event_send(sink, (struct event){EVENT_PLACE, .place = named});
    return sender->count++;
}

int64_t place_sender_send(struct place_sender *sender, struct event_sink sink,
                          const struct place *place)
{
    const struct named_place named = place_sender_describe(sender, sink, place);
    const uint64_t key = hash_mix(hash_mix((uintptr_t)place->function, (uintptr_t)place->file),
                                  (uint64_t)named.outer << 32 | place->line);
    uint64_t *known = &map_put(&sender->numbers, key)->number;
    if (!*known)
        *known = (uint64_t)place_sender_add(sender, sink, &named) + 1;
    return (int64_t)*known - 1;
}
