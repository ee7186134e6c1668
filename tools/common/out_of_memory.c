#include "tools/common/out_of_memory.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "libcore/base/alloc.h"
#include "libcore/base/private_file.h"
#include "libcore/base/shortage.h"
#include "tui/restore.h"

enum { STACK_SIZE = 512 << 10 };

static struct {
    const char *name;
    int status;
    pid_t pid;
} tool;

/* A recording's writer is a process of its own, and goes on until it has written what it has. */
static _Noreturn void end_tool(UNUSED int signal)
{
    struct error error;
    shortage_describe(ENOMEM, &error);
    const char *text = error.text;
    const struct iovec line[] = {
        {(char *)tool.name, strlen(tool.name)}, {": ", 2}, {(char *)text, strlen(text)}, {"\n", 1}};
    restore_now();
    private_files_abandon();
    (void)!writev(STDERR_FILENO, line, COUNT_OF(line));
    _exit(tool.status);
}

/* The main thread is made to do it, or it could draw on after the terminal has been restored. */
static _Noreturn void end_process(void)
{
    sigset_t all;
    if (getpid() != tool.pid)
        _exit(SHORTAGE_HELPER_STATUS);
    sigfillset(&all);
    if (gettid() != tool.pid) {
        sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = end_tool, .sa_mask = all}, NULL);
        tgkill(tool.pid, tool.pid, SIGRTMIN);
        sleep(2);
    }
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    end_tool(0);
}

static __attribute__((noinline)) void touch_stack(void)
{
    volatile char room[STACK_SIZE];
    room[0] = 0;
    (void)room[0];
}

/* A stack that cannot grow is a SIGSEGV, so it grows now, while there is known to be room. */
static void grow_stack(void)
{
    struct rlimit limit;
    void *room = mmap(NULL, STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        alloc_make_room();
    munmap(room, STACK_SIZE);
    if (getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur / 2 >= STACK_SIZE)
        touch_stack();
}

void out_of_memory_prepare(const char *tool_name, int status)
{
    struct rlimit limit;
    tool.name = tool_name;
    tool.status = status;
    tool.pid = getpid();
    alloc_on_failure(end_process);
    if (getrlimit(RLIMIT_AS, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
        return;
    /* Each thread's arena would take 64 MiB of what ulimit -v allows. */
    mallopt(M_ARENA_MAX, 1);
    grow_stack();
}
