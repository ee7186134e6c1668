#include "libcore/unwind/runtimes/perl/subs.h"

#include "libcore/base/text.h"

enum { MAX_NAME_LENGTH = 1024 };

/* 0 if the value has another type. */
static uint64_t find_body(struct runtime *runtime, uint64_t sv, unsigned type)
{
    const struct perl_layout *layout = perl_layout(runtime);
    const uint64_t flags = runtime_number(runtime->memory, sv + layout->sv.flags, 4);
    return (flags & layout->sv.type_mask) == type
               ? runtime_word(runtime->memory, sv + layout->sv.any)
               : 0;
}

bool perl_read_sub(struct runtime *runtime, uint64_t cv, struct perl_sub *out)
{
    const struct perl_layout *layout = perl_layout(runtime);
    struct runtime_memory *memory = runtime->memory;
    const uint64_t body = find_body(runtime, cv, layout->sv.cv_type)
                              ?: find_body(runtime, cv, layout->sv.format_type);
    if (!body)
        return false;
    *out = (struct perl_sub){.root = runtime_word(memory, body + layout->cv.root),
                             .file = runtime_word(memory, body + layout->cv.file),
                             .stash = runtime_word(memory, body + layout->cv.stash),
                             .name = runtime_word(memory, body + layout->cv.gv),
                             .flags = runtime_number(memory, body + layout->cv.flags, 4)};
    return out->root;
}

/* A hash's key has a NUL after its text, and then flags that say whether it is UTF-8 or Latin-1. */
static bool add_key(struct runtime *runtime, uint64_t hek, struct buffer *out)
{
    const struct perl_layout *layout = perl_layout(runtime);
    const size_t length = runtime_number(runtime->memory, hek + layout->hek.length, 4);
    char text[MAX_NAME_LENGTH + 2];
    if (!length || length > MAX_NAME_LENGTH ||
        !runtime_read_cached(runtime->memory, hek + layout->hek.key, text, length + 2) ||
        strnlen(text, length + 1) != length)
        return false;
    if (!(text[length + 1] & layout->hek.utf8))
        return text_add_units(out, text, length, 1);
    buffer_add_text(out, text);
    return true;
}

/* A package that has been deleted has no name. */
static bool add_package(struct runtime *runtime, uint64_t stash, struct buffer *out)
{
    const struct perl_layout *layout = perl_layout(runtime);
    struct runtime_memory *memory = runtime->memory;
    const uint64_t body = find_body(runtime, stash, layout->sv.hv_type);
    uint64_t name = 0;
    if (stash && !body)
        return false;
    if (stash && runtime_number(memory, stash + layout->sv.flags, 4) & layout->hv.has_aux) {
        const uint64_t aux =
            layout->hv.aux ? body + layout->hv.aux
                           : runtime_word(memory, stash + layout->sv.value) +
                                 (runtime_word(memory, body + layout->hv.max) + 1) * sizeof name;
        name = runtime_word(memory, aux + layout->hv.name);
        if (runtime_number(memory, aux + layout->hv.name_count, 4))
            name = runtime_word(memory, name);
    }
    if (!name)
        buffer_add_text(out, "__ANON__");
    else if (!add_key(runtime, name, out))
        return false;
    buffer_add_text(out, "::");
    return true;
}

bool perl_name_sub(struct runtime *runtime, const struct perl_sub *sub, struct buffer *out)
{
    const struct perl_layout *layout = perl_layout(runtime);
    struct runtime_memory *memory = runtime->memory;
    uint64_t stash = sub->stash, name = sub->name;
    if (!name) {
        buffer_add_text(out, "(unknown)");
        return true;
    }
    if (!(sub->flags & layout->cv.named)) {
        if (!find_body(runtime, sub->name, layout->sv.gv_type))
            return false;
        /* After `local *__ANON__ = 'name'`, the effective glob is another. */
        const uint64_t pointers = runtime_word(memory, sub->name + layout->sv.value);
        const uint64_t effective = runtime_word(memory, pointers + layout->gv.egv);
        const uint64_t glob = find_body(runtime, effective ?: sub->name, layout->sv.gv_type);
        if (!glob)
            return false;
        stash = runtime_word(memory, glob + layout->gv.stash);
        name = runtime_word(memory, glob + layout->gv.name);
    }
    return (sub->flags & layout->cv.lexical || add_package(runtime, stash, out)) &&
           add_key(runtime, name, out);
}
