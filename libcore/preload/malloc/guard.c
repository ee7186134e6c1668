/*
 * Each block gets pages of its own, in address space that is otherwise inaccessible and is never
 * used twice. A live block costs the kernel two mappings; a freed one merges with its neighbours.
 */

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/preload/malloc/preload.h"

enum { ADDRESS_BITS = 48, PIECE_BITS = 22, PIECE_SIZE = 1 << PIECE_BITS, RESERVE_SIZE = 1 << 30 };
enum { USUAL_MAPPING_LIMIT = 65530, BLOCKS_BETWEEN_COUNTS = 2048 };

static uintptr_t page_size, next, end;
/* For each piece of all addresses: 0 unless it is ours, and else 1 more than its live blocks. */
static uint16_t *pieces;
static size_t mapping_limit, live_blocks, allowed_blocks;
static bool is_at_limit;

/* Counts its lines, and leaves the last of it in `text`. These calls are no cancellation points. */
static size_t read_lines(const char *path, char *text, size_t capacity)
{
    const long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    size_t lines = 0;
    for (long size; (size = syscall(SYS_read, fd, text, capacity - 1)) > 0; text[size] = '\0')
        for (long i = 0; i < size; i++)
            lines += text[i] == '\n';
    syscall(SYS_close, fd);
    return lines;
}

static void *reserve(uintptr_t address, size_t size, int protection)
{
    return mmap(pointer_to(address), size, protection,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0), -1, 0);
}

void guard_start(void)
{
    const int saved_errno = errno;
    char text[32] = "";
    read_lines("/proc/sys/vm/max_map_count", text, sizeof text);
    mapping_limit = strtoul(text, NULL, 10) ?: USUAL_MAPPING_LIMIT;
    page_size = (uintptr_t)getpagesize();
    void *table = reserve(0, sizeof *pieces << (ADDRESS_BITS - PIECE_BITS), PROT_READ | PROT_WRITE);
    if (table == MAP_FAILED)
        message_print("there is no address space for guard pages, so all blocks go unguarded");
    else
        pieces = table;
    errno = saved_errno;
}

bool guard_owns(uintptr_t address)
{
    return pieces && !(address >> ADDRESS_BITS) && pieces[address >> PIECE_BITS];
}

static bool give_up(const char *reason)
{
    if (!is_at_limit)
        message_print("%s, so blocks go unguarded while more than %zu are live", reason,
                      live_blocks);
    is_at_limit = true;
    allowed_blocks = live_blocks;
    return false;
}

/* The program needs mappings too, so an eighth of the limit is left to it. */
static bool has_room(void)
{
    static char text[4096];
    if (live_blocks < allowed_blocks || is_at_limit)
        return live_blocks < allowed_blocks;
    const size_t used = MAX(read_lines("/proc/self/maps", text, sizeof text), 2 * live_blocks);
    const size_t usable = mapping_limit - mapping_limit / 8;
    const size_t room = usable > used ? (usable - used) / 2 : 0;
    allowed_blocks = live_blocks + MIN(room, MAX(BLOCKS_BETWEEN_COUNTS, live_blocks / 8));
    return room >= BLOCKS_BETWEEN_COUNTS / 8 ||
           give_up("the limit on mappings, vm.max_map_count, is near");
}

/* Mapping over a whole piece frees its page tables. */
static void drop_if_empty(uintptr_t piece)
{
    if (pieces[piece] == 1 && piece != next >> PIECE_BITS)
        reserve(piece << PIECE_BITS, PIECE_SIZE, PROT_NONE);
}

static void move_to(uintptr_t address)
{
    const uintptr_t piece = next >> PIECE_BITS;
    next = address;
    drop_if_empty(piece);
}

static bool add_reserve(size_t least)
{
    const size_t size = round_up(MAX(least, (size_t)RESERVE_SIZE), PIECE_SIZE) + PIECE_SIZE;
    void *memory = reserve(0, size + PIECE_SIZE, PROT_NONE);
    if (memory == MAP_FAILED)
        return false;
    const uintptr_t start = round_up((uintptr_t)memory, PIECE_SIZE);
    for (uintptr_t address = start; address < start + size; address += PIECE_SIZE)
        pieces[address >> PIECE_BITS] = 1;
    end = start + size;
    move_to(start + page_size);
    return true;
}

static void count_block(uintptr_t start, size_t size, int change)
{
    live_blocks += (size_t)change;
    for (uintptr_t piece = start >> PIECE_BITS; piece <= (start + size) >> PIECE_BITS; piece++) {
        pieces[piece] = (uint16_t)(pieces[piece] + change);
        drop_if_empty(piece);
    }
}

/* One that is too large for the kernel is for the allocator beneath to refuse. */
static uintptr_t take_pages(size_t size)
{
    if (!has_room() || (size + page_size >= end - next && !add_reserve(size + 2 * page_size)))
        return 0;
    const uintptr_t start = next;
    if (mprotect(pointer_to(start), size, PROT_READ | PROT_WRITE) < 0)
        return give_up("the kernel refuses another mapping");
    count_block(start, size, 1);
    move_to(start + size + page_size);
    return start;
}

static bool leave_unguarded(void)
{
    static bool has_said;
    if (!__atomic_exchange_n(&has_said, true, __ATOMIC_RELAXED))
        message_print("blocks over 1 GiB, or aligned to more than a page, go unguarded");
    return false;
}

bool guard_allocate(struct alloc_log_block *block, size_t alignment)
{
    if (!pieces)
        return false;
    if (alignment > page_size || block->size > RESERVE_SIZE)
        return leave_unguarded();
    const int saved_errno = errno;
    const bool is_before = settings.flags & ALLOC_LOG_GUARDS_BEFORE;
    const size_t padded = round_up(block->size, alignment);
    const size_t size = round_up(is_before ? padded : padded + ALLOC_LOG_GUARD_SIZE, page_size);
    lock(&guard_lock);
    const uintptr_t start = take_pages(size);
    unlock(&guard_lock);
    errno = saved_errno;
    if (!start)
        return false;
    block->has_pages = true;
    block->lead = is_before ? 0 : (uint32_t)(size - padded);
    block->address = start + block->lead;
    block->guard_after = size - block->lead - block->size;
    return true;
}

void guard_free(const struct alloc_log_block *block)
{
    const uintptr_t start = block->address - block->lead;
    const size_t size = (size_t)block->lead + block->size + block->guard_after;
    lock(&guard_lock);
    if (size)
        reserve(start, size, PROT_NONE);
    count_block(start, size, -1);
    unlock(&guard_lock);
}
