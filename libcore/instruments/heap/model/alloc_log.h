#pragma once

/*
 * The format of the allocation log, which mallocdebug's library keeps inside a process and the
 * tools read from outside. This is all that the two sides share.
 *
 * The header lists pools of memory. A pool is a row of pages, and a page has records of one kind:
 * modules, stacks, sites (the counts of one stack and size class), live blocks, or past events.
 * The library writes a record first and then raises its page's `used`, so a reader needs no lock.
 * Records are only added, except that block records and pages of events are used again.
 *
 * The pointers in records are for the library. A reader goes through the pages and uses pointers
 * only as identities, so a program that has written over its log cannot lead it astray.
 */

#include <stdbool.h>
#include <stdint.h>

#include "libcore/record/heap_site.h"

#define ALLOC_LOG_LIBRARY "libauscult-malloc.so"
#define ALLOC_LOG_SYMBOL "auscult_ledger"
/* For each stripe, QUARANTINE_SLOTS pointers to freed memory that the allocator has yet to get. */
#define QUARANTINE_SYMBOL "auscult_quarantine"
/* Holds the members of struct alloc_log_settings, in hexadecimal. */
#define ALLOC_LOG_VARIABLE "AUSCULT_MALLOCDEBUG"
/* An abstract socket, named after the settings' `socket`. */
#define ALLOC_LOG_SOCKET_FORMAT "auscult-%lx"

enum {
    ALLOC_LOG_VERSION = 1,
    ALLOC_LOG_PAGE_SIZE = 64 << 10,
    ALLOC_LOG_MAX_POOLS = 1024,
    ALLOC_LOG_MAX_DEPTH = 128,
    ALLOC_LOG_DEFAULT_HISTORY_MIB = 256,
    ALLOC_LOG_GUARD_SIZE = 16,
    ALLOC_LOG_STRIPES = 16,
    QUARANTINE_SLOTS = 16,
    ALLOC_LOG_STRIPE_CREDIT = 64 << 10, /* the peak's error for each further stripe */
};

/* The minor versions whose malloc the tools can read, and the first that the library runs on. */
enum { OLDEST_GLIBC = 31, NEWEST_GLIBC = 44, OLDEST_LOGGED_GLIBC = 35 };

enum { BYTE_GUARD = 0xfd, BYTE_FRESH = 0xaa, BYTE_FREED = 0x55 };

enum alloc_log_flag {
    ALLOC_LOG_SCRIBBLES = 1 << 0,
    ALLOC_LOG_GUARDS_AFTER = 1 << 1,
    ALLOC_LOG_GUARDS_BEFORE = 1 << 2,
    ALLOC_LOG_CALLS_AT_EXIT = 1 << 3,
    ALLOC_LOG_REPORTS_PROCESSES = 1 << 4,
};

struct alloc_log_settings {
    uint64_t flags, history_mib;
    uint64_t socket, socket_owner, password;
};

struct alloc_log_pool {
    uint64_t start, size;
    uint64_t is_history; /* it has all the pages of events, and nothing else */
};

struct alloc_log {
    uint64_t version;
    uint64_t birth_ns; /* changes with an exec; 0 until the library has started */
    uint64_t flags;
    uint64_t peak_serial; /* counts the times that more was in use than ever before */
    uint64_t dropped_events;
    uint64_t pool_count;
    struct alloc_log_pool pools[ALLOC_LOG_MAX_POOLS];
};

enum alloc_log_kind {
    ALLOC_LOG_PRIVATE,
    ALLOC_LOG_MODULES,
    ALLOC_LOG_STACKS,
    ALLOC_LOG_SITES,
    ALLOC_LOG_BLOCKS,
    ALLOC_LOG_EVENTS,
    ALLOC_LOG_KINDS,
};

struct alloc_log_page {
    _Alignas(64) uint64_t size; /* a multiple of ALLOC_LOG_PAGE_SIZE; 0 where a pool is unused */
    uint64_t kind;
    uint64_t used; /* bytes of whole records after this header */
    /* Each address belongs to one shard, and each shard's pages of events are numbered in order. */
    uint64_t shard, serial;
    struct alloc_log_page *next;
};

/* Modules and stacks vary in size, and are numbered from 0. Each begins with this. */
struct alloc_log_heading {
    uint32_t size, number;
};

struct alloc_log_module {
    struct alloc_log_heading heading;
    uint64_t load_address, code_start, code_end, code_file_offset;
    uint64_t device, inode;
    const void *link_map; /* NULL while it is not loaded */
    struct alloc_log_module *next;
    char path[];
};

/* A frame has a module's number in its upper bits, and an offset in that module in the rest. */
enum { ALLOC_LOG_MODULE_SHIFT = 40 };
#define ALLOC_LOG_FRAME_CUT UINT64_MAX

