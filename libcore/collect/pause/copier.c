#include "libcore/collect/pause/copier.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "libcore/base/child.h"
#include "libcore/base/private_file.h"
#include "libcore/collect/maps.h"
#include "libcore/collect/pages.h"
#include "libcore/collect/pause/hold.h"
#include "libcore/collect/procfs.h"
#include "libcore/collect/remote_memory.h"

enum { PIECE_SIZE = 1 << 20, ENTRIES_A_PIECE = 4096, SPARE_BYTES = 1 << 20 };
#define MOST_SEARCHED_BYTES (UINT64_C(1) << 40)

struct copier {
    const struct pause_request *request;
    struct copier_report *report;
    int file, lifeline, pagemap;
    pid_t tid;
    uint64_t page_size;
    char *bytes; /* the file's */
    size_t capacity;
    struct buffer text, threads, registers;
    struct region_map map;
    range_list wanted, runs;
};

/* Before each step that may block. Whatever ends this process lets the target go on. */
static void step(const struct copier *copier)
{
    if (poll(&(struct pollfd){copier->lifeline, POLLIN}, 1, 0) > 0)
        _exit(0);
    __atomic_add_fetch(&copier->report->progress, 1, __ATOMIC_RELAXED);
    ptrace_limit_wait(true);
}

static bool fail_for_room(const struct copier *copier)
{
    return fail(&copier->report->error, ERROR_FAILED,
                "there is no room for a copy of the memory of process %d: %s",
                copier->request->process.id.pid, strerror(errno));
}

/* Faulting our pages in takes longer than the copy, so most of it is done before the pause. */
static bool make_room(struct copier *copier, size_t size)
{
    if (size <= copier->capacity)
        return true;
    size = page_end(size, PIECE_SIZE);
    if (ftruncate(copier->file, (off_t)size) < 0)
        return fail_for_room(copier);
    copier->bytes = copier->bytes
                        ? mremap(copier->bytes, copier->capacity, size, MREMAP_MAYMOVE)
                        : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, copier->file, 0);
    if (copier->bytes == MAP_FAILED)
        return fail_for_room(copier);
    for (; copier->capacity < size; copier->capacity += PIECE_SIZE) {
        step(copier);
        madvise(copier->bytes + copier->capacity, PIECE_SIZE, MADV_POPULATE_WRITE);
    }
    return true;
}

static bool read_regions(struct copier *copier)
{
    struct maps_parser parser = {&copier->map};
    AUTO_CLOSE int fd = open(proc_path(copier->tid, 0, "smaps").text, O_RDONLY);
    ssize_t length = -1;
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

static void add_range(range_list *ranges, uint64_t start, uint64_t end)
{
    if (ranges->count && ranges->items[ranges->count - 1].end == start)
        ranges->items[ranges->count - 1].end = end;
    else
        vec_push(ranges, (struct range){start, end});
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
                                     &(struct read_result){errno ?: ESRCH}, &copier->report->error);
        for (size_t i = 0; i < count; i++, page++)
            if (page_entry_state(entries[i]) != PAGE_UNTOUCHED &&
                (is_shared || !page_entry_is_of_file(entries[i])))
                add_range(&copier->wanted, page * copier->page_size,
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
            add_range(&copier->wanted, start, end);
        else if (!find_written(copier, (struct range){start, end}, region->shared))
            return false;
        start = skipped ? skipped->end : end;
    }
    return true;
}

/* A page that cannot be read is left out. */
static bool copy(struct copier *copier)
{
    uint64_t *copied = &copier->report->copied_bytes, total = 0, searched_bytes = 0;
    vec_each (region, &copier->map.regions)
        if (may_hold_pointers(region) && !plan_region(copier, region, &searched_bytes))
            return false;
    vec_each (range, &copier->wanted)
        total += range->end - range->start;
    if (!make_room(copier, total))
        return false;
    vec_each (range, &copier->wanted) {
        for (uint64_t start = range->start; start < range->end;) {
            step(copier);
            const size_t size = remote_read(copier->tid, start, copier->bytes + *copied,
                                            MIN(range->end - start, (uint64_t)PIECE_SIZE));
            if (size)
                add_range(&copier->runs, start, start + size);
            else if (errno != EFAULT)
                return process_fail_read(&copier->request->process, "the memory",
                                         &(struct read_result){errno}, &copier->report->error);
            *copied += size;
            start += size ?: copier->page_size;
        }
    }
    return true;
}

static bool take(struct copier *copier, struct hold *hold)
{
    ptrace_limit_wait(false);
    if (!hold_all(hold, &copier->report->error))
        return false;
    vec_each (thread, &hold->threads) {
        const size_t start = copier->registers.size;
        if (thread->grip == GRIP_GONE)
            continue;
        step(copier);
        copier->tid = copier->tid ?: thread->tid;
        hold_read_registers(hold, thread, &copier->registers);
        const struct copied_thread copied = {thread->tid, thread->grip == GRIP_HELD, thread->sp,
                                             copier->registers.size - start};
        buffer_add(&copier->threads, &copied, sizeof copied);
    }
    copier->pagemap = open(proc_path(copier->tid, 0, "pagemap").text, O_RDONLY);
    return read_regions(copier) && copy(copier);
}

static bool hand_over(struct copier *copier)
{
    struct copier_report *report = copier->report;
    report->run_count = copier->runs.count;
    report->thread_count = copier->threads.size / sizeof(struct copied_thread);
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

void copier_main(const struct pause_request *request, int file, int lifeline,
                 struct copier_report *report)
{
    struct copier copier = {request, report, file, lifeline, .page_size = (uint64_t)getpagesize()};
    struct hold hold = {request->process.id.pid, &request->spared, &request->delicate};
    child_detach("auscult-copier", (int[]){file, lifeline}, 2);
    signal(SIGCHLD, SIG_DFL);
    setsid();
    prctl(PR_SET_TIMERSLACK, 1);
    if (make_room(&copier, request->expected_bytes + SPARE_BYTES)) {
        const int64_t began_ns = clock_now_ns();
        const bool is_taken = take(&copier, &hold);
        hold_release(&hold);
        report->pause_ns = clock_now_ns() - began_ns;
        if (is_taken && hand_over(&copier))
            report->error.kind = ERROR_NONE;
    }
    __atomic_store_n(&report->is_done, true, __ATOMIC_RELEASE);
    _exit(0);
}
