#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libcore/preload/malloc/preload.h"

enum { LEAST_ALIGNMENT = 16, LARGEST_WIPE = 64 << 10, CLEARED_BYTES = 4096 };

static void *memory_of(const struct alloc_log_block *block)
{
    return pointer_to(block->address - block->lead);
}

static bool take_from_allocator(struct alloc_log_block *block, size_t alignment, bool zeroes)
{
    const size_t size = alignment + block->size + ALLOC_LOG_GUARD_SIZE;
    const uintptr_t memory =
        (uintptr_t)(zeroes ? real_allocator.calloc(1, size) : real_allocator.malloc(size));
    block->address = round_up(memory + ALLOC_LOG_GUARD_SIZE, alignment);
    block->lead = (uint32_t)(block->address - memory);
    block->guard_after = ALLOC_LOG_GUARD_SIZE;
    return memory;
}

/* A size that is known beforehand needs no call. */
static void fill_guard(uintptr_t start, size_t size)
{
    if (size == ALLOC_LOG_GUARD_SIZE)
        memset(pointer_to(start), BYTE_GUARD, ALLOC_LOG_GUARD_SIZE);
    else
        memset(pointer_to(start), BYTE_GUARD, size);
}

/* The pages of a large block are dropped instead, since most may never have been touched. */
static void wipe(uintptr_t start, size_t size)
{
    const uintptr_t page_size = (uintptr_t)getpagesize();
    const uintptr_t first = round_up(start, page_size), last = (start + size) & ~(page_size - 1);
    if (size > LARGEST_WIPE && madvise(pointer_to(first), last - first, MADV_DONTNEED) == 0) {
        memset(pointer_to(last), BYTE_FREED, start + size - last);
        size = first - start;
    }
    memset(pointer_to(start), BYTE_FREED, size);
}

/* leaks cannot tell an opaque allocator's free memory from data, so no pointer may stay in it. */
static void free_memory(const struct alloc_log_block *block)
{
    const int saved_errno = errno;
    if (block->has_pages) {
        guard_free(block);
    } else {
        if (settings.flags & ALLOC_LOG_SCRIBBLES)
            memset(pointer_to(block->address), BYTE_FREED, block->size);
        else if (real_allocator.is_opaque)
            wipe(block->address, block->size);
        quarantine_free(memory_of(block), block->lead + block->size);
    }
    errno = saved_errno;
}

static struct alloc_log_site *find_site(size_t size, const struct caller *caller)
{
    struct alloc_log_stack *stack = size <= ALLOC_LOG_MAX_SIZE ? stacks_find(caller) : NULL;
    return stack ? stacks_find_site(stack, alloc_log_size_class(size), sites_stripe()) : NULL;
}

static void *fail_no_memory(void)
{
    errno = ENOMEM;
    return NULL;
}

/* Pointers that are left over in a block would hide leaks. */
static void fill_fresh(const struct alloc_log_block *block, size_t from)
{
    /* Knowing a bound, gcc would use an instruction that is slow to start. */
    static volatile const size_t cleared_bytes = CLEARED_BYTES;
    const size_t size = block->size - MIN(from, (size_t)block->size);
    if (settings.flags & ALLOC_LOG_SCRIBBLES)
        memset(pointer_to(block->address + from), BYTE_FRESH, size);
    else
        memset(pointer_to(block->address + from), 0, MIN(size, (size_t)cleared_bytes));
}

static bool enter(struct alloc_log_block *block, enum alloc_log_call call)
{
    fill_guard(block->address - alloc_log_guard_before(block), alloc_log_guard_before(block));
    fill_guard(block->address + block->size, block->guard_after);
    sites_add(block, call != ALLOC_LOG_KEPT);
    if (blocks_add(block, call))
        return true;
    sites_remove(block);
    return false;
}