struct alloc_log_stack {
    struct alloc_log_heading heading;
    uint64_t hash;
    uint32_t depth, walks;
    struct alloc_log_stack *next;
    struct alloc_log_site *sites;
    const struct shortcut *shortcut;
    uint64_t frames[]; /* innermost first */
};

/* The counts of the blocks of one size class that one stack has allocated, in one stripe. */
struct alloc_log_site {
    struct alloc_log_site *next;
    uint32_t stack, size_class, stripe;

    /* What changes has a cache line of its own. */
    _Alignas(64) struct alloc_log_amount live;
    struct alloc_log_amount total;
    /* What was live at the peak of this serial. After a later peak, that is simply `live`. */
    struct alloc_log_amount at_peak;
    uint64_t peak_serial;
    uint64_t example; /* a live block, or 0 */
};

/* Class 0 ends at 16 bytes, and each further one at twice as many. */
static inline uint32_t alloc_log_size_class(uint64_t size)
{
    return size <= 16 ? 0 : 60 - (uint32_t)__builtin_clzll(size - 1);
}

#define ALLOC_LOG_MAX_SIZE ((UINT64_C(1) << 47) - 1)

struct alloc_log_block {
    uint64_t address; /* 0 for an unused record */
    uint64_t size : 47, has_pages : 1;
    uint64_t guard_after : 16; /* so many bytes behind it hold BYTE_GUARD */
    uint32_t lead;             /* how far before it its memory begins */
    uint32_t ordinal;          /* its site's total of blocks, once it was counted */
    struct alloc_log_site *site;
    struct alloc_log_block *next;
};

static inline uint32_t alloc_log_guard_before(const struct alloc_log_block *block)
{
    return block->lead < ALLOC_LOG_GUARD_SIZE ? block->lead : ALLOC_LOG_GUARD_SIZE;
}

enum alloc_log_call {
    ALLOC_LOG_MALLOC,
    ALLOC_LOG_CALLOC,
    ALLOC_LOG_REALLOC,
    ALLOC_LOG_MEMALIGN,
    ALLOC_LOG_NEW,
    /* These give a block back. */
    ALLOC_LOG_FREE,
    ALLOC_LOG_REALLOC_FREE,
    ALLOC_LOG_DELETE,
    ALLOC_LOG_KEPT, /* the realloc that was logged as freeing it has failed */
    ALLOC_LOG_CALLS,
};

static inline bool alloc_log_call_allocates(unsigned call)
{
    return call == ALLOC_LOG_MALLOC || call == ALLOC_LOG_CALLOC || call == ALLOC_LOG_REALLOC ||
           call == ALLOC_LOG_MEMALIGN || call == ALLOC_LOG_NEW;
}

struct alloc_log_event {
    uint64_t address;
    uint64_t size : 56, call : 8;
    uint32_t stack;
    int32_t tid;
    int64_t time_ns; /* since 1970, to a tick of the kernel's clock */
};

enum alloc_log_reason {
    ALLOC_LOG_EXITING,    /* if main has returned, its thread has nothing of use below `address` */
    ALLOC_LOG_BAD_FREE,   /* `address` is no live block */
    ALLOC_LOG_BAD_GUARD,  /* the byte at `address`, beside `block`, was overwritten */
    ALLOC_LOG_BAD_ACCESS, /* `address` is in a guard page or a freed block */
    /* With ALLOC_LOG_REPORTS_PROCESSES: */
    ALLOC_LOG_STARTED, /* in `program`, after an exec */
    ALLOC_LOG_FORKED,
    ALLOC_LOG_REAPED,       /* its child `address` has exited, or died of the signal `block` */
    ALLOC_LOG_LEAVES_VFORK, /* it exits, and has never had memory of its own */
    /* For these two, `block` says whether the environment of `program` names our library. */
    ALLOC_LOG_EXECUTES,
    ALLOC_LOG_SPAWNED, /* its child `address`, or 0 if the pid is unknown */
    ALLOC_LOG_EXEC_FAILED,
    ALLOC_LOG_REASONS,
};

/* Whether the process is about to exit or, after a misuse, to die. */
static inline bool alloc_log_reason_is_ending(uint64_t reason)
{
    return reason == ALLOC_LOG_EXITING || reason == ALLOC_LOG_BAD_FREE ||
           reason == ALLOC_LOG_BAD_GUARD || reason == ALLOC_LOG_BAD_ACCESS;
}

enum { ALLOC_LOG_PATH_SIZE = 512 };

/* Sent to the socket. The thread waits until that is closed; a byte says that it was understood. */
struct alloc_log_message {
    uint64_t password, reason, address, block;
    uint32_t stack;
    int32_t tid;
    char program[ALLOC_LOG_PATH_SIZE]; /* an absolute path, or else only a name */
};
