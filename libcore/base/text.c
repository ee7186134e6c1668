#include "libcore/base/text.h"

#include <iconv.h>
#include <wchar.h>

#include "libcore/base/alloc.h"

bool text_passes_utf8;

enum { MAX_UTF8 = 4, ESCAPE_LENGTH = 4, ELLIPSIS_CELLS = 3 };

/* One character of input and what is shown for it. */
struct glyph {
    size_t consumed, size, cells;
    char shown[MAX_UTF8 * ESCAPE_LENGTH];
};

size_t utf8_decode(const char *text, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80) {
        *code_point = bytes[0];
        return 1;
    }
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    const size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    if (point < smallest[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
        return 0;
    *code_point = point;
    return length;
}

/* Only the conversion from UTF-32 is built into glibc. The others would load a module. */
bool text_add_units(struct buffer *out, const void *units, size_t count, size_t width)
{
    enum { HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATE_BITS = 10 };
    AUTO_FREE uint32_t *points = alloc_zeroed(count + 1, sizeof *points);
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t unit = 0, *last = &points[length - (length > 0)];
        memcpy(&unit, (const char *)units + i * width, width);
        if (!unit)
            return false;
        if ((unit - LOW_SURROGATE) >> SURROGATE_BITS || (*last - HIGH_SURROGATE) >> SURROGATE_BITS)
            points[length++] = unit;
        else
            *last = 0x10000 + ((*last - HIGH_SURROGATE) << SURROGATE_BITS) + unit - LOW_SURROGATE;
    }
    size_t left = length * sizeof *points, room = length * MAX_UTF8;
    char *from = (char *)points, *to = buffer_reserve(out, room);
    iconv_t converter = iconv_open("UTF-8", "UCS-4LE");
    if ((intptr_t)converter == -1)
        return false;
    const bool is_valid = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    iconv_close(converter);
    out->size = is_valid ? (size_t)(to - out->data) : out->size;
    return is_valid;
}

bool text_is_control(uint32_t point)
{
    return point < 0x20 || (point >= 0x7f && point < 0xa0) || point == 0x61c || point == 0x200e ||
           point == 0x200f || (point >= 0x2028 && point <= 0x202e) ||
           (point >= 0x2066 && point <= 0x2069);
}

