#include "libcore/base/range_overlay.h"

struct bounds {
    uint64_t start, end;
};

#define AT(index) ((struct bounds *)((char *)items + (index)*item_size))

size_t overlay_insert(void *items, size_t count, size_t item_size, const void *range)
{
    const struct bounds *new = range;
    const VEC(char) all = {items, count};
    const size_t first = vec_partition(&all, i, AT(i)->end <= new->start);
    const size_t beyond = vec_partition(&all, i, AT(i)->start < new->end);
    const size_t end = MAX(beyond, first);

    /* Those from `first` to `end` give way, but for what sticks out beside the new one. */
    const bool keeps_head = first < end && AT(first)->start < new->start;
    const bool keeps_tail = first < end && AT(end - 1)->end > new->end;
    const size_t place = first + keeps_head, moved = end - keeps_tail;
    memmove(AT(place + 1), AT(moved), (count - moved) * item_size);
    if (keeps_head)
        AT(first)->end = new->start;
    if (keeps_tail)
        AT(place + 1)->start = new->end;
    memcpy(AT(place), range, item_size);
    return place + 1 + count - moved;
}
