#include "libcore/symbol/resymbolize.h"

#include <ctype.h>

#include "libcore/base/map.h"
#include "libcore/base/text.h"
#include "libcore/symbol/symbolizer.h"

#define OPENING "Analysis of sampling "
#define NAMELESS "???  (in "
#define LOADED ")  load address "

enum { MAX_IMAGES = 10000 };

struct parser {
    VEC(char *) lines;
    struct symbolizer *symbolizer;
    struct map modules; /* by name and load address: the module's number, from 1 */
    struct resymbolized *counts;
};

static uint64_t key_of(const char *name, size_t length, uint64_t load_address)
{
    return hash_mix(hash_bytes(name, length), load_address);
}

static void trim_end(char *line)
{
    for (size_t length = strlen(line); length && isspace((unsigned char)line[length - 1]);)
        line[--length] = '\0';
}

/* Whatever quotes or indents the first line is taken off them all. A fence ends the report. */
static void split_lines(struct parser *parser, char *text, const char *opening)
{
    const char *prefix = opening;
    while (prefix > text && strchr("> \t|", prefix[-1]))
        prefix--;
    const size_t length = (size_t)(opening - prefix);
    for (char *rest = text + (prefix - text), *line; (line = strsep(&rest, "\n"));) {
        for (size_t i = 0; i < length && *line == prefix[i]; i++)
            line++;
        trim_end(line);
        if (text_after(line, "```") || text_after(line, "~~~"))
            break;
        vec_push(&parser->lines, line);
    }
}

/* "0x1000 - 0x1fff  name  <build id>  path" */
static bool read_image(struct parser *parser, const char *line)
{
    char *rest;
    struct module module = {
        .path = "", .load_address = strtoull(line, &rest, 16), .fd = -1, .debug_fd = -1};
    if (!module.load_address || !text_after(rest, " - "))
        return false;
    module.end_address = strtoull(rest + strlen(" - "), &rest, 16) + 1;
    const char *name = text_after(rest, "  "), *id = name ? strstr(name, "  <") : NULL;
    if (!id)
        return false;
    const size_t length = strspn(id + strlen("  <"), "0123456789abcdef");
    const uint64_t key = key_of(name, (size_t)(id - name), module.load_address);
    if (!length || length >= sizeof module.build_id || map_find(&parser->modules, key) ||
        parser->modules.count == MAX_IMAGES)
        return true;
    memcpy(module.build_id, id + strlen("  <"), length);
    symbolizer_take(parser->symbolizer, &(struct event){.kind = EVENT_MODULE, .module = &module});
    const size_t number = parser->modules.count + 1;
    map_put(&parser->modules, key)->number = number;
    return true;
}

/* Returns how many of the lines belong to the report, or 0 if it lacks its images. */
static size_t read_images(struct parser *parser)
{
    size_t end = 0;
    for (size_t i = 0; i < parser->lines.count; i++) {
        const char *line = parser->lines.items[i];
        if (end ? read_image(parser, line) : strcmp(line, "Binary Images:") == 0)
            end = i + 1;
        else if (end && *line)
            break;
    }
    return end;
}

/* Its backslashes have been doubled once already. */
static void write_safely(struct buffer *out, char *text)
{
    for (char *piece; (piece = strsep(&text, "\\"));) {
        text_escape(out, piece);
        buffer_add_text(out, text ? "\\" : "");
    }
}

/* Writes up to the end of the first nameless frame, and returns what follows it, or NULL. */
static char *write_frame(struct buffer *out, struct parser *parser, char *line)
{
    char *mark = strstr(line, NAMELESS), *loaded = mark ? strstr(mark, LOADED) : NULL, *rest;
    if (!loaded) {
        write_safely(out, line);
        return NULL;
    }
    char *name = mark + strlen(NAMELESS);
    const uint64_t address = strtoull(loaded + strlen(LOADED), &rest, 16);
    const union map_value *slot =
        text_after(rest, " + ")
            ? map_find(&parser->modules, key_of(name, (size_t)(loaded - name), address))
            : NULL;
    const struct namer namer = symbolizer_namer(parser->symbolizer);
    const struct source_location *location =
        slot ? namer.name(namer.context,
                          (struct frame){.offset = strtoull(rest + strlen(" + "), &rest, 16),
                                         .module = (uint32_t)slot->number - 1})
             : NULL;
    const char *function = location ? location_outermost(location)->function->short_name : NULL;
    ++*(function ? &parser->counts->named : &parser->counts->unnamed);

    *mark = *loaded = '\0';
    write_safely(out, line);
    text_escape(out, function ?: "???");
    buffer_add_text(out, "  (in ");
    write_safely(out, name);
    buffer_add_char(out, ')');
    return function ? rest : loaded + 1;
}

bool resymbolize(struct buffer *out, struct buffer *text, const struct debug_search *search,
                 struct resymbolized *counts, struct error *error)
{
    const char *opening = text_normalize_file(text) ? strstr(buffer_text(text), OPENING) : NULL;
    if (!opening)
        return fail(error, ERROR_FAILED,
                    "that is no text report of sample's; one begins with '" OPENING "...'");
    struct parser parser = {.symbolizer = symbolizer_new(search), .counts = counts};
    split_lines(&parser, text->data, opening);
    const size_t count = read_images(&parser);
    for (size_t i = 0; i < count; i++) {
        for (char *rest = parser.lines.items[i]; rest;)
            rest = write_frame(out, &parser, rest);
        buffer_add_char(out, '\n');
    }
    symbolizer_free(parser.symbolizer);
    map_free(&parser.modules);
    vec_free(&parser.lines);
    return count ||
           fail(error, ERROR_FAILED, "the report lacks its Binary Images; ask for the whole of it");
}
