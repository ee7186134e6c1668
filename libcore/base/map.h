#pragma once

/* A hash table from any 64-bit key to a number or a pointer. A zeroed one is empty. */

#include "libcore/base/macros.h"

union map_value {
    uint64_t number;
    void *pointer;
};

struct map_slot {
    uint64_t key;
    union map_value value;
    bool used;
};

struct map {
    struct map_slot *slots;
    size_t count, capacity;
};

void map_free(struct map *map);
/* Also calls `destroy` on every value's pointer. */
void map_free_with(struct map *map, void (*destroy)(void *));
#define AUTO_MAP CLEANUP(map_free)

/* The key's value, or NULL. Valid until the next map_put() or map_remove(). */
union map_value *map_find(const struct map *map, uint64_t key);
/* The key's value, which is zero if the key is new. */
union map_value *map_put(struct map *map, uint64_t key);
/* The key's pointer, or NULL. */
void *map_get(const struct map *map, uint64_t key);
void map_remove(struct map *map, uint64_t key);

/* The first used slot after `slot` (NULL to begin), in no particular order. */
struct map_slot *map_next(const struct map *map, struct map_slot *slot);
#define map_each(slot, map)                                                                        \
    for (struct map_slot * (slot) = map_next(map, NULL); (slot); (slot) = map_next(map, slot))

/* Folds `value` into a running hash. */
uint64_t hash_mix(uint64_t hash, uint64_t value);
uint64_t hash_bytes(const void *bytes, size_t size);
