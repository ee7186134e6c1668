/* The process set, the walk of descendants, descriptors, and the unwinder's stack pointers. */

#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libcore/linux/arch.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/process/descriptor_list.h"
#include "libcore/process/process_walk.h"
#include "libcore/unwind/unwinder.h"
#include "tests/unit/unit.h"

enum { PAGES = 40, PIDS = 5 };

/* Each range is told by its load address. */
static struct code_range load_numbered(UNUSED void *context, UNUSED pid_t pid, UNUSED pid_t tid,
                                       const struct region *region)
{
    return (struct code_range){
        .start = region->start, .end = region->end, .load_address = region->inode};
}

TEST(each_process_has_the_code_that_its_forks_execs_and_mappings_leave)
{
    CLEANUP(process_set_clear) struct process_set set = {.loader.load = load_numbered};
    uint64_t expected[PIDS + 1][PAGES] = {0};
    for (uint64_t round = 1; round < 2000; round++) {
        const pid_t pid = 1 + (pid_t)random_below(PIDS), parent = 1 + (pid_t)random_below(PIDS);
        const uint64_t start = random_below(PAGES), end = start + 1 + random_below(PAGES - start);
        const uint64_t choice = random_below(10);
        if (choice == 0) {
            process_set_note_fork(&set, pid, parent);
            memmove(expected[pid], expected[parent], sizeof *expected);
        } else if (choice <= 2) {
            (choice == 1 ? process_set_note_exec : process_set_remove)(&set, pid);
            memset(expected[pid], 0, sizeof *expected);
        } else {
            const struct region region = {
                .start = start, .end = end, .inode = round, .protection = PROTECT_EXECUTE};
            process_set_note_mmap(&set, pid, pid, &region);
            for (uint64_t page = start; page < end; page++)
                expected[pid][page] = round;
        }
        const struct followed_process *process = process_set_find(&set, parent);
        for (uint64_t page = 0; page < PAGES; page++) {
            const struct code_range *range =
                process ? code_map_find(&process->space.code, page) : NULL;
            assert_int_equal(range ? range->load_address : 0, expected[parent][page]);
        }
    }
}

/* A chain of processes, each the parent of the next. They end when `lifeline` is closed. */
static pid_t start_chain(int length, int *lifeline)
{
    int ends[2], ready[2];
    char byte;
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(pipe(ready), 0);
    const pid_t first = fork();
    if (first == 0) {
        while (--length && fork() == 0)
            continue;
        close(ends[1]);
        close(ready[1]);
        const ssize_t size = read(ends[0], &byte, 1);
        wait(NULL);
        _exit(size != 0);
    }
    close(ends[0]);
    close(ready[1]);
    assert_int_equal(read(ready[0], &byte, 1), 0);
    close(ready[0]);
    *lifeline = ends[1];
    return first;
}

static size_t count_walked(pid_t root, pid_t excluded, unsigned pruned_depth)
{
    AUTO_WALK struct process_walk walk = {0};
    size_t count = 0;
    process_walk_exclude(&walk, excluded);
    process_walk_add(&walk, root);
    process_walk_add(&walk, root);
    for (; process_walk_next(&walk); count++) {
        assert_int_equal(walk.depth, count);
        if (walk.depth == pruned_depth)
            process_walk_prune(&walk);
    }
    if (walk.lacks_children)
        skip();
    return count;
}

TEST(a_walk_gives_each_descendant_once_unless_it_is_pruned_or_excluded)
{
    int lifeline;
    const pid_t first = start_chain(3, &lifeline);
    assert_int_equal(count_walked(getpid(), 0, 9), 4);
    assert_int_equal(count_walked(getpid(), 0, 1), 2);
    assert_int_equal(count_walked(getpid(), first, 9), 1);
    close(lifeline);
    waitpid(first, NULL, 0);
}

static void ignore_event(UNUSED void *context, UNUSED const struct event *event)
{
}

/* Each level of the recursion has a variable on the stack, as an interpreter has its frame. */
__attribute__((noinline, no_sanitize_address)) static void descend(int depth, int fd)
{
    volatile uint64_t address = (uintptr_t)&address;
    if (write(fd, (const void *)&address, sizeof address) == sizeof address)
        depth > 1 ? descend(depth - 1, fd) : (void)pause();
    address = 0;
}