void *allocate(size_t size, size_t alignment, enum alloc_log_call call, const struct caller *caller)
{
    struct alloc_log_block block = {.size = size & ALLOC_LOG_MAX_SIZE};
    alignment = MAX(alignment, (size_t)LEAST_ALIGNMENT);
    if (!start() || alignment > INT32_MAX || !(block.site = find_site(size, caller)))
        return fail_no_memory();
    if (!(settings.flags & (ALLOC_LOG_GUARDS_AFTER | ALLOC_LOG_GUARDS_BEFORE) &&
          guard_allocate(&block, alignment)) &&
        !take_from_allocator(&block, alignment, call == ALLOC_LOG_CALLOC))
        return fail_no_memory();
    if (call != ALLOC_LOG_CALLOC)
        fill_fresh(&block, 0);
    if (enter(&block, call))
        return pointer_to(block.address);
    free_memory(&block);
    return fail_no_memory();
}

/*
 * Takes a block out of the allocation log, and does not return if something is wrong. False for one
 * that may have come from another allocator's own functions.
 */
static bool remove_from_log(void *memory, enum alloc_log_call call, const struct caller *caller,
                            struct alloc_log_block *block)
{
    const uintptr_t address = (uintptr_t)memory;
    const struct alloc_log_stack *stack = stacks_find(caller);
    uintptr_t damage;
    if (blocks_remove(address, call, stack ? stack->heading.number : UINT32_MAX, block, &damage)) {
        sites_remove(block);
        return true;
    }
    if (!damage && real_allocator.is_foreign && !guard_owns(address) &&
        !blocks_was_just_freed(address))
        return false;
    message_report(damage ? ALLOC_LOG_BAD_GUARD : ALLOC_LOG_BAD_FREE, damage ?: address,
                   damage ? address : 0, caller);
    abort();
}

static bool is_in_loader(uintptr_t address)
{
    enum { LARGEST_LOADER = 1 << 20 };
    return address - _r_debug.r_ldbase < LARGEST_LOADER;
}

void release(void *memory, enum alloc_log_call call, const struct caller *caller)
{
    struct alloc_log_block block;
    if (!memory || !start())
        return;
    if (remove_from_log(memory, call, caller, &block))
        free_memory(&block);
    else
        real_allocator.free(memory);
    if (is_in_loader(caller->pc))
        rules_note_loader_free(memory);
}

/*
 * A block that stays where it is would hide the old pointers that some modes are to catch, and one
 * that the allocator moves would not be wiped.
 */
static void *move(void *memory, size_t old_size, size_t size, const struct caller *caller)
{
    void *moved = allocate(size, 0, ALLOC_LOG_REALLOC, caller);
    if (moved) {
        memcpy(moved, memory, MIN(old_size, size));
        release(memory, ALLOC_LOG_REALLOC_FREE, caller);
    }
    return moved;
}

void *reallocate(void *memory, size_t size, const struct caller *caller)
{
    struct alloc_log_block block;
    if (!memory)
        return allocate(size, 0, ALLOC_LOG_REALLOC, caller);
    if (!size) {
        release(memory, ALLOC_LOG_REALLOC_FREE, caller);
        return NULL;
    }
    const bool always_moves =
        settings.flags & (ALLOC_LOG_SCRIBBLES | ALLOC_LOG_GUARDS_AFTER | ALLOC_LOG_GUARDS_BEFORE);
    if ((always_moves || real_allocator.is_opaque) && blocks_find((uintptr_t)memory, &block) &&
        (always_moves || block.size <= LARGEST_WIPE))
        return move(memory, block.size, size, caller);
    struct alloc_log_site *site = find_site(size, caller);
    if (!site)
        return fail_no_memory();
    if (!remove_from_log(memory, ALLOC_LOG_REALLOC_FREE, caller, &block))
        return real_allocator.realloc(memory, size);

    void *resized =
        real_allocator.realloc(memory_of(&block), block.lead + size + ALLOC_LOG_GUARD_SIZE);
    if (resized) {
        block.address = (uintptr_t)resized + block.lead;
        const size_t old_size = block.size;
        block.size = size & ALLOC_LOG_MAX_SIZE;
        block.site = site;
        fill_fresh(&block, old_size);
    }
    if (!enter(&block, resized ? ALLOC_LOG_REALLOC : ALLOC_LOG_KEPT)) {
        message_print("there is no memory left for its log");
        abort();
    }
    return resized ? pointer_to(block.address) : fail_no_memory();
}
