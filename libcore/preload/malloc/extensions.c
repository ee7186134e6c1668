/*
 * The functions that allocators offer beside the standard ones. Our blocks begin 16 bytes into
 * theirs, so they would crash on one of ours.
 */

#include <string.h>

#include "libcore/preload/malloc/preload.h"

#define EXTENSION(type, name, ...) DEFINE_AS(type, own_##name, #name, __VA_ARGS__)
#define NEXT(name) NEXT_NAMED(own_##name, #name)

static bool find(const void *memory, struct alloc_log_block *block)
{
    return memory && start() && blocks_find((uintptr_t)memory, block);
}

/*
 * glibc's second names. A library beneath us that wraps malloc calls these for the real one, so
 * they log a new block only if there is no such library.
 */
static bool is_over_glibc(void)
{
    return start() && !real_allocator.is_foreign;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*) */
EXTENSION(void *, __libc_malloc, size_t size)
{
    return is_over_glibc() ? allocate(size, 0, ALLOC_LOG_MALLOC, CALLER)
                           : NEXT(__libc_malloc)(size);
}

EXTENSION(void *, __libc_calloc, size_t count, size_t size)
{
    return is_over_glibc() ? allocate(product(count, size), 0, ALLOC_LOG_CALLOC, CALLER)
                           : NEXT(__libc_calloc)(count, size);
}

EXTENSION(void *, __libc_memalign, size_t alignment, size_t size)
{
    return is_over_glibc()
               ? allocate(size, power_of_two_from(alignment), ALLOC_LOG_MEMALIGN, CALLER)
               : NEXT(__libc_memalign)(alignment, size);
}

EXTENSION(void *, __libc_realloc, void *memory, size_t size)
{
    return is_over_glibc() || find(memory, &(struct alloc_log_block){0})
               ? reallocate(memory, size, CALLER)
               : NEXT(__libc_realloc)(memory, size);
}

EXTENSION(void, __libc_free, void *memory)
{
    if (is_over_glibc() || find(memory, &(struct alloc_log_block){0}))
        release(memory, ALLOC_LOG_FREE, CALLER);
    else if (memory)
        NEXT(__libc_free)(memory);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

/* jemalloc's. The flags have the logarithm of an alignment, and a bit that asks for zeroes. */
enum { ALIGNMENT_BITS = 0x3f, WANTS_ZEROES = 0x40 };

EXTENSION(void *, rallocx, void *memory, size_t size, int flags)
{
    struct alloc_log_block block;
    if (!find(memory, &block))
        return NEXT(rallocx)(memory, size, flags);
    void *moved = allocate(size, (size_t)1 << (flags & ALIGNMENT_BITS),
                           flags & WANTS_ZEROES ? ALLOC_LOG_CALLOC : ALLOC_LOG_REALLOC, CALLER);
    if (moved) {
        memcpy(moved, memory, MIN(size, (size_t)block.size));
        release(memory, ALLOC_LOG_REALLOC_FREE, CALLER);
    }
    return moved;
}

/* Giving the old size says that the block cannot be resized in place. */
EXTENSION(size_t, xallocx, void *memory, size_t size, size_t extra, int flags)
{
    struct alloc_log_block block;
    return find(memory, &block) ? block.size : NEXT(xallocx)(memory, size, extra, flags);
}

EXTENSION(size_t, sallocx, const void *memory, int flags)
{
    struct alloc_log_block block;
    return find(memory, &block) ? block.size : NEXT(sallocx)(memory, flags);
}
