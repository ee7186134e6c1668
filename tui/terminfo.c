#include "tui/terminfo.h"

#include <curses.h>
#include <stdlib.h>
#include <term.h>
#include <unistd.h>

#include "libcore/base/alloc.h"
#include "libcore/base/buffer.h"

#define FALLBACK_TERM "auscult"

static const struct {
    const char *name, *value;
} capabilities[] = {
    {"cr", "\r"},
    {"cud1", "\n"},
    {"cup", "\033[%i%p1%d;%p2%dH"},
    {"clear", "\033[H\033[J"},
    {"el", "\033[K"},
    {"ed", "\033[J"},
    {"sgr0", "\033[m"},
    {"bold", "\033[1m"},
    {"rev", "\033[7m"},
    {"smul", "\033[4m"},
    {"civis", "\033[?25l"},
    {"cnorm", "\033[?25h"},
    {"smcup", "\033[?1049h"},
    {"rmcup", "\033[?1049l"},
    {"u7", "\033[6n"},
    {"kcuu1", "\033[A"},
    {"kcud1", "\033[B"},
    {"kcuf1", "\033[C"},
    {"kcub1", "\033[D"},
    {"kpp", "\033[5~"},
    {"knp", "\033[6~"},
};

static void add_short(struct buffer *out, size_t number)
{
    buffer_add_char(out, (char)(number & 0xff));
    buffer_add_char(out, (char)(number >> 8 & 0xff));
}

/* The format is that of term(5): a header, the name, flags, numbers, offsets and strings. */
static char *describe_fallback(void)
{
    enum { MAGIC = 0432, ABSENT = 0xffff };
    /* Of the flags only auto_right_margin and eat_newline_glitch; the length is even with them. */
    static const char name[] = FALLBACK_TERM, flags[] = {0, 1, 0, 0, 1, 0};
    _Static_assert((sizeof name + sizeof flags) % 2 == 0, "the offsets must be aligned");

    AUTO_BUFFER struct buffer offsets = {0};
    AUTO_BUFFER struct buffer strings = {0};
    for (const char *const *wanted = strnames; *wanted; wanted++) {
        size_t offset = ABSENT;
        for (size_t i = 0; i < COUNT_OF(capabilities); i++) {
            if (strcmp(capabilities[i].name, *wanted) == 0) {
                offset = strings.size;
                buffer_add(&strings, capabilities[i].value, strlen(capabilities[i].value) + 1);
            }
        }
        add_short(&offsets, offset);
    }

    AUTO_BUFFER struct buffer entry = {0};
    const size_t header[] = {MAGIC, sizeof name, sizeof flags, 0, offsets.size / 2, strings.size};
    for (size_t i = 0; i < COUNT_OF(header); i++)
        add_short(&entry, header[i]);
    buffer_add(&entry, name, sizeof name);
    buffer_add(&entry, flags, sizeof flags);
    buffer_add(&entry, offsets.data, offsets.size);
    buffer_add(&entry, strings.data, strings.size);

    struct buffer text = {0};
    buffer_add_text(&text, "hex:");
    for (size_t i = 0; i < entry.size; i++)
        buffer_add_hex(&text, (unsigned char)entry.data[i], 2);
    return buffer_text(&text);
}

const char *terminfo_choose(void)
{
    const char *name = getenv("TERM");
    if (name && *name && setupterm(name, STDOUT_FILENO, &(int){0}) == OK) {
        del_curterm(cur_term);
        return name;
    }
    AUTO_FREE char *description = describe_fallback();
    setenv("TERMINFO", description, true);
    return FALLBACK_TERM;
}
