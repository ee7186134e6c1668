#include "libcore/unwind/runtime_memory.h"

#include "libcore/base/map.h"
#include "libcore/base/text.h"
#include "libcore/symbol/image.h"

/* A block lies in one page, so it can be read either whole or not at all. */
enum { BLOCK_SIZE = 1024, BLOCK_COUNT = 256, MAX_PREFETCH_SIZE = 1 << 20, MAX_CHARACTERS = 4096 };

struct cached_block {
    uint64_t address, generation;
    bool is_readable;
    char bytes[BLOCK_SIZE];
};

struct prefetch {
    uint64_t address;
    size_t start, size; /* in `prefetched` */
};

void runtime_memory_free(struct runtime_memory *memory)
{
    vec_free(&memory->prefetches);
    buffer_free(&memory->prefetched);
    free(memory->blocks);
}

void runtime_memory_begin(struct runtime_memory *memory, pid_t tid,
                          struct memory_copies event_copies)
{
    memory->tid = tid;
    memory->event_copies = event_copies;
    memory->image = NULL;
    runtime_forget_all(memory);
}

static size_t read_some(const struct runtime_memory *memory, uint64_t address, void *out,
                        size_t size)
{
    return memory->source.read
               ? memory->source.read(memory->source.context, memory->tid, address, out, size)
               : remote_read(memory->tid, address, out, size);
}

/* The most of a range's start that one of the event's copies has. Reads follow the plan's order. */
static struct memory_copy find_copied(struct runtime_memory *memory, uint64_t address, size_t size)
{
    const size_t count = memory->event_copies.count;
    struct memory_copy found = {.address = address, .bytes = ""};
    for (size_t left = count, i = memory->last_copy; left && found.size < size; left--, i++) {
        i = i < count ? i : 0;
        const struct memory_copy *copy = &memory->event_copies.items[i];
        const uint64_t skipped = address - copy->address;
        if (skipped < copy->size && copy->size - skipped > found.size) {
            found.bytes = copy->bytes + skipped;
            found.size = MIN(copy->size - skipped, size);
            memory->last_copy = i;
        }
    }
    return found;
}

static bool read_process(struct runtime_memory *memory, uint64_t address, void *out, size_t size)
{
    return read_some(memory, address, out, size) == size;
}

/* For when the process has gone. */
static bool read_file(const struct runtime_memory *memory, uint64_t address, void *out, size_t size)
{
    return memory->event_copies.count && memory->image &&
           image_read(memory->image, address - memory->load_address, out, size) == size;
}

static bool read_copied_or(struct runtime_memory *memory, uint64_t address, void *out, size_t size,
                           bool (*read)(struct runtime_memory *, uint64_t, void *, size_t))
{
    const struct memory_copy copied = find_copied(memory, address, size);
    if (copied.size < size)
        return read &&
               (read(memory, address, out, size) || read_file(memory, address, out, size)) &&
               memcmp(out, copied.bytes, copied.size) == 0;
    if (size)
        memcpy(out, copied.bytes, size);
    return true;
}

bool runtime_read(struct runtime_memory *memory, uint64_t address, void *out, size_t size)
{
    return read_copied_or(memory, address, out, size, read_process);
}

static const struct cached_block *find_block(struct runtime_memory *memory, uint64_t address)
{
    if (!memory->blocks)
        memory->blocks = alloc_zeroed(BLOCK_COUNT, sizeof *memory->blocks);
    struct cached_block *block = &memory->blocks[hash_mix(0, address / BLOCK_SIZE) % BLOCK_COUNT];
    if (block->address != address || block->generation != memory->generation) {
        block->address = address;
        block->generation = memory->generation;
        block->is_readable = address && read_process(memory, address, block->bytes, BLOCK_SIZE);
    }
    return block->is_readable ? block : NULL;
}

static bool read_blocks(struct runtime_memory *memory, uint64_t address, void *out, size_t size)
{
    if (size > 2 * (size_t)BLOCK_SIZE)
        return read_process(memory, address, out, size);
    for (size_t done = 0; done < size;) {
        const size_t skipped = (address + done) % BLOCK_SIZE;
        const size_t length = MIN(BLOCK_SIZE - skipped, size - done);
        const struct cached_block *block = find_block(memory, address + done - skipped);
        if (!block)
            return false;
        memcpy((char *)out + done, block->bytes + skipped, length);
        done += length;
    }
    return true;
}

bool runtime_read_cached(struct runtime_memory *memory, uint64_t address, void *out, size_t size)
{
    return read_copied_or(memory, address, out, size, read_blocks);
}

bool runtime_is_as_copied(struct runtime_memory *memory, uint64_t address, size_t size)
{
    const struct memory_copy copied = find_copied(memory, address, size);
    AUTO_FREE char *now = copied.size ? alloc_bytes(copied.size) : NULL;
    return !now || (read_blocks(memory, address, now, copied.size) &&
                    memcmp(now, copied.bytes, copied.size) == 0);
}

bool runtime_has_array(struct runtime_memory *memory, uint64_t address, size_t size)
{
    return find_copied(memory, address, size).size == size ||
           runtime_is_as_copied(memory, address, size);
}

