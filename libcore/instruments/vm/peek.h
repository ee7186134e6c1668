#pragma once

/* A look into one region: the state of its pages, and some of its bytes. Nothing is faulted in. */

#include "libcore/base/error.h"
#include "libcore/base/job.h"
#include "libcore/linux/proc/region.h"

enum { PEEK_PIECE_SIZE = 4096, PEEK_PIECES = 3, PEEK_MAX_PAGES = 1 << 20 };

struct peek_request {
    uint64_t first_page, page_count;   /* an address; no pages leaves their states unread */
    uint64_t first_piece, piece_count; /* an address that is a multiple of PEEK_PIECE_SIZE */
};

struct peek {
    struct peek_request request;
    struct error error;
    int64_t cost_ns;
    uint8_t piece_states[PEEK_PIECES]; /* of enum page_state */
    bool has_bytes, is_read[PEEK_PIECES];
    uint8_t bytes[PEEK_PIECES * PEEK_PIECE_SIZE];
    uint8_t page_states[];
};

/* Each job_ask(), with a request, brings a peek that is released with free(). */
struct job *peeker_start(struct loop *loop, const struct process_label *process,
                         void (*receive)(void *owner, void *peek), void *owner);