static struct glyph next_glyph(const char *text)
{
    static const char letters[] = {['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['\\'] = '\\'};
    uint32_t point = 0;
    const size_t length = utf8_decode(text, &point);
    if (length == 1 && point < sizeof letters && letters[point])
        return (struct glyph){
            .consumed = 1, .size = 2, .cells = 2, .shown = {'\\', letters[point]}};

    struct glyph glyph = {.consumed = MAX(length, 1)};
    const int cells = length && !text_is_control(point)
                          ? MAX(wcwidth((wchar_t)point), text_passes_utf8 ? 1 : -1)
                          : -1;
    if (cells >= 0) {
        memcpy(glyph.shown, text, length);
        glyph.size = length;
        glyph.cells = (size_t)cells;
        return glyph;
    }
    for (size_t i = 0; i < glyph.consumed; i++) {
        static const char digits[] = "0123456789abcdef";
        const unsigned char byte = (unsigned char)text[i];
        const char escape[ESCAPE_LENGTH] = {'\\', 'x', digits[byte >> 4], digits[byte & 0xf]};
        memcpy(glyph.shown + glyph.size, escape, sizeof escape);
        glyph.size += sizeof escape;
    }
    glyph.cells = glyph.size;
    return glyph;
}

static bool is_plain(char c)
{
    return c >= ' ' && c <= '~' && c != '\\';
}

/*
 * How many bytes from the start stand for themselves. A trace has millions, so it takes 8 at once.
 */
static size_t count_plain(const char *text, size_t size)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    size_t count = 0;
    for (uint64_t word; count + sizeof word <= size; count += sizeof word) {
        memcpy(&word, text + count, sizeof word);
        if ((word | (word + ones) | (word - ones * ' ') | ((word ^ ones * '\\') - ones)) & ones
                                                                                               << 7)
            break;
    }
    while (count < size && is_plain(text[count]))
        count++;
    return count;
}

/* Shows whole characters while they fit, in `out` unless that is NULL. Returns the cells used. */
static size_t show(struct buffer *out, const char *text, size_t cells)
{
    const char *end = text + strlen(text);
    size_t used = 0;
    for (;;) {
        const size_t plain = count_plain(text, MIN((size_t)(end - text), cells - used));
        if (out)
            buffer_add(out, text, plain);
        text += plain;
        used += plain;
        if (!*text)
            return used;

        const struct glyph glyph = next_glyph(text);
        if (glyph.cells > cells - used)
            return used;
        if (out)
            buffer_add(out, glyph.shown, glyph.size);
        text += glyph.consumed;
        used += glyph.cells;
    }
}

/* Most cells of a table are a short word, for which this is quicker than measuring first. */
size_t text_escape(struct buffer *out, const char *text)
{
    enum { SHORT = 12 };
    char *copy = buffer_reserve(out, SHORT);
    size_t size = 0;
    for (; size < SHORT && is_plain(text[size]); size++)
        copy[size] = text[size];
    out->size += size;
    return text[size] ? size + show(out, text + size, SIZE_MAX) : size;
}

size_t text_width(const char *text)
{
    return show(NULL, text, SIZE_MAX);
}

size_t text_fit(struct buffer *out, const char *text, size_t cells, enum text_cut cut)
{
    size_t width = text_width(text);
    if (width <= cells)
        return text_escape(out, text);

    const size_t dots = MIN(cells, ELLIPSIS_CELLS);
    if (cut == CUT_END) {
        const size_t used = show(out, text, cells - dots);
        buffer_add_repeated(out, '.', dots);
        return used + dots;
    }
    while (width > cells - dots) {
        const struct glyph glyph = next_glyph(text);
        text += glyph.consumed;
        width -= glyph.cells;
    }
    buffer_add_repeated(out, '.', dots);
    return dots + text_escape(out, text);
}

void text_copy(char *out, size_t capacity, const char *text)
{
    const size_t length = strnlen(text, capacity - 1);
    memcpy(out, text, length);
    out[length] = '\0';
}

const char *text_after(const char *text, const char *prefix)
{
    const size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

char *text_trim(char *text)
{
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    for (size_t length = strlen(text); length && strchr(blanks, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

bool text_normalize_file(struct buffer *text)
{
    static const char mark[] = "\xef\xbb\xbf", no_break_space[] = "\xc2\xa0";
    if (strlen(buffer_text(text)) != text->size)
        return false;
    const char *next = text_after(text->data, mark) ?: text->data;
    for (text->size = 0; *next; next++) {
        char c = *next;
        if (c == '\r')
            c = '\n';
        else if (text_after(next, no_break_space))
            c = ' ';
        next += text_after(next, "\r\n") || text_after(next, no_break_space);
        text->data[text->size++] = c;
    }
    return true;
}

const char *text_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

size_t text_distance(const char *from, const char *to)
{
    enum { LONGEST = 128 };
    size_t row[LONGEST + 1];
    const size_t length = strnlen(to, LONGEST);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; i < LONGEST && from[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const size_t changed = diagonal + (from[i] != to[j - 1]);
            diagonal = row[j];
            row[j] = MIN(changed, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

bool text_fail_at(const char *text, const char *place, const char *fault, struct error *error)
{
    enum { AROUND = 40 };
    const int column = (int)(place - text), before = MIN(column, AROUND);
    return fail(error, ERROR_USAGE, "%s, at column %d: %s%.*s-->%.*s%s", fault, column + 1,
                before < column ? "..." : "", before, place - before, AROUND, place,
                strlen(place) > AROUND ? "..." : "");
}
