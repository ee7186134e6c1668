#include "libcore/profile/naming/location_sender.h"

struct named_location location_sender_describe(struct location_sender *sender,
                                               struct event_sink sink,
                                               const struct source_location *location)
{
    const struct function *function = location->function;
    const struct module *module = function->module;
    return (struct named_location){
        .function = function->name,
        .short_name = function->short_name == function->name ? NULL : function->short_name,
        .module = module ? module->path : NULL,
        .file = location->file,
        .line = location->line,
        .offset = (int64_t)function->offset,
        .load_address = module ? (int64_t)module->load_address : 0,
        .outer = location->outer ? location_sender_send(sender, sink, location->outer) : -1,
        .is_inlined = function->is_inlined,
        .build_id = module && *module->build_id ? module->build_id : NULL,
        .is_kernel = function_is_kernel(function),
        .is_runtime = function->runtime_file,
    };
}

int64_t location_sender_add(struct location_sender *sender, struct event_sink sink,
                            const struct named_location *named)
{
    event_send(sink, (struct event){EVENT_LOCATION, .location = named});
    return sender->count++;
}

int64_t location_sender_send(struct location_sender *sender, struct event_sink sink,
                             const struct source_location *location)
{
    const struct named_location named = location_sender_describe(sender, sink, location);
    const uint64_t key =
        hash_mix(hash_mix((uintptr_t)location->function, (uintptr_t)location->file),
                 (uint64_t)named.outer << 32 | location->line);
    uint64_t *known = &map_put(&sender->numbers, key)->number;
    if (!*known)
        *known = (uint64_t)location_sender_add(sender, sink, &named) + 1;
    return (int64_t)*known - 1;
}
