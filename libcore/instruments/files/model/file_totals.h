#pragma once

/* File calls added up by file, by process and by call, and the look-ups that found nothing. */

#include "libcore/base/map.h"
#include "libcore/record/file_call.h"

enum file_grouping { BY_FILE, BY_PROCESS, BY_CALL, BY_MISSING_FILE, FILE_GROUPINGS };

/* Beyond this many in a grouping, the least busy half are added to its `others`. */
enum { MAX_FILE_TOTALS = 20000 };

struct file_total {
    const char *name; /* a path, or a process's or call's name; NULL if it is unknown */
    int64_t pid;      /* or -1 */
    uint64_t key;
    uint64_t calls, errors, timed;
    uint64_t read_bytes, written_bytes;
    uint64_t elapsed_ns, max_ns;
};

/* Zero is an empty one. */
struct file_totals {
    struct file_group {
        struct map rows; /* to struct file_total */
        struct file_total others;
    } groups[FILE_GROUPINGS];
    uint64_t calls, errors;
};

void file_totals_free(struct file_totals *totals);
void file_totals_add(struct file_totals *totals, const struct file_call *call);
/* It owns its name, and is released with free(). */
struct file_total *file_total_copy(const struct file_total *total);
