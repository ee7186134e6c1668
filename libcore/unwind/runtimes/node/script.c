#include "libcore/unwind/runtimes/node/script.h"

#include "libcore/base/text.h"

/* src/objects/script.tq */
enum { SCRIPT_LINE_OFFSET = 24, SCRIPT_ID = 64 };
enum { MAX_SOURCE_LENGTH = 64 << 20, MAX_LINES = 4 << 20, MAX_CACHED_BYTES = 32 << 20 };

struct line_count {
    struct v8_script *script;
    uint32_t offset;
    uint16_t last;
};

static void free_script(void *pointer)
{
    struct v8_script *script = pointer;
    free(script->name);
    vec_free(&script->line_starts);
    free(script);
}

void v8_forget_scripts(struct v8 *v8)
{
    map_free_with(&v8->scripts, free_script);
    v8->script_bytes = 0;
}

/* ECMAScript has four line terminators, and takes CR LF as one. */
static bool count_lines(void *context, const void *units, size_t count, size_t width)
{
    enum { LINE_SEPARATOR = 0x2028, PARAGRAPH_SEPARATOR = 0x2029 };
    struct line_count *lines = context;
    struct v8_script *script = lines->script;
    for (size_t i = 0; i < count; i++) {
        const uint16_t unit =
            width == 1 ? ((const uint8_t *)units)[i] : ((const uint16_t *)units)[i];
        lines->offset++;
        if (unit == '\n' && lines->last == '\r')
            script->line_starts.items[script->line_starts.count - 1] = lines->offset;
        else if (unit == '\n' || unit == '\r' || unit == LINE_SEPARATOR ||
                 unit == PARAGRAPH_SEPARATOR)
            vec_push(&script->line_starts, lines->offset);
        lines->last = unit;
    }
    return script->line_starts.count < MAX_LINES;
}

/* A sourceURL comment goes before the name, as in V8's own traces. A module is named by a URL. */
static bool read_name(struct v8 *v8, uint64_t object, struct v8_script *script)
{
    AUTO_BUFFER struct buffer bytes = {0};
    const uint64_t url = v8_field(v8, object, v8->layout.script.source_url);
    const bool has_url = v8_is_string(v8, url);
    const uint64_t name = has_url ? url : v8_field(v8, object, v8->layout.script.name);
    if (v8_type_of_map(v8, v8_field(v8, name, 0)) == V8_NO_TYPE ||
        (v8_is_string(v8, name) && !v8_read_name(v8, name, &bytes)))
        return false;
    const char *text = bytes.size ? buffer_text(&bytes) : "<anonymous>";
    const char *path = text_after(text, "file://");
    script->name = alloc_text(path && *path == '/' && !strchr(path, '%') ? path : text);
    script->first_line =
        1 + (has_url ? 0 : (int64_t)v8_smi(v8_field(v8, object, SCRIPT_LINE_OFFSET)));
    return true;
}

static bool is_unchanged(struct v8 *v8, uint64_t object, int offset, uint64_t value)
{
    uint64_t now;
    return runtime_read(v8->memory, object - V8_TAG + (uint64_t)offset, &now, sizeof now) &&
           now == value;
}

static struct v8_script *read_script(struct v8 *v8, uint64_t object, uint64_t source)
{
    const uint64_t name = v8_field(v8, object, v8->layout.script.name);
    const uint64_t source_map = v8_field(v8, source, 0);
    struct v8_script *script = alloc_zeroed(1, sizeof *script);
    struct line_count lines = {.script = script};
    script->has_lines =
        v8_visit_string(v8, source, MAX_SOURCE_LENGTH,
                        (struct v8_text_visitor){.visit = count_lines, .context = &lines}) &&
        lines.offset < MAX_SOURCE_LENGTH;
    /* The result is kept, so it must not be of strings that the GC moved meanwhile. */
    if (read_name(v8, object, script) && is_unchanged(v8, object, v8->layout.script.name, name) &&
        is_unchanged(v8, object, v8->layout.script.source, source) &&
        is_unchanged(v8, source, 0, source_map))
        return script;
    free_script(script);
    return NULL;
}

const struct v8_script *v8_find_script(struct v8 *v8, uint64_t object)
{
    /* Addresses are reused, and each worker counts its scripts' ids anew. */
    const uint64_t source = v8_field(v8, object, v8->layout.script.source);
    const uint64_t key =
        hash_mix(hash_mix(hash_mix(0, object), source), v8_field(v8, object, SCRIPT_ID));
    struct v8_script *script = map_get(&v8->scripts, key);
    if (script || !(script = read_script(v8, object, source)))
        return script;
    if (v8->script_bytes > MAX_CACHED_BYTES)
        v8_forget_scripts(v8);
    v8->script_bytes += sizeof *script + strlen(script->name) +
                        script->line_starts.capacity * VEC_ITEM_SIZE(&script->line_starts);
    return map_put(&v8->scripts, key)->pointer = script;
}

unsigned v8_script_line(const struct v8_script *script, int64_t offset)
{
    if (offset < 0 || !script->has_lines)
        return 0;
    const size_t index =
        vec_partition(&script->line_starts, i, script->line_starts.items[i] <= offset);
    return (unsigned)MAX(script->first_line + (int64_t)index, 0);
}
