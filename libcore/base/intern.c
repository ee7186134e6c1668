#include "libcore/base/intern.h"

void intern_free(struct intern_pool *pool)
{
    vec_each (entry, &pool->entries)
        free(entry->bytes);
    vec_free(&pool->entries);
    map_free(&pool->by_hash);
}

/* Sets `*key` to the key that these bytes have, or would get. */
static const union map_value *find(const struct intern_pool *pool, const void *bytes, size_t size,
                                   uint64_t *key)
{
    const union map_value *known;
    for (*key = hash_bytes(bytes, size); (known = map_find(&pool->by_hash, *key)); ++*key) {
        const struct interned *entry = &pool->entries.items[known->number];
        if (entry->size == size && (size == 0 || memcmp(entry->bytes, bytes, size) == 0))
            break;
    }
    return known;
}

bool intern_has(const struct intern_pool *pool, const void *bytes, size_t size)
{
    return find(pool, bytes, size, &(uint64_t){0});
}

uint32_t intern(struct intern_pool *pool, const void *bytes, size_t size)
{
    uint64_t key;
    const union map_value *known = find(pool, bytes, size, &key);
    if (known)
        return (uint32_t)known->number;
    void *copy = alloc_zeroed(size + 1, 1);
    if (size)
        memcpy(copy, bytes, size);
    map_put(&pool->by_hash, key)->number = pool->entries.count;
    vec_push(&pool->entries, (struct interned){copy, size});
    return (uint32_t)pool->entries.count - 1;
}

const char *intern_text(struct intern_pool *pool, const char *text)
{
    if (!text)
        return NULL;
    const uint32_t index = intern(pool, text, strlen(text));
    return pool->entries.items[index].bytes;
}
