#include <errno.h>
#include <sys/mman.h>

#include "libcore/preload/malloc/preload.h"

enum { FIRST_POOL_SIZE = 4 << 20, LARGEST_POOL_SIZE = 256 << 20 };

/* The latest pool of its sort. */
struct open_pool {
    char *next;
    size_t left, pool_size;
};

static struct open_pool open_pools[2];

static bool add_pool(struct open_pool *open_pool, size_t least, bool is_history)
{
    const int saved_errno = errno;
    const size_t usual = CLAMP(2 * open_pool->pool_size, FIRST_POOL_SIZE, LARGEST_POOL_SIZE);
    const size_t size = MAX(usual, least), count = alloc_log.pool_count;
    char *pool = count == ALLOC_LOG_MAX_POOLS
                     ? MAP_FAILED
                     : mmap(NULL, size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    /* History is written from end to end, so large pages save faults and waste nothing. */
    if (pool != MAP_FAILED && is_history && size > FIRST_POOL_SIZE)
        madvise(pool, size, MADV_HUGEPAGE);
    errno = saved_errno;
    if (pool == MAP_FAILED)
        return false;
    *open_pool = (struct open_pool){.next = pool, .left = size, .pool_size = usual};
    alloc_log.pools[count] =
        (struct alloc_log_pool){.start = (uintptr_t)pool, .size = size, .is_history = is_history};
    PUBLISH(alloc_log.pool_count, count + 1);
    return true;
}

struct alloc_log_page *store_new_page(enum alloc_log_kind kind, size_t room)
{
    const size_t size = round_up(sizeof(struct alloc_log_page) + room, ALLOC_LOG_PAGE_SIZE);
    struct open_pool *open_pool = &open_pools[kind == ALLOC_LOG_EVENTS];
    struct alloc_log_page *page = NULL;
    lock(&store_lock);
    if (open_pool->left >= size || add_pool(open_pool, size, kind == ALLOC_LOG_EVENTS)) {
        page = (struct alloc_log_page *)open_pool->next;
        open_pool->next += size;
        open_pool->left -= size;
        page->kind = kind;
        PUBLISH(page->size, size);
    }
    unlock(&store_lock);
    return page;
}

void *store_reserve(struct alloc_log_page **page, enum alloc_log_kind kind, size_t size)
{
    if (!*page || sizeof **page + (*page)->used + size > (*page)->size)
        *page = store_new_page(kind, size);
    return *page ? (char *)page_records(*page) + (*page)->used : NULL;
}
