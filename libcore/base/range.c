#include "libcore/base/range.h"

void ranges_append(range_list *ranges, uint64_t start, uint64_t end)
{
    struct range *last = ranges->count ? &ranges->items[ranges->count - 1] : NULL;
    if (last && start >= last->start && start <= last->end)
        last->end = MAX(last->end, end);
    else
        vec_push(ranges, (struct range){start, end});
}

static int compare_starts(const void *left, const void *right)
{
    return COMPARE(((const struct range *)left)->start, ((const struct range *)right)->start);
}

void ranges_settle(range_list *ranges)
{
    size_t kept = 0;
    vec_sort(ranges, compare_starts);
    vec_each (range, ranges) {
        struct range *last = kept ? &ranges->items[kept - 1] : NULL;
        if (last && range->start <= last->end)
            last->end = MAX(last->end, range->end);
        else if (range->start < range->end)
            ranges->items[kept++] = *range;
    }
    ranges->count = kept;
}

const struct range *ranges_next(const range_list *ranges, uint64_t address)
{
    const size_t index = vec_partition(ranges, i, ranges->items[i].end <= address);
    return index < ranges->count ? &ranges->items[index] : NULL;
}
