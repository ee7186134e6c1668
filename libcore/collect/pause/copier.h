#pragma once

/* The helper process that takes a still, and what it hands back. Only this folder includes this. */

#include "libcore/collect/pause/pause.h"

struct copied_thread {
    pid_t tid;
    bool was_stopped;
    uint64_t sp, register_bytes;
};

/*
 * In memory that both share. The file has the bytes of the runs, and then one after another the
 * runs as ranges, the threads, their registers, and the text of smaps.
 */
struct copier_report {
    uint64_t progress; /* it moves while the helper does */
    bool is_done;
    struct error error;
    int64_t pause_ns;
    uint64_t copied_bytes, run_count, thread_count, register_bytes, text_bytes;
};

/* It ends early if the other end of `lifeline` is closed. */
_Noreturn void copier_main(const struct pause_request *request, int file, int lifeline,
                           struct copier_report *report);
