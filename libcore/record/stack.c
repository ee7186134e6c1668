#include "libcore/record/stack.h"

#include "libcore/base/text.h"

bool module_is_libc(const struct module *module)
{
    const char *name = text_base_name(module->path);
    return text_after(name, "libc.so") || text_after(name, "libc-2.") ||
           text_after(name, "libpthread") || text_after(name, "ld-musl");
}

bool function_is_unnamed_jit_code(const struct function *function)
{
    const char *path = function->module ? function->module->path : "/";
    return !function->name && (*path != '/' || text_after(path, "/memfd:")) &&
           !text_after(path, "[v");
}

#define NAMED(text) (&(const struct function){.name = (text), .short_name = (text)})

static const struct source_location pseudo_locations[PSEUDO_COUNT] = {
    [PSEUDO_CUT].function = NAMED("[stack cut]"),
    [PSEUDO_RUNNING_UNSEEN].function = NAMED("[running, stack not seen]"),
    [PSEUDO_BLOCKED_UNSEEN].function = NAMED("[blocked, stack not seen]"),
    [PSEUDO_PRUNED].function = NAMED("[pruned]"),
    [PSEUDO_CHARGED].function = NAMED("[no caller]"),
    [PSEUDO_TORN].function = NAMED("[stack changed while it was read]"),
    [PSEUDO_RUNTIME_UNSEEN].function = NAMED("[program's frames not seen]"),
    [PSEUDO_NATIVE_UNSEEN].function = NAMED("[native frames not seen]"),
};

const struct source_location *location_of_pseudo(enum pseudo_frame pseudo_frame)
{
    return &pseudo_locations[pseudo_frame];
}
