#pragma once

/*
 * Reads a ledger, live or from a still. Its bytes are untrusted, and a live one may change between
 * any two reads.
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
struct logbook {
    struct memory memory;
    uint64_t address;

    uint64_t birth_ns, flags, peak_serial, dropped_events;
    VEC(struct ledger_pool) pools;
    VEC(struct logged_module) modules;
    struct stack_list stacks;

    VEC(uint64_t) searched; /* by pool */
    VEC(struct logged_page) pages;
    struct intern_pool paths;
};

void logbook_free(struct logbook *book);

/* Reads the header. Fails with ERROR_GONE if it cannot, or if that is of another ledger than
 * before. */
bool logbook_refresh(struct logbook *book, struct error *error);
/* Takes in what is new. It comes last, since everything else refers to stacks. */
void logbook_read_stacks(struct logbook *book);

struct logged_site {
    struct heap_site site; /* without its contents */
    uint64_t specimen;
    uint32_t lane;
};

typedef VEC(struct logged_site) site_list;

/* Appends all that there are now. */
void logbook_read_sites(struct logbook *book, site_list *sites);
/* Fills an empty map with the stack of each site, by its identity. */
void logbook_index_sites(struct logbook *book, struct map *stacks);

/* Calls `take` for each live block. */
void logbook_each_block(struct logbook *book,
                        void (*take)(void *context, const struct ledger_block *block),
                        void *context);
/* Calls `take` for each event that is kept: a shard at a time, and in its order. */
void logbook_each_event(struct logbook *book,
                        void (*take)(void *context, const struct ledger_event *event),
                        void *context);

/* Gives a heap the ledger's blocks in place of its own, and checks their guard words. */
void logbook_fill_heap(struct logbook *book, const struct still *still, struct heap *heap);
