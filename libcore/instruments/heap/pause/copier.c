#include "libcore/instruments/heap/pause/copier.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "libcore/base/child.h"
#include "libcore/base/private_file.h"
#include "libcore/instruments/heap/pause/hold.h"
#include "libcore/instruments/heap/saved_registers.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/memory_room.h"
#include "libcore/linux/proc/pages.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/proc/remote_memory.h"

enum { PIECE_SIZE = 1 << 20, ENTRIES_A_PIECE = 4096, SPARE_BYTES = 1 << 20 };
enum { ROOM_CHECK_BYTES = 8 << 20, MAX_FULL_COPIES = 3, MAX_PARTIAL_COPIES = 6 };
#define MOST_SEARCHED_BYTES (UINT64_C(1) << 40)

struct changed_page {
    uint64_t address;
    size_t offset; /* in the copy */
};

struct copier {
    const struct pause_request *request;
    struct copier_report *report;
    int file, channel, pagemap, memory;
    pid_t tid;
    uint64_t page_size;
    char *bytes; /* the file's */
    size_t capacity;
    struct buffer text, threads, registers;
    struct region_map map;
    range_list wanted, runs;
    struct hold hold;
    struct saved_registers *saved_registers;
    bool has_tried_bpf;

    char *scratch; /* a piece, when it is compared with an earlier copy */
    VEC(struct changed_page) changed;
};

static _Noreturn void end_helper(struct copier *copier)
{
    const struct stopper *stopper = &copier->hold.stopper;
    hold_release(&copier->hold);
    /* A traced thread may stop while that takes its time. But a repair may keep us for long. */
    if (copier->bytes && (!stopper->tracees.count || stopper->repairing.count))
        munmap(copier->bytes, copier->capacity);
    close(copier->file);
    saved_registers_close(copier->saved_registers);
    oom_score_restore_in_child();
    close(copier->channel);
    stopper_exit(&copier->hold.stopper);
}

/* Before each step that may block. Whatever ends this process lets the target go on. */
static void step(struct copier *copier)
{
    if (poll(&(struct pollfd){copier->channel, POLLIN}, 1, 0) > 0)
        end_helper(copier);
    hold_serve(&copier->hold);
    __atomic_add_fetch(&copier->report->progress, 1, __ATOMIC_RELAXED);
    stopper_limit_wait(&copier->hold.stopper, true);
}

static bool fail_for_room(const struct copier *copier)
{
    return fail(&copier->report->error, ERROR_FAILED,
                "there is no room for a copy of the memory of process %d: %s",
                copier->request->process.id.pid, strerror(errno));
}

/*
 * Faulting our pages in takes longer than the copy, so most of it is done before the pause. Others
 * may take memory meanwhile, so the room is checked all along.
 */
static bool make_room(struct copier *copier, size_t size)
{
    const size_t former = copier->capacity;
    if (size <= former)
        return true;
    size = page_end(size, PIECE_SIZE);
    if (ftruncate(copier->file, (off_t)size) < 0)
        return fail_for_room(copier);
    char *bytes = copier->bytes
                      ? mremap(copier->bytes, former, size, MREMAP_MAYMOVE)
                      : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, copier->file, 0);
    if (bytes == MAP_FAILED)
        return fail_for_room(copier);
    copier->bytes = bytes;
    copier->capacity = size;
    for (size_t at = former; at < size; at += PIECE_SIZE) {
        step(copier);
        const uint64_t room =
            (at - former) % ROOM_CHECK_BYTES ? UINT64_MAX : memory_room_bytes(getpid());
        if (size - at > room)
            return pause_fail_for_room(&copier->request->process, size - at, room,
                                       &copier->report->error);
        madvise(bytes + at, PIECE_SIZE, MADV_POPULATE_WRITE);
    }
    return true;
}

