#include "libcore/linux/copy_plan/collector.h"

void copy_collector_free(struct copy_collector *collector)
{
    buffer_free(&collector->bytes);
    vec_free(&collector->copies);
}

void copy_collector_add(struct copy_collector *collector, const struct copy_piece *piece)
{
    if (piece->index == 0)
        collector->bytes.size = collector->pieces = 0;
    if (piece->index != collector->pieces)
        return;
    collector->pieces++;
    collector->owner = piece->owner;
    collector->root = piece->root;
    buffer_add(&collector->bytes, piece->bytes, piece->size);
}

struct memory_copies copy_collector_list(struct copy_collector *collector)
{
    if (!collector->pieces)
        return (struct memory_copies){0};
    collector->copies.count = 0;
    for (size_t next = 0; collector->root && next < collector->bytes.size;) {
        const struct copy_header *header = (const void *)(collector->bytes.data + next);
        vec_push(&collector->copies, (struct memory_copy){.address = header->address,
                                                          .bytes = (const char *)(header + 1),
                                                          .size = header->size});
        next += sizeof *header + (header->size + 7) / 8 * 8;
    }
    return (struct memory_copies){.items = collector->copies.items,
                                  .count = collector->copies.count,
                                  .owner = collector->owner,
                                  .root = collector->root};
}
