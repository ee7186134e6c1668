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

const struct source_location *location_of_pseudo(enum pseudo_frame pseudo_frame)
{
#define NAMED(text)                                                                                \
    {                                                                                              \
        .name = (text), .short_name = (text)                                                       \
    }
    static const struct function functions[PSEUDO_COUNT] = {
        [PSEUDO_CUT] = NAMED("[stack cut]"),
        [PSEUDO_RUNNING_UNSEEN] = NAMED("[running, stack not seen]"),
        [PSEUDO_BLOCKED_UNSEEN] = NAMED("[blocked, stack not seen]"),
        [PSEUDO_PRUNED] = NAMED("[pruned]"),
        [PSEUDO_CHARGED] = NAMED("[no caller]"),
    };
#undef NAMED
    static const struct source_location locations[PSEUDO_COUNT] = {
        [PSEUDO_CUT].function = &functions[PSEUDO_CUT],
        [PSEUDO_RUNNING_UNSEEN].function = &functions[PSEUDO_RUNNING_UNSEEN],
        [PSEUDO_BLOCKED_UNSEEN].function = &functions[PSEUDO_BLOCKED_UNSEEN],
        [PSEUDO_PRUNED].function = &functions[PSEUDO_PRUNED],
        [PSEUDO_CHARGED].function = &functions[PSEUDO_CHARGED],
    };
    return &locations[pseudo_frame];
}
