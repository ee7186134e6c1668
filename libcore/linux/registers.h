#pragma once

/* A thread's registers, by their DWARF numbers. */

#include "libcore/base/macros.h"

enum { MAX_REGISTERS = 33 };

/* What unwinding needs to know of an ABI. */
struct abi {
    unsigned word_size;
    unsigned sp, fp, pc;
    unsigned register_count;
    unsigned link;        /* where a call leaves its return address; 0 if on the stack */
    uint8_t arguments[6]; /* where a function finds its first ones, if words have 8 bytes */
};

struct registers {
    const struct abi *abi;
    uint64_t known; /* a bit for each value */
    uint64_t values[MAX_REGISTERS];
};

static inline bool registers_has(const struct registers *registers, uint64_t number)
{
    return number < MAX_REGISTERS && registers->known >> number & 1;
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

static inline void registers_forget(struct registers *registers, unsigned number)
{
    registers->known &= ~(UINT64_C(1) << number);
}

/* Reads a target's memory, or a copy of it. False unless all the bytes could be read. */
struct memory {
    bool (*read)(void *context, uint64_t address, void *out, size_t size);
    void *context;
};

/* A stretch of a target's memory that we hold a copy of. */
struct memory_copy {
    uint64_t address;
    const char *bytes;
    size_t size;
};

/* What a copy plan has taken of a thread. Zero if none was run. */
struct memory_copies {
    const struct memory_copy *items;
    size_t count;         /* 0 if the plan has not found the thread */
    uint64_t owner, root; /* as in copy_plan/wire.h */
};

static inline bool memory_read_word(const struct memory *memory, const struct abi *abi,
                                    uint64_t address, uint64_t *word)
{
    *word = 0; /* every ABI of ours is little-endian */
    return memory->read(memory->context, address, word, abi->word_size);
}
