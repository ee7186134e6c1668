#pragma once

/* Turns the changes in a log's sites into events that carry their own stacks and names. */

#include "libcore/instruments/heap/alloc_log_reader.h"
#include "libcore/instruments/heap/contents.h"
#include "libcore/profile/naming/location_sender.h"

/* Allocate it with the first member set and the rest zero. It belongs to a worker's thread. */
struct site_poll {
    struct process_label process;

    struct alloc_log_reader *reader; /* NULL until there is a log, and again after an exec */
    bool is_new;                     /* nothing of this log has been sent */
    bool has_warned_of_peak;
    struct content_classifier classifier;
    VEC(struct heap_site) sent;
    struct map sent_index;
    struct location_sender locations;
    struct map stack_numbers; /* in the stream */
    uint64_t stack_count;
};

void site_poll_free(void *poll);
/* Fails as alloc_log_reader_open() does, and has then sent nothing. It may work again later. */
bool site_poll_next(struct site_poll *poll, struct event_sink sink, struct error *error);
