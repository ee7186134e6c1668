#pragma once

/* Ranges of addresses, and sorted lists of them. */

#include <stdbool.h>
#include <stdint.h>

#include "libcore/base/vec.h"

struct range {
    uint64_t start, end;
};

typedef VEC(struct range) range_list;

static inline bool range_has(struct range range, uint64_t address)
{
    return address - range.start < range.end - range.start;
}

/* Adds a range, or extends the last one if the new one begins in it or at its end. */
void ranges_append(range_list *ranges, uint64_t start, uint64_t end);
/* Sorts the ranges, and merges those that touch. */
void ranges_settle(range_list *ranges);
/* In a list that has been through that: the first that ends after an address, or NULL. */
const struct range *ranges_next(const range_list *ranges, uint64_t address);
