#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libcore/base/child.h"
#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/instruments/heap/pause/copier.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/ptrace/stop.h"

#define END_TIMEOUT_NS (100 * MILLISECOND_NS)

enum { TIMEOUT_MS = 5000 };

/* The helper ends itself when a read blocks. This is for one that cannot, or must not. */
static void await_helper(int channel, const struct copier_report *report)
{
    for (uint64_t seen = UINT64_MAX;;) {
        const uint64_t progress = __atomic_load_n(&report->progress, __ATOMIC_RELAXED);
        if (progress == seen || poll(&(struct pollfd){channel, POLLIN}, 1, TIMEOUT_MS) > 0)
            return;
        seen = progress;
    }
}

static bool unpack_snapshot(int file, const struct copier_report *report,
                            struct memory_snapshot *snapshot)
{
    const size_t size = report->copied_bytes + report->run_count * sizeof(struct range) +
                        report->thread_count * sizeof(struct memory_snapshot_thread) +
                        report->register_bytes + report->text_bytes;
    char *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0);
    if (bytes == MAP_FAILED)
        return false;
    *snapshot = (struct memory_snapshot){.page_size = (uint64_t)getpagesize(),
                                         .copied_bytes = report->copied_bytes,
                                         .pause_ns = report->pause_ns,
                                         .is_inconsistent = report->is_inconsistent,
                                         .storage = bytes,
                                         .storage_size = size};
    const struct range *runs = (const struct range *)(bytes + report->copied_bytes);
    const struct memory_snapshot_thread *threads = (const void *)(runs + report->run_count);
    const char *next = bytes;
    for (const struct range *run = runs; run < runs + report->run_count; run++) {
        vec_push(&snapshot->runs, (struct memory_copy){.address = run->start,
                                                       .bytes = next,
                                                       .size = run->end - run->start});
        next += run->end - run->start;
    }
    next = (const char *)(threads + report->thread_count);
    for (size_t i = 0; i < report->thread_count; next += threads[i++].registers.size)
        vec_push(&snapshot->threads, threads[i])->registers.bytes = next;
    CLEANUP(maps_parser_free) struct maps_parser parser = {&snapshot->map};
    maps_parser_feed(&parser, next, report->text_bytes);
    return true;
}

static bool run_helper(const struct pause_request *request, int file, struct copier_report *report)
{
    AUTO_CLOSE int socket;
    const pid_t helper = child_fork(SOCK_STREAM, &socket);
    if (helper == 0)
        copier_main(request, file, socket, report);
    if (helper < 0)
        return shortage_fail_start("a helper process", errno, &report->error);
    await_helper(socket, report);
    if (!report->is_done && !stopper_has_timed_out(report->kill_time_ns) &&
        poll(&(struct pollfd){socket, POLLIN}, 1, 0) > 0)
        report->is_done =
            !shortage_fail_helper("the helper that copies memory", helper, &report->error);
    close_fd(&socket);
    child_await(helper, END_TIMEOUT_NS);
    return true;
}

bool pause_take_snapshot(const struct pause_request *request, struct memory_snapshot *snapshot,
                         struct error *error)
{
    AUTO_CLOSE int file = memfd_create("auscult-snapshot", MFD_CLOEXEC);
    struct copier_report report = {0};
    struct copier_report *shared =
        mmap(NULL, sizeof report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const bool has_run = file >= 0 && shared != MAP_FAILED && run_helper(request, file, shared);
    if (shared != MAP_FAILED) {
        report = *shared;
        munmap(shared, sizeof report);
    }
    if (has_run && !report.is_done)
        return process_fail_read(&request->process, "the memory",
                                 &(struct read_result){.blocked = true}, error);
    if (report.error.kind)
        return fail(error, report.error.kind, "%s", report.error.text);
    return (has_run && unpack_snapshot(file, &report, snapshot)) ||
           fail(error, ERROR_FAILED, "cannot copy the memory of process %d: %s; check ulimit -a",
                request->process.id.pid, strerror(errno));
}

bool pause_fail_for_room(const struct process_label *process, uint64_t needed_bytes,
                         uint64_t room_bytes, struct error *error)
{
    return fail(error, ERROR_FAILED,
                "a copy of process %d (%s) needs %" PRIu64 " MiB more, and only %" PRIu64
                " can be spared; free some memory, or see vmmap",
                process->id.pid, process->name, (needed_bytes >> 20) + 1, room_bytes >> 20);
}
