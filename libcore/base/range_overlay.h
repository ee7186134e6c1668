#pragma once

/* A vector of ranges that ascend and never overlap. Each item begins with its start and its end. */

#include "libcore/base/vec.h"

size_t overlay_insert(void *items, size_t count, size_t item_size, const void *range);

/* Puts the range at that address in place of whatever it covers. */
#define vec_overlay(vec, range)                                                                    \
    (vec_reserve(vec, (vec)->count + 2),                                                           \
     (vec)->count = overlay_insert((vec)->items, (vec)->count, VEC_ITEM_SIZE(vec), range))

/* The index of the first range that ends after an address. */
#define vec_ending_after(vec, address) vec_partition(vec, i_, (vec)->items[i_].end <= (address))
