#pragma once

/*
 * The ledger: what mallocdebug's library keeps inside a process, for the tools to read from
 * outside. This is all that the two sides share.
 *
 * It is a list of pools, each a run of pages, each a header and records of one kind. A reader never
 * follows a pointer, and so cannot be led astray: to it they are only identities. Records are only
 * added, except that blocks and pages of events are used again.
 */

#include <stdint.h>

#include "libcore/record/heap_site.h"

#define LEDGER_LIBRARY "libauscult-malloc.so"
#define LEDGER_SYMBOL "auscult_ledger"
/* Holds the members of struct ledger_settings, in hexadecimal. */
#define LEDGER_VARIABLE "AUSCULT_MALLOCDEBUG"
/* An abstract socket, named after the settings' `socket`. */
#define LEDGER_SOCKET_FORMAT "auscult-%lx"

enum {
    LEDGER_VERSION = 1,
    LEDGER_PAGE_SIZE = 64 << 10,
    LEDGER_MAX_POOLS = 1024,
    LEDGER_MAX_DEPTH = 128,
    LEDGER_DEFAULT_HISTORY_MIB = 256,
    LEDGER_GUARD_SIZE = 16,
    LEDGER_LANES = 16,
    LEDGER_LANE_CREDIT = 64 << 10, /* how far each further lane can put the peak off */
};

/* The minor versions whose malloc the tools can read, and the first that the library runs on. */
enum { OLDEST_GLIBC = 31, NEWEST_GLIBC = 44, OLDEST_LOGGED_GLIBC = 35 };

enum { BYTE_GUARD = 0xfd, BYTE_FRESH = 0xaa, BYTE_FREED = 0x55 };

enum ledger_flag {
    LEDGER_SCRIBBLES = 1 << 0,
    LEDGER_GUARDS_AFTER = 1 << 1,
    LEDGER_GUARDS_BEFORE = 1 << 2,
    LEDGER_CALLS_AT_EXIT = 1 << 3,
    LEDGER_TELLS_OF_PROCESSES = 1 << 4,
};

struct ledger_settings {
    uint64_t flags, history_mib;
    uint64_t socket, socket_owner, password;
};

struct ledger_pool {
    uint64_t start, size;
    uint64_t is_history; /* it has all the pages of events, and nothing else */
};

struct ledger {
    uint64_t version;
    uint64_t birth_ns; /* changes with an exec; 0 until the library has started */
    uint64_t flags;
    uint64_t peak_serial; /* counts the times that more was in use than ever before */
    uint64_t dropped_events;
    uint64_t pool_count;
    struct ledger_pool pools[LEDGER_MAX_POOLS];
};

enum ledger_kind {
    LEDGER_PRIVATE,
    LEDGER_MODULES,
    LEDGER_STACKS,
    LEDGER_SITES,
    LEDGER_BLOCKS,
    LEDGER_EVENTS,
    LEDGER_KINDS,
};

struct ledger_page {
    _Alignas(64) uint64_t size; /* a multiple of LEDGER_PAGE_SIZE; 0 where a pool is unused */
    uint64_t kind;
    uint64_t used; /* bytes of whole records after this header */
    /* Addresses are dealt out to shards, and each shard's pages of events are numbered in order. */
    uint64_t shard, serial;
    struct ledger_page *next;
};

/* These two kinds vary in size, and are numbered from 0. */
struct ledger_heading {
    uint32_t size, number;
};

struct ledger_module {
    struct ledger_heading heading;
    uint64_t load_address, code_start, code_end, code_file_offset;
    uint64_t device, inode;
    const void *link_map; /* NULL while it is not loaded */
    struct ledger_module *next;
    char path[];
};

/* A frame is a module's number above an offset in it. */
enum { LEDGER_MODULE_SHIFT = 40 };
#define LEDGER_FRAME_CUT UINT64_MAX

struct ledger_stack {
    struct ledger_heading heading;
    uint64_t hash;
    uint32_t depth, walks;
    struct ledger_stack *next;
    struct ledger_site *sites;
    const struct shortcut *shortcut;
    uint64_t frames[]; /* innermost first */
};

/* The blocks of one size class that one stack has allocated, in some of the threads. */
struct ledger_site {
    struct ledger_site *next;
    uint32_t stack, size_class, lane;

    /* What changes has a cache line of its own. */
    _Alignas(64) struct ledger_amount live;
    struct ledger_amount total;
    /* What was live at the peak of this serial. After a later peak, that is simply `live`. */
    struct ledger_amount at_peak;
    uint64_t peak_serial;
    uint64_t specimen; /* a live block, or 0 */
};

/* Class 0 ends at 16 bytes, and each further one at twice as many. */
static inline uint32_t ledger_size_class(uint64_t size)
{
    return size <= 16 ? 0 : 60 - (uint32_t)__builtin_clzll(size - 1);
}

#define LEDGER_MAX_SIZE ((UINT64_C(1) << 47) - 1)

struct ledger_block {
    uint64_t address; /* 0 for an unused record */
    uint64_t size : 47, has_pages : 1;
    uint64_t guard_after : 16; /* so many bytes behind it hold BYTE_GUARD */
    uint32_t lead;             /* how far before it its memory begins */
    uint32_t ordinal;          /* its site's total of blocks, once it was counted */
    struct ledger_site *site;
    struct ledger_block *next;
};

static inline uint32_t ledger_guard_before(const struct ledger_block *block)
{
    return block->lead < LEDGER_GUARD_SIZE ? block->lead : LEDGER_GUARD_SIZE;
}

enum ledger_call {
    LEDGER_MALLOC,
    LEDGER_CALLOC,
    LEDGER_REALLOC,
    LEDGER_MEMALIGN,
    LEDGER_NEW,
    /* These give a block back. */
    LEDGER_FREE,
    LEDGER_REALLOC_FREE,
    LEDGER_DELETE,
    LEDGER_KEPT, /* the realloc that was logged as freeing it has failed */
    LEDGER_CALLS,
};

struct ledger_event {
    uint64_t address;
    uint64_t size : 56, call : 8;
    uint32_t stack;
    int32_t tid;
    int64_t time_ns; /* since 1970, to a tick of the kernel's clock */
};

enum ledger_reason {
    LEDGER_EXITING,    /* if main has returned, its thread has nothing of use below `address` */
    LEDGER_BAD_FREE,   /* `address` is no live block */
    LEDGER_BAD_GUARD,  /* the byte at `address`, beside `block`, was overwritten */
    LEDGER_BAD_ACCESS, /* `address` is in a guard page or a freed block */
    /* With LEDGER_TELLS_OF_PROCESSES: */
    LEDGER_STARTED, /* in `program`, after an exec */
    LEDGER_FORKED,
    LEDGER_REAPED,       /* its child `address` has exited, or died of the signal `block` */
    LEDGER_LEAVES_VFORK, /* it exits, and has never had memory of its own */
    /* For these two, `block` says whether the environment of `program` names our library. */
    LEDGER_EXECUTES,
    LEDGER_SPAWNED, /* its child `address`, or 0 if the pid is unknown */
    LEDGER_EXEC_FAILED,
    LEDGER_REASONS,
};

enum { LEDGER_PATH_SIZE = 512 };

/* Sent to the socket. The thread waits until that is closed; a byte says that it was understood. */
struct ledger_message {
    uint64_t password, reason, address, block;
    uint32_t stack;
    int32_t tid;
    char program[LEDGER_PATH_SIZE]; /* an absolute path, or else only a name */
};
