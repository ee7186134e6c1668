#pragma once

/* A vector whose items are also found by a key, through a map that nothing else writes to. */

#include "libcore/base/map.h"
#include "libcore/base/vec.h"

/* The address of the key's item. For a new key, the item that follows is appended first. */
#define vec_find_or_add(vec, index, key, ...)                                                      \
    ({                                                                                             \
        union map_value *place_ = map_put(index, key);                                             \
        if (!place_->number || !(vec)->items) {                                                    \
            vec_push(vec, __VA_ARGS__);                                                            \
            place_->number = (vec)->count;                                                         \
        }                                                                                          \
        &(vec)->items[place_->number - 1];                                                         \
    })