static bool read_regions(struct copier *copier)
{
    struct maps_parser parser = {&copier->map};
    AUTO_CLOSE int fd = open(proc_path(copier->tid, 0, "smaps").text, O_RDONLY);
    ssize_t length = -1;
    copier->text.size = 0;
    region_map_free(&copier->map);
    for (step(copier);
         (length = read(fd, buffer_reserve(&copier->text, PIECE_SIZE), PIECE_SIZE)) > 0;
         step(copier))
        copier->text.size += (size_t)length;
    maps_parser_feed(&parser, buffer_text(&copier->text), copier->text.size);
    return (length == 0 && copier->map.regions.count) ||
           process_fail_gone(&copier->request->process, &copier->report->error);
}

static bool may_hold_pointers(const struct region *region)
{
    if (!(region->protection & PROTECT_READ) || region->is_device)
        return false;
    if (region->shared)
        return region_is_shared_anonymously(region) && memory_in_use(&region->use);
    return region->use.anonymous_bytes || region->use.swapped_bytes || region->use.hugetlb_bytes;
}

/* A file's page that was never written has no pointers, and reading it could wait on its mount. */
static bool find_written(struct copier *copier, struct range range, bool is_shared)
{
    uint64_t entries[ENTRIES_A_PIECE];
    for (uint64_t page = range.start / copier->page_size, end = range.end / copier->page_size;
         page < end;) {
        const size_t count = MIN(end - page, COUNT_OF(entries)), size = count * sizeof *entries;
        step(copier);
        if (pread(copier->pagemap, entries, size, (off_t)(page * sizeof *entries)) != (ssize_t)size)
            return process_fail_read(&copier->request->process, "the pages",
                                     &(struct read_result){.error = errno ?: ESRCH},
                                     &copier->report->error);
        for (size_t i = 0; i < count; i++, page++)
            if (page_entry_state(entries[i]) != PAGE_UNTOUCHED &&
                (is_shared || !page_entry_is_of_file(entries[i])))
                ranges_append(&copier->wanted, page * copier->page_size,
                              (page + 1) * copier->page_size);
    }
    return true;
}

static bool plan_region(struct copier *copier, const struct region *region,
                        uint64_t *searched_bytes)
{
    const bool is_full =
        region->use.anonymous_bytes + region->use.swapped_bytes == region->end - region->start;
    if (!is_full && (*searched_bytes += region->end - region->start) > MOST_SEARCHED_BYTES)
        return fail(&copier->report->error, ERROR_UNFIT,
                    "process %d has its data scattered over more than 1 TiB, which would take too "
                    "long to search; vmmap shows where",
                    copier->request->process.id.pid);
    for (uint64_t start = region->start; start < region->end;) {
        const struct range *skipped = ranges_next(&copier->request->skipped, start);
        const uint64_t end = skipped ? CLAMP(skipped->start, start, region->end) : region->end;
        if (is_full && start < end)
            ranges_append(&copier->wanted, start, end);
        else if (!find_written(copier, (struct range){start, end}, region->shared))
            return false;
        start = skipped ? skipped->end : end;
    }
    return true;
}

/*
 * process_vm_readv() is the faster, but pins the pages. For one that a fork has left shared, the
 * kernel then gives the target a copy of its own, for good.
 */
static size_t read_target(const struct copier *copier, uint64_t address, void *out, size_t size)
{
    bool may_be_shared = false;
    const struct region *region = region_map_find(&copier->map, address);
    const struct region *end = copier->map.regions.items + copier->map.regions.count;
    for (; region && region < end && region->start < address + size; region++)
        may_be_shared |=
            region->use.shared_bytes || region->use.swapped_bytes || region->use.hugetlb_bytes;
    if (!may_be_shared)
        return remote_read(copier->tid, address, out, size);
    const ssize_t length = pread(copier->memory, out, size, (off_t)address);
    if (length <= 0)
        errno = length == 0 ? ESRCH : errno == EIO ? EFAULT : errno;
    return (size_t)MAX(length, 0);
}

