#pragma once

/*
 * Reads an allocation log, live or from a memory snapshot. Its bytes are untrusted, and a live one
 * may change between any two reads.
 */

#include "libcore/base/error.h"
#include "libcore/instruments/heap/model/heap.h"
#include "libcore/profile/stack_list.h"

struct logged_module {
    struct region code; /* as it was mapped last */
    bool is_loaded;
};

struct logged_page {
    uint64_t address, kind;
    uint64_t taken; /* bytes, of a kind that is read only once */
};

/* Set the first two members and zero the rest. A frame's module is an index into `modules`. */
struct parsed_log {
    struct memory memory;
    uint64_t address;

    uint64_t birth_ns, peak_serial, dropped_events;
    VEC(struct alloc_log_pool) pools;
    VEC(struct logged_module) modules;
    struct stack_list stacks;

    VEC(uint64_t) searched; /* by pool */
    VEC(struct logged_page) pages;
    struct intern_pool paths;
};

void parsed_log_free(struct parsed_log *log);

/* Reads the header. Fails with ERROR_GONE if it cannot, or if an exec has replaced the log. */
bool parsed_log_refresh(struct parsed_log *log, struct error *error);
/* Reads the new stacks, and the modules. Call it last, since all other records refer to stacks. */
void parsed_log_read_stacks(struct parsed_log *log);

struct logged_site {
    struct heap_site site; /* without its contents */
    uint64_t example;
    uint32_t stripe;
};

typedef VEC(struct logged_site) site_list;

/* Appends all that there are now. */
void parsed_log_read_sites(struct parsed_log *log, site_list *sites);

/* Calls `take` for each live block, with the number of its stack or NO_STACK. */
void parsed_log_each_block(struct parsed_log *log,
                           void (*take)(void *context, const struct alloc_log_block *block,
                                        uint32_t stack),
                           void *context);
/* Calls `take` for each event that is kept: a shard at a time, and in its order. */
void parsed_log_each_event(struct parsed_log *log,
                           void (*take)(void *context, const struct alloc_log_event *event),
                           void *context);

/* Gives a heap the allocation log's blocks in place of its own, and checks their guard words. */
void parsed_log_fill_heap(struct parsed_log *log, const struct memory_snapshot *snapshot,
                          struct heap *heap);
