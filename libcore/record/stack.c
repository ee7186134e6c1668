#include "libcore/record/stack.h"

#include "libcore/base/text.h"

bool module_is_libc(const struct module *module)
{
    const char *name = text_base_name(module->path);
    return text_after(name, "libc.so") || text_after(name, "libc-2.") ||
           text_after(name, "libpthread") || text_after(name, "ld-musl");
}

const char *source_short_name(const char *path)
{
    static const char *const package_folders[] = {"/node_modules/", "/share/nodejs/"};
    const char *name = text_base_name(path), *rest = path;
    for (size_t i = 0; i < COUNT_OF(package_folders); i++)
        for (const char *found; (found = strstr(rest, package_folders[i]));)
            rest = found + strlen(package_folders[i]);
    if (rest != path || text_after(path, "node:"))
        return rest;
    if (name == path || !(text_after(name, "index.") || text_after(name, "__init__.")))
        return name;
    const char *slash = memrchr(path, '/', (size_t)(name - 1 - path));
    return slash ? slash + 1 : path;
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
