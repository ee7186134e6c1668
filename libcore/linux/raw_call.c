#include "libcore/linux/raw_call.h"

#include <errno.h>

#include "libcore/base/path.h"

static void add_name(struct buffer *out, const char *name, bool has_links, int64_t result)
{
    /* Tidying "file/" or "file/.." would hide why the call failed. */
    if (result == -ENOTDIR) {
        buffer_add_text(out, out->size > 1 ? "/" : "");
        buffer_add_text(out, name);
    } else {
        (has_links ? path_extend : path_append)(out, name);
    }
}

struct call_path call_path_join(struct buffer *out, struct call_path base, struct given_name name,
                                int64_t result)
{
    if (name.unread)
        return (struct call_path){0};
    /* An empty name means the descriptor itself, unless the call did not take it so. */
    if (name.text && !*name.text && result == -ENOENT)
        return (struct call_path){.text = ""};
    if (!name.text || !*name.text) {
        base.by_descriptor = true;
        return base;
    }

    const bool is_absolute = *name.text == '/';
    out->size = 0;
    if (!is_absolute)
        buffer_add_text(out, base.text ?: "...");
    add_name(out, name.text, !is_absolute && base.has_links, result);
    buffer_add_text(out, name.cut ? "..." : "");
    return (struct call_path){
        .text = buffer_text(out),
        .cut = name.cut || (!is_absolute && (base.cut || !base.text)),
        .has_links = true,
    };
}
