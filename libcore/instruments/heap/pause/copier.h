#pragma once

/* The helper process that takes a memory snapshot, and the form in which it hands that back. */

#include "libcore/instruments/heap/pause/pause.h"

/*
 * In memory that both share. The file has the bytes of the runs, and then one after another the
 * runs as ranges, the threads as struct memory_snapshot_thread, their registers, and the text of
 * smaps.
 */
struct copier_report {
    uint64_t progress;    /* it moves while the helper does */
    int64_t kill_time_ns; /* see stopper_share_kill_time() */
    bool is_done, is_inconsistent;
    struct error error;
    int64_t pause_ns;
    uint64_t copied_bytes, run_count, thread_count, register_bytes, text_bytes;
};

/*
 * It ends early if the other end of `channel` is closed. It closes its own end when it is done,
 * and stays behind if it has yet to finish a call for the target.
 */
_Noreturn void copier_main(const struct pause_request *request, int file, int channel,
                           struct copier_report *report);
