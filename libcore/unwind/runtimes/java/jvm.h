#pragma once

/* What is known of one HotSpot VM, which all the files of this folder share. */

#include "libcore/unwind/runtimes/java/code_cache.h"
#include "libcore/unwind/runtimes/java/epoch.h"
#include "libcore/unwind/runtimes/java/frames.h"
#include "libcore/unwind/runtimes/java/objects.h"
#include "libcore/unwind/runtimes/java/threads.h"
#include "libcore/unwind/runtimes/java/vm_structs.h"

struct jvm {
    struct runtime *runtime;
    struct runtime_memory *memory;
    struct vm_structs structs;
    struct epoch epoch;
    struct map methods; /* by address */
    struct code_cache code;
    size_t cached_bytes; /* of the methods and the blobs */
    struct java_heap heap;
    struct jvm_threads threads;
    struct stack_walk walk;
};

/* About what an entry of a map takes, with its share of the free slots. */
enum { MAP_ENTRY_BYTES = 2 * sizeof(struct map_slot) };

/* `own` is the count of the method or the blob that has grown. */
static inline void jvm_count_bytes(struct jvm *jvm, size_t *own, size_t added)
{
    *own += added;
    jvm->cached_bytes += added;
}

static inline uint64_t jvm_word(const struct jvm *jvm, uint64_t address)
{
    return runtime_word(jvm->memory, address);
}

static inline uint64_t jvm_u4(const struct jvm *jvm, uint64_t address)
{
    return runtime_number(jvm->memory, address, sizeof(uint32_t));
}

static inline uint64_t jvm_u2(const struct jvm *jvm, uint64_t address)
{
    return runtime_number(jvm->memory, address, sizeof(uint16_t));
}

static inline uint64_t jvm_u1(const struct jvm *jvm, uint64_t address)
{
    return runtime_number(jvm->memory, address, sizeof(uint8_t));
}