void runtime_read_many(struct runtime_memory *memory, struct read_request *requests, size_t count)
{
    const struct memory_source *source = &memory->source;
    if (memory->event_copies.count || (source->read && !source->read_many))
        for (struct read_request *next = requests; next < requests + count; next++)
            next->is_done =
                !next->size || runtime_read(memory, next->address, next->out, next->size);
    else if (source->read)
        source->read_many(source->context, memory->tid, requests, count);
    else
        remote_read_many(memory->tid, requests, count);
}

/* From the latest copy that has all of the range; or NULL. */
static const char *find_prefetched(const struct runtime_memory *memory, uint64_t address,
                                   size_t size)
{
    for (size_t i = memory->prefetches.count; i-- > 0;) {
        const struct prefetch *prefetch = &memory->prefetches.items[i];
        const uint64_t skipped = address - prefetch->address;
        if (skipped < prefetch->size && size <= prefetch->size - skipped)
            return memory->prefetched.data + prefetch->start + skipped;
    }
    return NULL;
}

bool runtime_is_prefetched(const struct runtime_memory *memory, uint64_t address, size_t size)
{
    return find_prefetched(memory, address, size);
}

bool runtime_read_frames(struct runtime_memory *memory, uint64_t address, void *out, size_t size)
{
    if (memory->event_copies.count)
        return read_copied_or(memory, address, out, size, NULL);
    const char *prefetched = find_prefetched(memory, address, size);
    if (prefetched)
        memcpy(out, prefetched, size);
    return prefetched || runtime_read(memory, address, out, size);
}

static bool may_prefetch(const struct runtime_memory *memory, uint64_t size)
{
    return !memory->event_copies.count && size <= MAX_PREFETCH_SIZE &&
           memory->prefetched.size <= 16 * (size_t)MAX_PREFETCH_SIZE;
}

void runtime_prefetch_frames(struct runtime_memory *memory, uint64_t address, size_t size)
{
    struct buffer *bytes = &memory->prefetched;
    if (!may_prefetch(memory, size))
        return;
    size = read_some(memory, address, buffer_reserve(bytes, size), size);
    vec_push(&memory->prefetches,
             (struct prefetch){.address = address, .start = bytes->size, .size = size});
    bytes->size += size;
}

void runtime_prefetch_ranges(struct runtime_memory *memory, const struct range *ranges,
                             size_t count)
{
    struct buffer *bytes = &memory->prefetched;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += MIN(ranges[i].end - ranges[i].start, (uint64_t)MAX_PREFETCH_SIZE + 1);
    if (!total || !may_prefetch(memory, total))
        return;
    AUTO_FREE struct read_request *requests = alloc_resize(NULL, count, sizeof *requests);
    buffer_reserve(bytes, total);
    for (size_t i = 0; i < count; i++) {
        requests[i] = (struct read_request){.address = ranges[i].start,
                                            .out = bytes->data + bytes->size,
                                            .size = ranges[i].end - ranges[i].start};
        bytes->size += requests[i].size;
    }
    runtime_read_many(memory, requests, count);
    for (const struct read_request *request = requests; request < requests + count; request++)
        if (request->is_done)
            vec_push(&memory->prefetches,
                     (struct prefetch){.address = request->address,
                                       .start = (size_t)((char *)request->out - bytes->data),
                                       .size = request->size});
}

void runtime_forget_frames(struct runtime_memory *memory)
{
    memory->prefetches.count = memory->prefetched.size = 0;
}

void runtime_forget_all(struct runtime_memory *memory)
{
    runtime_forget_frames(memory);
    memory->generation++;
}

uint64_t runtime_number(struct runtime_memory *memory, uint64_t address, size_t size)
{
    uint64_t number = 0; /* every ABI of ours is little-endian */
    return runtime_read_cached(memory, address, &number, MIN(size, sizeof number)) ? number : 0;
}

bool runtime_read_string(struct runtime_memory *memory, uint64_t address, char *out,
                         size_t capacity)
{
    const struct memory_copy copied = find_copied(memory, address, capacity);
    if (memccpy(out, copied.bytes, '\0', copied.size))
        return true;
    for (size_t done = 0; done < capacity;) {
        const size_t length = MIN(BLOCK_SIZE - (address + done) % BLOCK_SIZE, capacity - done);
        if (!runtime_read_cached(memory, address + done, out + done, length))
            break;
        if (memchr(out + done, '\0', length))
            return true;
        done += length;
    }
    *out = '\0';
    return false;
}

bool runtime_read_characters(struct runtime_memory *memory, uint64_t address, uint64_t count,
                             size_t width, struct buffer *out)
{
    char units[MAX_CHARACTERS * sizeof(uint32_t)];
    return count <= MAX_CHARACTERS && width <= sizeof(uint32_t) &&
           runtime_read_cached(memory, address, units, count * width) &&
           text_add_units(out, units, count, width);
}

static bool read_for_unwinder(void *memory, uint64_t address, void *out, size_t size)
{
    return runtime_read_cached(memory, address, out, size);
}

struct memory memory_of_runtime(struct runtime_memory *memory)
{
    return (struct memory){.read = read_for_unwinder, .context = memory};
}
