/* The malloc family. */

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "libcore/preload/malloc/preload.h"

EXPORTED void *malloc(size_t size)
{
    return allocate(size, 0, ALLOC_LOG_MALLOC, CALLER);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    return allocate(product(count, size), 0, ALLOC_LOG_CALLOC, CALLER);
}

EXPORTED void *realloc(void *memory, size_t size)
{
    return reallocate(memory, size, CALLER);
}

EXPORTED void *reallocarray(void *memory, size_t count, size_t size)
{
    return reallocate(memory, product(count, size), CALLER);
}

EXPORTED void free(void *memory)
{
    release(memory, ALLOC_LOG_FREE, CALLER);
}

/* C23's and jemalloc's ways to free. Their further arguments are only hints. */
#define LIKE_FREE(name)                                                                            \
    DEFINE_AS(void, like_##name, #name, void *memory)                                              \
    {                                                                                              \
        release(memory, ALLOC_LOG_FREE, CALLER);                                                   \
    }

LIKE_FREE(free_sized)
LIKE_FREE(free_aligned_sized)
LIKE_FREE(sdallocx)
LIKE_FREE(dallocx)

EXPORTED void *memalign(size_t alignment, size_t size)
{
    return allocate(size, power_of_two_from(alignment), ALLOC_LOG_MEMALIGN, CALLER);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

EXPORTED int posix_memalign(void **result, size_t alignment, size_t size)
{
    if (alignment < sizeof(void *) || alignment & (alignment - 1))
        return EINVAL;
    void *memory = allocate(size, alignment, ALLOC_LOG_MEMALIGN, CALLER);
    if (memory)
        *result = memory;
    return memory ? 0 : ENOMEM;
}

EXPORTED void *valloc(size_t size)
{
    return allocate(size, (size_t)getpagesize(), ALLOC_LOG_MEMALIGN, CALLER);
}

EXPORTED void *pvalloc(size_t size)
{
    const size_t page_size = (size_t)getpagesize();
    return allocate(MAX(round_up(size, page_size), size), page_size, ALLOC_LOG_MEMALIGN, CALLER);
}

EXPORTED size_t malloc_usable_size(void *memory)
{
    struct alloc_log_block block;
    if (!memory || !start())
        return 0;
    return blocks_find((uintptr_t)memory, &block) ? block.size : real_allocator.usable_size(memory);
}