/* Returns how many bytes it got. After the first copy, it notes the pages that have changed. */
static size_t copy_piece(struct copier *copier, uint64_t address, size_t offset, size_t size)
{
    step(copier);
    char *known = copier->bytes + offset;
    const size_t length = read_target(copier, address, copier->scratch ?: known, size);
    for (size_t at = 0; copier->scratch && at < length; at += copier->page_size) {
        if (memcmp(known + at, copier->scratch + at, copier->page_size) != 0) {
            memcpy(known + at, copier->scratch + at, copier->page_size);
            vec_push(&copier->changed, (struct changed_page){address + at, offset + at});
        }
    }
    return length;
}

/* A page that cannot be read is left out. */
static bool copy_pages(struct copier *copier)
{
    uint64_t *copied = &copier->report->copied_bytes, total = 0, searched_bytes = 0;
    *copied = copier->wanted.count = copier->runs.count = copier->changed.count = 0;
    vec_each (region, &copier->map.regions)
        if (may_hold_pointers(region) && !plan_region(copier, region, &searched_bytes))
            return false;
    vec_each (range, &copier->wanted)
        total += range->end - range->start;
    if (!make_room(copier, total))
        return false;
    vec_each (range, &copier->wanted) {
        for (uint64_t start = range->start; start < range->end;) {
            const size_t size =
                copy_piece(copier, start, *copied, MIN(range->end - start, (uint64_t)PIECE_SIZE));
            if (size)
                ranges_append(&copier->runs, start, start + size);
            else if (errno != EFAULT)
                return process_fail_read(&copier->request->process, "the memory",
                                         &(struct read_result){.error = errno},
                                         &copier->report->error);
            *copied += size;
            start += size ?: copier->page_size;
        }
    }
    return true;
}

static void copy_changed_pages(struct copier *copier)
{
    const size_t count = copier->changed.count;
    for (size_t i = 0; i < count; i++) {
        const struct changed_page page = copier->changed.items[i];
        copy_piece(copier, page.address, page.offset, copier->page_size);
        copier->changed.count = count;
    }
}

/* Loading takes tens of milliseconds, so it is done before the pause if the need is known. */
static void load_bpf(struct copier *copier)
{
    stopper_limit_wait(&copier->hold.stopper, false);
    if (copier->request->options.needs_registers && !copier->has_tried_bpf)
        copier->saved_registers = saved_registers_open(copier->hold.pid);
    copier->has_tried_bpf = true;
}

/* Returns whether a thread has run since the copy began. */
static bool copy_threads(struct copier *copier)
{
    const bool leaves_any =
        vec_any(thread, &copier->hold.threads,
                thread->hold_state == HOLD_NONE || thread->hold_state == HOLD_AWAITED);
    if (leaves_any)
        load_bpf(copier);
    if (leaves_any && copier->saved_registers)
        saved_registers_update(copier->saved_registers);
    const bool has_any_run = hold_has_any_run(&copier->hold);
    copier->threads.size = copier->registers.size = 0;
    vec_each (thread, &copier->hold.threads) {
        const size_t start = copier->registers.size;
        const bool is_held = thread->hold_state == HOLD_HELD;
        /* Saved registers say nothing of what such a thread has held in them since. */
        const bool is_computing = thread->obstacle == OBSTACLE_SIGNALS && thread->has_run;
        if (thread->hold_state == HOLD_GONE)
            continue;
        hold_read_registers(thread, &copier->registers);
        struct memory_snapshot_thread copied = {
            .tid = thread->tid,
            .obstacle = is_held                        ? OBSTACLE_NONE
                        : thread->hold_state == HOLD_AWAITED ? OBSTACLE_KERNEL
                                                       : thread->obstacle ?: OBSTACLE_KERNEL,
            .lacks_registers =
                !is_held && (is_computing || !(copier->saved_registers &&
                              saved_registers_append(copier->saved_registers, thread->tid,
                                                     &copier->registers))),
            .sp = !is_held && thread->has_run ? 0 : thread->position.sp,
        };
        copied.registers.size = copier->registers.size - start;
        buffer_add(&copier->threads, &copied, sizeof copied);
    }
    return has_any_run;
}

