#include "libcore/base/map.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "libcore/base/alloc.h"

enum { MIN_CAPACITY = 16 };

uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    hash = (hash * golden_ratio + value + 1) * golden_ratio;
    hash = (hash ^ hash >> 32) * golden_ratio;
    return hash ^ hash >> 29;
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + done, MIN(sizeof word, size - done));
        hash = hash_mix(hash, word);
    }
    return hash;
}

static size_t home_of(const struct map *map, uint64_t key)
{
    return hash_mix(0, key) & (map->capacity - 1);
}

/* The slot that holds the key, or the free one where it belongs. */
static struct map_slot *probe(const struct map *map, uint64_t key)
{
    size_t index = home_of(map, key);
    while (map->slots[index].used && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

static void grow(struct map *map)
{
    struct map larger = {.count = map->count, .capacity = MAX(map->capacity * 2, MIN_CAPACITY)};
    /* probe() masks an index, and ends only because some slot is always free. */
    assert(!(larger.capacity & (larger.capacity - 1)) && larger.count < larger.capacity);
    larger.slots = alloc_zeroed(larger.capacity, sizeof *larger.slots);
    map_each (slot, map)
        *probe(&larger, slot->key) = *slot;
    free(map->slots);
    *map = larger;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

void map_free_with(struct map *map, void (*destroy)(void *))
{
    map_each (slot, map)
        destroy(slot->value.pointer);
    map_free(map);
}

union map_value *map_find(const struct map *map, uint64_t key)
{
    struct map_slot *slot = map->count ? probe(map, key) : NULL;
    return slot && slot->used ? &slot->value : NULL;
}

union map_value *map_put(struct map *map, uint64_t key)
{
    if (map->count * 3 >= map->capacity * 2)
        grow(map);
    struct map_slot *slot = probe(map, key);
    if (!slot->used) {
        *slot = (struct map_slot){.key = key, .used = true};
        map->count++;
    }
    return &slot->value;
}

void *map_get(const struct map *map, uint64_t key)
{
    const union map_value *value = map_find(map, key);
    return value ? value->pointer : NULL;
}

/* Shifts later slots back over the hole, so that churn leaves no tombstones to pile up. */
void map_remove(struct map *map, uint64_t key)
{
    if (!map_find(map, key))
        return;
    const size_t mask = map->capacity - 1;
    size_t hole = (size_t)(probe(map, key) - map->slots);
    for (size_t next = (hole + 1) & mask; map->slots[next].used; next = (next + 1) & mask) {
        const size_t displacement = (next - home_of(map, map->slots[next].key)) & mask;
        if (displacement >= ((next - hole) & mask)) {
            map->slots[hole] = map->slots[next];
            hole = next;
        }
    }
    map->slots[hole].used = false;
    map->count--;
}

struct map_slot *map_next(const struct map *map, struct map_slot *slot)
{
    for (size_t index = slot ? (size_t)(slot - map->slots) + 1 : 0; index < map->capacity; index++)
        if (map->slots[index].used)
            return &map->slots[index];
    return NULL;
}
