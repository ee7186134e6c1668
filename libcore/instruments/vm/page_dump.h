#pragma once

/* Reads the state of a region's pages, and some of its bytes. Nothing is faulted in. */

#include "libcore/base/error.h"
#include "libcore/base/job.h"
#include "libcore/linux/proc/region.h"

enum { PAGE_DUMP_PIECE_SIZE = 4096, PAGE_DUMP_PIECES = 3, PAGE_DUMP_MAX_PAGES = 1 << 20 };

struct page_dump_request {
    uint64_t first_page, page_count;   /* an address; no pages leaves their states unread */
    uint64_t first_piece, piece_count; /* an address that is a multiple of PAGE_DUMP_PIECE_SIZE */
};

struct page_dump {
    struct page_dump_request request;
    struct error error;
    int64_t cost_ns;
    uint8_t piece_states[PAGE_DUMP_PIECES]; /* of enum page_state */
    bool has_bytes, is_read[PAGE_DUMP_PIECES];
    uint8_t bytes[PAGE_DUMP_PIECES * PAGE_DUMP_PIECE_SIZE];
    uint8_t page_states[];
};

/* Each job_ask(), with a request, brings a dump that is released with free(). */
struct job *page_dumper_start(struct loop *loop, const struct process_label *process,
                              void (*receive)(void *owner, void *dump), void *owner);
