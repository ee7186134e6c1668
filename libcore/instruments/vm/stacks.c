/*
 * Where each thread's stack is. glibc registers a robust list for every thread, in its descriptor
 * at the top of its stack, and the kernel tells that address even of a running thread and under
 * Yama. Other threads show their stack pointer while they are off the CPU.
 */

#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/instruments/vm/scan_steps.h"
#include "libcore/linux/proc/procfs.h"

enum { POSITION_TRIES = 3 };

static struct thread_stack look_at(pid_t pid, pid_t tid)
{
    uintptr_t list = 0;
    if (syscall(SYS_get_robust_list, tid, &list, &(size_t){0}) == 0 && list)
        return (struct thread_stack){.tid = tid, .inside = list, .is_descriptor = true};
    struct task_position position = {.running = true};
    for (int i = 0; i < POSITION_TRIES && position.running; i++)
        proc_read_position(pid, tid, &position);
    return (struct thread_stack){.tid = tid, .inside = position.sp};
}

void region_scan_list_threads(pid_t pid, thread_stacks *threads)
{
    AUTO_VEC pid_list tids = {0};
    proc_list_threads(pid, &tids);
    vec_each (tid, &tids) {
        struct thread_stack thread = look_at(pid, *tid);
        if (proc_read_name(pid, *tid, thread.name))
            vec_push(threads, thread);
    }
}

/* A read must not run on into a page that may not be resident. */
static uint64_t descriptor_address(const struct region_map *map, const struct thread_stack *thread,
                                   uint64_t page_size)
{
    const struct region *region = region_map_find(map, thread->inside);
    return thread->is_descriptor && region && !region->is_device
               ? MIN(thread->inside,
                     page_start(thread->inside, page_size) + page_size - GLIBC_DESCRIPTOR_SIZE)
               : 0;
}

void region_scan_bound_stacks(struct page_reader *pages, const struct region_map *map,
                              struct region_evidence *evidence)
{
    const size_t count = evidence->threads.count;
    struct thread_stack *threads = evidence->threads.items;
    AUTO_FREE uint64_t *addresses = alloc_zeroed(count, sizeof *addresses);
    AUTO_FREE char *descriptors = alloc_resize(NULL, count, GLIBC_DESCRIPTOR_SIZE);
    for (size_t i = 0; i < count; i++)
        addresses[i] = descriptor_address(map, &threads[i], pages->page_size);
    pages_read_if_resident(pages, addresses, count, GLIBC_DESCRIPTOR_SIZE, descriptors);
    for (size_t i = 0; i < count; i++)
        threads[i].bounds = glibc_find_stack(evidence->shape, threads[i].inside,
                                             descriptors + i * GLIBC_DESCRIPTOR_SIZE);
}
