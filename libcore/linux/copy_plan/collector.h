#pragma once

/* Puts together the pieces that one run of a copy plan has given. */

#include "libcore/base/buffer.h"
#include "libcore/base/vec.h"
#include "libcore/linux/copy_plan/wire.h"
#include "libcore/linux/registers.h"

/* Zero is an empty one. */
struct copy_collector {
    uint32_t pieces;
    uint64_t owner, root;
    struct buffer bytes;
    VEC(struct memory_copy) copies;
};

void copy_collector_free(struct copy_collector *collector);

static inline void copy_collector_clear(struct copy_collector *collector)
{
    collector->pieces = 0;
}

/* A run's first piece replaces all that was there. One that follows a gap is ignored. */
void copy_collector_add(struct copy_collector *collector, const struct copy_piece *piece);
/* They are valid until the next piece is added. */
struct memory_copies copy_collector_list(struct copy_collector *collector);