TEST(a_stack_variable_lies_between_the_stack_pointers_of_its_frame_and_the_caller)
{
    enum { LEVELS = 4 };
    static struct unwinder unwinder;
    static struct remote_window window;
    uint64_t variables[LEVELS];
    struct task_position position = {.running = true};
    int ends[2];
    need_x86();
    assert_int_equal(pipe(ends), 0);
    const pid_t pid = fork();
    if (pid == 0)
        descend(LEVELS, ends[1]);
    for (size_t i = 0; i < LEVELS; i++)
        assert_int_equal(read(ends[0], &variables[i], sizeof *variables), sizeof *variables);
    while (position.running && proc_read_position(pid, pid, &position))
        usleep(1000);
    unwinder_init(&unwinder, (struct event_sink){.take = ignore_event}, REPORTS_NONE,
                  (struct time_budget){0});
    const struct captured_stack *stack = unwinder_capture(
        &unwinder, process_set_find_or_add(&unwinder.processes, pid),
        &(struct thread_snapshot){.tid = pid,
                                  .registers = arch_registers_from_position(&position, false),
                                  .memory = memory_of_thread(&window, pid)});
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);

    size_t frame = 0;
    while (frame + 1 < stack->depth && stack->stack_pointers[frame + 1] <= variables[LEVELS - 1])
        frame++;
    assert_true(frame + LEVELS < stack->depth);
    for (size_t level = LEVELS; level-- > 0; frame++)
        assert_in_range(variables[level], stack->stack_pointers[frame],
                        stack->stack_pointers[frame + 1] - 1);
    unwinder_free(&unwinder);
}

TEST(descriptors_are_listed_with_their_types_and_ends)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    static const sigset_t no_signals;
    const int epoll = epoll_create1(EPOLL_CLOEXEC);
    const struct {
        int fd;
        enum descriptor_type type;
    } opened[] = {
        {ends[0], DESCRIPTOR_PIPE},
        {ends[1], DESCRIPTOR_PIPE},
        {epoll, DESCRIPTOR_EPOLL},
        {open("/", O_RDONLY), DESCRIPTOR_PATH},
        {socket(AF_UNIX, SOCK_STREAM, 0), DESCRIPTOR_SOCKET},
        {eventfd(0, 0), DESCRIPTOR_EVENTFD},
        {timerfd_create(CLOCK_MONOTONIC, 0), DESCRIPTOR_TIMERFD},
        {signalfd(-1, &no_signals, 0), DESCRIPTOR_SIGNALFD},
        {inotify_init(), DESCRIPTOR_INOTIFY},
        {open("/proc/self/ns/uts", O_RDONLY), DESCRIPTOR_OTHER},
    };
    struct epoll_event event = {.events = EPOLLIN, .data.u64 = UINT64_MAX - 1};
    assert_int_equal(epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event), 0);

    AUTO_DESCRIPTOR_LIST descriptor_list list = {0};
    AUTO_VEC epoll_targets targets = {0};
    struct fdinfo info;
    assert_true(descriptor_list_read(&list, getpid(), 2) && list.count == 2);
    descriptor_list_free(&list);
    assert_true(descriptor_list_read(&list, getpid(), SIZE_MAX));
    assert_true(descriptor_is_open_for(getpid(), ends[0], USE_READ));
    assert_false(descriptor_is_open_for(getpid(), ends[0], USE_WRITE));
    assert_true(fdinfo_read(&info, getpid(), ends[1]) && info.flags == (O_WRONLY | O_NONBLOCK));
    assert_true(fdinfo_read_epoll(getpid(), epoll, &targets) && targets.count == 1);
    assert_true(targets.items->fd == ends[0] && targets.items->events & EPOLLIN &&
                targets.items->data == event.data.u64);
    for (size_t i = 0; i < COUNT_OF(opened); i++) {
        assert_true(vec_any(file, &list, file->fd == opened[i].fd && file->type == opened[i].type));
        close(opened[i].fd);
    }
    assert_int_equal(descriptor_read(getpid(), epoll).type, DESCRIPTOR_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_process_has_the_code_that_its_forks_execs_and_mappings_leave),
        cmocka_unit_test(a_walk_gives_each_descendant_once_unless_it_is_pruned_or_excluded),
        cmocka_unit_test(descriptors_are_listed_with_their_types_and_ends),
        cmocka_unit_test(
            a_stack_variable_lies_between_the_stack_pointers_of_its_frame_and_the_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
