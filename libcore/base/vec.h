#pragma once

/* A growable array of any type. A zeroed one is empty. Growing moves the items. */

#include <stdlib.h>
#include <string.h>

#include "libcore/base/alloc.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }

#define VEC_ITEM_SIZE(vec) sizeof(__typeof__((vec)->items[0]))

#define vec_reserve(vec, wanted)                                                                   \
    ((vec)->items = vec_grow((vec)->items, &(vec)->capacity, wanted, VEC_ITEM_SIZE(vec)))

/* Appends an item, which must not refer to the vector itself, and yields its address. */
#define vec_push(vec, ...)                                                                         \
    ({                                                                                             \
        vec_reserve(vec, (vec)->count + 1);                                                        \
        (vec)->items[(vec)->count] = (__VA_ARGS__);                                                \
        &(vec)->items[(vec)->count++];                                                             \
    })

#define vec_remove(vec, index)                                                                     \
    memmove(&(vec)->items[index], &(vec)->items[(index) + 1],                                      \
            (--(vec)->count - (index)) * VEC_ITEM_SIZE(vec))

/* Gives a vector that was copied by assignment items of its own. */
#define vec_detach(vec)                                                                            \
    ((vec)->capacity = (vec)->count,                                                               \
     (vec)->items = alloc_copy((vec)->items, (vec)->count * VEC_ITEM_SIZE(vec)))

#define vec_sort(vec, compare)                                                                     \
    ((vec)->count ? qsort((vec)->items, (vec)->count, VEC_ITEM_SIZE(vec), compare) : (void)0)

#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* NOLINTBEGIN(bugprone-macro-parentheses): item and index are names being declared */
#define vec_each(item, vec)                                                                        \
    for (__typeof__((vec)->items[0]) *item = (vec)->items;                                         \
         item && item < (vec)->items + (vec)->count; item++)

/* The first `index` for which a condition is false, given that it is true of all before. */
#define vec_partition(vec, index, condition)                                                       \
    ({                                                                                             \
        size_t low_ = 0, high_ = (vec)->count;                                                     \
        while (low_ < high_) {                                                                     \
            const size_t index = low_ + (high_ - low_) / 2;                                        \
            if (condition)                                                                         \
                low_ = index + 1;                                                                  \
            else                                                                                   \
                high_ = index;                                                                     \
        }                                                                                          \
        low_;                                                                                      \
    })
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    if (items && wanted <= *capacity)
        return items;
    *capacity = MAX(wanted, *capacity * 2);
    return alloc_resize(items, *capacity, item_size);
}

/* Frees a vector of pointers, and what they point to. */
#define vec_free_all(vec)                                                                          \
    ({                                                                                             \
        vec_each (owned_, vec)                                                                     \
            free(*owned_);                                                                         \
        vec_free(vec);                                                                             \
    })

/* Frees a local vector at the end of its block. That works because `items` is its first member. */
#define AUTO_VEC AUTO_FREE

/* In the macros below, `item` names a pointer to each item in turn. */

/* The first item for which a condition holds, or NULL. */
#define vec_find(item, vec, condition)                                                             \
    ({                                                                                             \
        __typeof__((vec)->items[0]) *found_ = NULL;                                                \
        vec_each (item, vec)                                                                       \
            if (condition) {                                                                       \
                found_ = item;                                                                     \
                break;                                                                             \
            }                                                                                      \
        found_;                                                                                    \
    })

#define vec_any(item, vec, condition) (vec_find(item, vec, condition) != NULL)

/* The sum of an unsigned term, or how many items meet a condition. */
#define vec_sum(item, vec, term)                                                                   \
    ({                                                                                             \
        uint64_t sum_ = 0;                                                                         \
        vec_each (item, vec)                                                                       \
            sum_ += (term);                                                                        \
        sum_;                                                                                      \
    })

/* Keeps the items for which a condition holds, in their order. */
#define vec_filter(item, vec, condition)                                                           \
    ({                                                                                             \
        size_t kept_ = 0;                                                                          \
        vec_each (item, vec)                                                                       \
            if (condition)                                                                         \
                (vec)->items[kept_++] = *(item);                                                   \
        (vec)->count = kept_;                                                                      \
    })
