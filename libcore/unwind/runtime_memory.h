#pragma once

/*
 * A runtime's only way to its process's memory. Each read is false, or gives 0, unless all of its
 * bytes could be had. Choose the read by how quickly the data changes:
 *
 * - runtime_read_frames() is for what changes with each call and line: heap frames, and the
 *   pointers that lead to them. If the tracer copied those at the moment of its event, only the
 *   copies are read, so that two moments are never mixed.
 * - runtime_read_cached() is for what stays the same during one capture, such as names and tables.
 *   It reads a block at a time.
 * - runtime_read() always asks the process. Use it to see whether something has changed.
 *
 * With a tracer's copies, the last two also give what those have, and ask the process only for the
 * rest. So a name is that of the event's moment, even if its object has been freed since. A read
 * that goes past the end of a copy fails if the process no longer has the bytes that were copied.
 */

#include "libcore/base/buffer.h"
#include "libcore/base/range.h"
#include "libcore/base/vec.h"
#include "libcore/linux/proc/remote_memory.h"

/* Zero reads live processes directly. */
struct runtime_memory {
    struct memory_source source; /* optional: in place of that */
    pid_t tid;
    struct memory_copies event_copies;
    /* With those: the runtime's file, for pages that were never touched and so were not copied. */
    const struct image *image;
    uint64_t load_address;
    size_t last_copy; /* of those: the one that was last read */
    VEC(struct prefetch) prefetches;
    struct buffer prefetched;
    struct cached_block *blocks;
    uint64_t generation; /* of the blocks that are valid */
};

void runtime_memory_free(struct runtime_memory *memory);
/* Forgets all that was read. `tid` is any live thread of the process that is read from now on. */
void runtime_memory_begin(struct runtime_memory *memory, pid_t tid,
                          struct memory_copies event_copies);

bool runtime_read(struct runtime_memory *memory, uint64_t address, void *out, size_t size);
bool runtime_read_cached(struct runtime_memory *memory, uint64_t address, void *out, size_t size);
bool runtime_read_frames(struct runtime_memory *memory, uint64_t address, void *out, size_t size);

/*
 * Copies a range of at most 1 MiB in one go, for runtime_read_frames(). Frames that are read one by
 * one from a running thread are often of different moments; those of one copy hardly ever.
 */
void runtime_prefetch_frames(struct runtime_memory *memory, uint64_t address, size_t size);
/* The same for several ranges, in their order and in one system call. Each is copied whole or not.
 */
void runtime_prefetch_ranges(struct runtime_memory *memory, const struct range *ranges,
                             size_t count);
bool runtime_is_prefetched(const struct runtime_memory *memory, uint64_t address, size_t size);
/* Drops those copies, before another try. */
void runtime_forget_frames(struct runtime_memory *memory);
/* The same, and what runtime_read_cached() has kept. */
void runtime_forget_all(struct runtime_memory *memory);

/* runtime_read() for many ranges, in their order and with few system calls. */
void runtime_read_many(struct runtime_memory *memory, struct read_request *requests, size_t count);

/* False only if a tracer has copied some of these bytes, and the process no longer has the same. */
bool runtime_is_as_copied(struct runtime_memory *memory, uint64_t address, size_t size);
/* The same, but true if it has copied them all. For an array that may be too long for one copy. */
bool runtime_has_array(struct runtime_memory *memory, uint64_t address, size_t size);

/* An unsigned number of `size` bytes, 8 at most, by runtime_read_cached(). */
uint64_t runtime_number(struct runtime_memory *memory, uint64_t address, size_t size);
static inline uint64_t runtime_word(struct runtime_memory *memory, uint64_t address)
{
    return runtime_number(memory, address, sizeof(uint64_t));
}

/* A text that ends in a NUL. False if it does not fit. */
bool runtime_read_string(struct runtime_memory *memory, uint64_t address, char *out,
                         size_t capacity);
/*
 * Appends `count` characters as UTF-8. They are Latin-1, UTF-16 or UTF-32, by their `width` of 1, 2
 * or 4 bytes. False for more than 4096, or if they are no valid text.
 */
bool runtime_read_characters(struct runtime_memory *memory, uint64_t address, uint64_t count,
                             size_t width, struct buffer *out);

/* runtime_read_cached() for the unwinder, as for the stack of a task. */
struct memory memory_of_runtime(struct runtime_memory *memory);
