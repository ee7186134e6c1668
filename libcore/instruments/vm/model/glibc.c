#include "libcore/instruments/vm/model/glibc.h"

enum { CHUNK_ALIGNMENT = 16, CHUNK_IS_MAPPED = 2, LEAST_STACK = 16 << 10 };

static uint64_t word_at(struct memory_shape shape, const void *bytes, size_t index)
{
    uint64_t word = 0; /* every ABI of ours is little-endian */
    memcpy(&word, (const char *)bytes + index * shape.word_size, shape.word_size);
    return word;
}

static bool is_pages(struct memory_shape shape, uint64_t size)
{
    return size % shape.page_size == 0;
}

uint64_t glibc_heap_size(struct memory_shape shape)
{
    return shape.word_size == sizeof(uint32_t) ? 1 << 20 : 64 << 20;
}

/* A heap_info. An arena lies just behind that of its first heap. */
uint64_t glibc_find_arena(struct memory_shape shape, uint64_t address, const void *header)
{
    enum { ARENA, PREVIOUS, SIZE, ACCESSIBLE, PAGE_SIZE, LONGEST_HEADER = 64 };
    const uint64_t heap_size = glibc_heap_size(shape);
    const uint64_t arena = word_at(shape, header, ARENA), inside = arena % heap_size;
    const uint64_t previous = word_at(shape, header, PREVIOUS);
    const uint64_t size = word_at(shape, header, SIZE);
    const uint64_t accessible = word_at(shape, header, ACCESSIBLE);
    /* Since 2.35, and since 2.43 perhaps a transparent huge page's. Before, a lock was here. */
    const uint64_t page_size = word_at(shape, header, PAGE_SIZE);
    const bool is_sound =
        inside >= 4 * (uint64_t)shape.word_size && inside <= LONGEST_HEADER &&
        previous % heap_size == 0 && (arena - inside == address) == !previous && size &&
        size <= accessible && accessible <= heap_size && is_pages(shape, size | accessible) &&
        (page_size <= shape.page_size || page_size > UINT32_MAX || heap_size % page_size == 0);
    return is_sound ? arena : 0;
}

/*
 * A chunk is moved up if its data would be out of line, and its first word says by how much. Since
 * 2.43 its size leaves out two words at the end.
 */
uint64_t glibc_find_block(struct memory_shape shape, const void *header)
{
    const size_t shift = CHUNK_ALIGNMENT - 2 * shape.word_size, first = shift / shape.word_size;
    uint64_t size = word_at(shape, header, first + 1) - CHUNK_IS_MAPPED + shift;
    size += is_pages(shape, size) ? 0 : 2 * shape.word_size;
    return word_at(shape, header, 0) == 0 && word_at(shape, header, first) == shift &&
                   size >= GLIBC_LEAST_BLOCK && is_pages(shape, size)
               ? size
               : 0;
}

/*
 * The place of stackblock, stackblock_size and guardsize differs between versions. No other three
 * words there describe a range that ends just behind the descriptor.
 */
struct stack_bounds glibc_find_stack(struct memory_shape shape, uint64_t address,
                                     const void *descriptor)
{
    for (size_t i = 0; i + 2 < GLIBC_DESCRIPTOR_SIZE / shape.word_size; i++) {
        const uint64_t start = word_at(shape, descriptor, i);
        const uint64_t size = word_at(shape, descriptor, i + 1), end = start + size;
        const uint64_t guard = word_at(shape, descriptor, i + 2);
        if (start >= shape.page_size && start < address && size >= LEAST_STACK && end > address &&
            end - address <= 2 * shape.page_size && guard < address - start &&
            is_pages(shape, guard))
            return (struct stack_bounds){.start = start, .guard_end = start + guard, .end = end};
    }
    return (struct stack_bounds){0};
}