/* The memory is read through a thread, which had better be one that cannot end meanwhile. */
static bool copy_all(struct copier *copier)
{
    if (!hold_stop(&copier->hold, &copier->report->error))
        return false;
    hold_has_any_run(&copier->hold);
    copier->tid = 0;
    vec_each (thread, &copier->hold.threads)
        if (thread->hold_state == HOLD_HELD || (thread->hold_state != HOLD_GONE && !copier->tid))
            copier->tid = thread->tid;
    step(copier);
    close_fd(&copier->pagemap);
    copier->pagemap = open(proc_path(copier->tid, 0, "pagemap").text, O_RDONLY);
    close_fd(&copier->memory);
    copier->memory = open(proc_path(copier->tid, 0, "mem").text, O_RDONLY);
    return read_regions(copier) && copy_pages(copier);
}

/*
 * A copy is of one instant if no thread ran during it, or if it equals the one before. Failing
 * that, the pages that keep changing are few, and can often be copied between two runs of their
 * thread.
 */
static bool take(struct copier *copier)
{
    const int64_t brief_end_ns = clock_now_ns() + 20 * MILLISECOND_NS;
    for (int copies = 1;; copies++) {
        if (!copy_all(copier))
            return false;
        if (!copy_threads(copier) || (copier->scratch && !copier->changed.count))
            return true;
        if (copies == MAX_FULL_COPIES || (copies > 1 && clock_now_ns() > brief_end_ns))
            break;
        copier->scratch = copier->scratch ?: alloc_bytes(PIECE_SIZE);
    }
    copier->report->is_inconsistent = true;
    int copies = 0;
    do
        copy_changed_pages(copier);
    while (copy_threads(copier) && ++copies < MAX_PARTIAL_COPIES &&
           (copies == 1 || clock_now_ns() < brief_end_ns));
    return true;
}

static bool hand_over(struct copier *copier)
{
    struct copier_report *report = copier->report;
    report->run_count = copier->runs.count;
    report->thread_count = copier->threads.size / sizeof(struct memory_snapshot_thread);
    report->register_bytes = copier->registers.size;
    report->text_bytes = copier->text.size;
    return (lseek(copier->file, (off_t)report->copied_bytes, SEEK_SET) >= 0 &&
            write_fully(copier->file, copier->runs.items,
                        report->run_count * sizeof(struct range)) &&
            write_fully(copier->file, copier->threads.data, copier->threads.size) &&
            write_fully(copier->file, copier->registers.data, copier->registers.size) &&
            write_fully(copier->file, copier->text.data, copier->text.size)) ||
           fail_for_room(copier);
}

void copier_main(const struct pause_request *request, int file, int channel,
                 struct copier_report *report)
{
    static struct copier copier;
    copier = (struct copier){
        .request = request,
        .report = report,
        .file = file,
        .channel = channel,
        .pagemap = -1,
        .memory = -1,
        .page_size = (uint64_t)getpagesize(),
        .hold = {.pid = request->process.id.pid,
                 .allocator_code = &request->allocator_code,
                 .is_last_resort = request->options.is_last_resort},
    };
    child_detach("auscult-copier", (int[]){file, channel}, 2);
    stopper_share_kill_time(&report->kill_time_ns);
    signal(SIGCHLD, SIG_DFL);
    setsid();
    prctl(PR_SET_TIMERSLACK, 1);
    if (make_room(&copier, request->expected_bytes + SPARE_BYTES)) {
        if (!hold_watch(&copier.hold))
            load_bpf(&copier);
        const int64_t began_ns = clock_now_ns();
        const bool is_taken = take(&copier);
        hold_release(&copier.hold);
        report->pause_ns = copier.hold.has_stopped_any ? clock_now_ns() - began_ns : 0;
        if (is_taken && hand_over(&copier))
            report->error.kind = ERROR_NONE;
    }
    __atomic_store_n(&report->is_done, true, __ATOMIC_RELEASE);
    end_helper(&copier);
}
