#pragma once

/* What has been allocated from one stack: the payload of EVENT_SITE. */

#include <stdint.h>

struct alloc_log_amount {
    uint64_t blocks, bytes;
};

/* The counts of one of an allocation log's sites. A later one of the same identity replaces it. */
struct heap_site {
    uint64_t identity, stack, size_class;
    const char *contents; /* of one of its blocks; NULL if none was seen */
    struct alloc_log_amount live, at_peak, total;
};
