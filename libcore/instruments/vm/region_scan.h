#pragma once

/* Reads and classifies the regions of a process, on a worker's thread. The target never stops. */

#include "libcore/base/error.h"
#include "libcore/base/job.h"
#include "libcore/instruments/vm/model/totals.h"
#include "libcore/record/stack.h"

struct region_scan_options {
    bool finds_sharers, has_address;
    uint64_t address;
};

/* What is at that address, beyond its region. A text is NULL if it is unknown. */
struct address_facts {
    const char *image, *section, *symbol;
    uint64_t linked_address, symbol_offset;
    bool has_page_state;
    enum page_state page_state;
};

/* Another process that maps some of the same pages as a shared region does. */
struct sharer {
    uint64_t region_start;
    pid_t pid;
    const char *name;
};

struct region_scan {
    /* If it has a kind there are no regions; if that is ERROR_BLOCKED there is a rough total. */
    struct error error;
    struct process_label process;
    struct region_scan_options options;
    int64_t time_ns, cost_ns; /* since 1970, and how long the reading took */
    struct process_info info;
    unsigned word_size; /* 0 if unknown */
    uint64_t page_size;
    struct region_map map; /* which also keeps the texts below */
    struct region_summary summary;
    VEC(const char *) warnings; /* what could not be found out, and why */
    struct address_facts address;
    VEC(struct sharer) sharers; /* by region, and then by pid */
};

/* The one warning that a later region scan may not have. */
extern const char region_scan_maps_changed[];

void region_scan_free(void *scan);

/* Each job_ask(), with no request, brings one region scan. */
struct job *region_scanner_start(struct loop *loop, const struct process_label *process,
                                 struct region_scan_options options,
                                 void (*receive)(void *owner, void *scan), void *owner);
