/* What a scan could not see, in words for its report. */

#include <inttypes.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/instruments/heap/scan.h"

/* A pointer that is kept only there makes its block look leaked. */
static void note_unsearched(struct heap_scan *scan)
{
    uint64_t untouched_bytes = 0, file_bytes = 0, unreadable_bytes = 0;
    vec_each (region, &scan->snapshot.map.regions) {
        const struct memory_use *use = &region->use;
        if (region_is_shared_anonymously(region))
            untouched_bytes += use->virtual_bytes - MIN(memory_in_use(use), use->virtual_bytes);
        else if (region->shared && region->protection & PROTECT_WRITE)
            file_bytes += use->virtual_bytes;
        else if (!(region->protection & PROTECT_READ))
            unreadable_bytes += use->anonymous_bytes + use->swapped_bytes;
    }
    if (untouched_bytes)
        ADD_WARNING(scan,
                    "%" PRIu64
                    " bytes of shared memory were not searched, since it has not touched them",
                    untouched_bytes);
    if (file_bytes)
        ADD_WARNING(scan, "%" PRIu64 " bytes of files that it maps to write were not searched",
                    file_bytes);
    if (unreadable_bytes)
        ADD_WARNING(scan, "%" PRIu64 " bytes that it has made unreadable were not searched",
                    unreadable_bytes);
}

static void note_missing_registers(struct heap_scan *scan)
{
    static const char *const reasons[OBSTACLE_KINDS] = {
        [OBSTACLE_TIMEOUT] = "would restart the timeout of its wait",
        [OBSTACLE_TRANSFER] = "would cut its transfer short",
        [OBSTACLE_KERNEL] = "could disturb its system call",
        [OBSTACLE_CPU] = "could cut a call short, which cannot be repaired on this CPU",
        [OBSTACLE_SIGNALS] = "could let a signal disturb another thread",
    };
    const struct memory_snapshot_thread *example =
        vec_find(thread, &scan->snapshot.threads, thread->lacks_registers);
    const size_t count = vec_sum(thread, &scan->snapshot.threads, thread->lacks_registers);
    if (!(scan->are_leaks_unsure = example))
        return;
    ADD_WARNING(
        scan,
        "the leaks are only possible ones: the registers of %zu thread%s are unknown, and may "
        "point to them. A stop of thread %d %s; %s",
        count, plural(count), example->tid, reasons[example->obstacle],
        geteuid() ? "root can read them by BPF: run with sudo" : "BPF cannot give them here");
}

void scan_add_notes(struct heap_scan *scan)
{
    if (scan->graph.leaks.count) {
        note_missing_registers(scan);
        note_unsearched(scan);
    }
    if (scan->snapshot.is_inconsistent)
        ADD_WARNING(
            scan,
            "some threads ran on, since a stop would disturb their calls, so the copy is not of "
            "one instant%s",
            scan->is_second_copy ? "; only what two copies agree on is reported" : "");
    if (scan->heap.missing_bytes && !scan->stacks)
        ADD_WARNING(scan, "malloc counts %" PRIu64 " more bytes in large blocks than were found",
                    scan->heap.missing_bytes);
}

void scan_context_apply(struct scan_context *context, struct heap_scan *scan)
{
    if (!context)
        return;
    context->failure = scan->error.kind == ERROR_GONE ? (struct error){0} : scan->error;
    if (*context->note && !scan->error.kind)
        ADD_WARNING(scan, "%s", context->note);
}
