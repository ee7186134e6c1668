/* A call that was inlined never comes to its function's probe. DWARF says where that is so. */

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/instruments/probe/search.h"
#include "libcore/symbol/demangle.h"
#include "libcore/symbol/lines.h"

#define SEARCH_TIMEOUT_NS (2 * SECOND_NS)

enum { NAMED_FUNCTIONS = 3 };

struct inlined_search {
    struct descriptor *descriptor;
    struct map seen; /* by the hash of a name */
    size_t count;
    struct buffer names;
};

static void take_call(void *context, const char *function)
{
    struct inlined_search *self = context;
    if (map_put(&self->seen, hash_bytes(function, strlen(function)))->number++)
        return;
    AUTO_FREE char *name = demangle(function);
    if ((descriptor_matches(self->descriptor, IN_FUNCTION, name) ||
         strcmp(self->descriptor->parts[IN_FUNCTION], function) == 0) &&
        self->count++ < NAMED_FUNCTIONS)
        buffer_printf(&self->names, "%s%.100s", self->names.size ? ", " : "", name);
}

void search_inlined_calls(struct search *search, struct matched_file match)
{
    const struct program_file *file = match.file;
    struct line_table *table =
        line_table_open(file->image)
            ?: (file->debug_image ? line_table_open(file->debug_image) : NULL);
    if (!table)
        return;
    struct inlined_search self = {.descriptor = match.descriptor};
    AUTO_BUFFER struct buffer reason = {0};
    const bool is_whole =
        line_table_each_inlined(table, clock_now_ns() + SEARCH_TIMEOUT_NS, take_call, &self);
    if (self.count > NAMED_FUNCTIONS)
        buffer_printf(&self.names, " and %zu more", self.count - NAMED_FUNCTIONS);
    if (self.count)
        buffer_printf(&reason,
                      "%s has inlined calls of %s, which give no hit; build it with "
                      "-fno-inline",
                      text_base_name(file->path), buffer_text(&self.names));
    else if (!is_whole)
        buffer_printf(&reason, "%s is too large to be searched for such calls, which give no hit",
                      text_base_name(file->path));
    if (reason.size)
        vec_push(&search->set->omissions,
                 (struct omission){.function = "inlined code",
                                   .reason = search_text(search, buffer_text(&reason))});
    buffer_free(&self.names);
    map_free(&self.seen);
    line_table_close(table);
}
