#pragma once

/* Pages and bytes as characters. */

#include "libcore/instruments/vm/report/rows.h"

enum { MARK_UNTOUCHED = '.', MARK_RESIDENT = '#', MARK_SWAPPED = 's', MARK_PARTLY = '+' };

/* Set the first four members, and call page_picture_fit(). */
struct page_picture {
    const uint8_t *states; /* of enum page_state; borrowed */
    size_t page_count;
    uint64_t start, page_size;
    size_t cell_pages, cell_count;
};

/* Each cell gets the fewest pages, a power of two, with which there are at most so many cells. */
void page_picture_fit(struct page_picture *picture, size_t cells);
/* Any swapped page makes its cell swapped. */
char page_picture_mark(const struct page_picture *picture, size_t cell);
/* The key, as a list with commas. `is_partial` adds which addresses it shows. */
void page_picture_describe(struct buffer *out, const struct page_picture *picture, bool is_partial);

static inline uint64_t page_picture_cell_bytes(const struct page_picture *picture)
{
    return picture->cell_pages * picture->page_size;
}

/* In hexadecimal, and then as ASCII with a dot for all else. */
void hex_dump_line(struct buffer *out, const uint8_t *bytes, size_t size);
