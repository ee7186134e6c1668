#include "libcore/instruments/vm/report/page_picture.h"

#include <inttypes.h>

struct tally {
    size_t pages[PAGE_STATES];
};

static struct tally count_states(const struct page_picture *picture, size_t first, size_t count)
{
    struct tally tally = {0};
    for (size_t page = first; page < MIN(first + count, picture->page_count); page++)
        tally.pages[picture->states[page]]++;
    return tally;
}

void page_picture_fit(struct page_picture *picture, size_t cells)
{
    for (picture->cell_pages = 1; picture->cell_pages * MAX(cells, 1U) < picture->page_count;)
        picture->cell_pages *= 2;
    picture->cell_count = (picture->page_count + picture->cell_pages - 1) / picture->cell_pages;
}

char page_picture_mark(const struct page_picture *picture, size_t cell)
{
    const struct tally tally =
        count_states(picture, cell * picture->cell_pages, picture->cell_pages);
    if (tally.pages[PAGE_SWAPPED])
        return MARK_SWAPPED;
    if (!tally.pages[PAGE_RESIDENT])
        return MARK_UNTOUCHED;
    return tally.pages[PAGE_UNTOUCHED] ? MARK_PARTLY : MARK_RESIDENT;
}

void page_picture_describe(struct buffer *out, const struct page_picture *picture, bool is_partial)
{
    static const struct {
        enum page_state state;
        char mark;
    } key[] = {{PAGE_RESIDENT, MARK_RESIDENT},
               {PAGE_SWAPPED, MARK_SWAPPED},
               {PAGE_UNTOUCHED, MARK_UNTOUCHED}};
    const struct tally tally = count_states(picture, 0, picture->page_count);
    if (is_partial)
        buffer_printf(out, "from %" PRIx64 ": ", picture->start);
    for (size_t i = 0; i < COUNT_OF(key); i++)
        buffer_printf(out, "%c %s %s, ", key[i].mark, page_state_name(key[i].state),
                      shown_bytes(tally.pages[key[i].state] * picture->page_size).text);
    buffer_printf(out, "%s a cell", shown_bytes(page_picture_cell_bytes(picture)).text);
    if (picture->cell_pages > 1)
        buffer_printf(out, ", %c partly", MARK_PARTLY);
}

/* With an address before it, sixteen bytes just fit into 80 columns. */
void hex_dump_line(struct buffer *out, const uint8_t *bytes, size_t size)
{
    enum { GROUP = 8 };
    for (size_t i = 0; i < size; i++) {
        buffer_add_text(out, i % GROUP ? " " : "  ");
        buffer_add_hex(out, bytes[i], 2);
    }
    buffer_add_text(out, "  ");
    for (size_t i = 0; i < size; i++)
        buffer_add_char(out, (char)(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '.'));
}
