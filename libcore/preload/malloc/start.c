/* The library's start, and what a fork and an exit mean to it. */

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/preload/malloc/preload.h"

struct alloc_log alloc_log = {.version = ALLOC_LOG_VERSION};
struct alloc_log_settings settings = {.history_mib = ALLOC_LOG_DEFAULT_HISTORY_MIB};
struct allocator real_allocator;
bool has_started;
pthread_mutex_t guard_lock, rules_lock, stacks_lock, store_lock;
PER_THREAD bool holds_all_locks;

static PER_THREAD int32_t known_thread_id;
/* The process whose memory this is. The child of a vfork only borrows it. */
static pid_t owner;

int32_t thread_id(void)
{
    return known_thread_id ?: (known_thread_id = gettid());
}

static void each_lock(lock_action *action)
{
    action(&guard_lock);
    blocks_each_lock(action);
    sites_each_lock(action);
    action(&rules_lock);
    action(&stacks_lock);
    action(&store_lock);
}

void lock_streams(void) __asm__("_IO_list_lock");
void unlock_streams(void) __asm__("_IO_list_unlock");

/* fork later locks the list of streams, whose holder may be waiting to allocate. */
static void before_fork(void)
{
    holds_all_locks = !__libc_single_threaded;
    if (holds_all_locks) {
        lock_streams();
        each_lock(pthread_mutex_lock);
    }
}

/* In the child, glibc has already reset the lock of the streams. */
static void after_fork(void)
{
    if (holds_all_locks)
        each_lock(pthread_mutex_unlock);
    holds_all_locks = false;
    known_thread_id = 0;
}

static void after_fork_in_parent(void)
{
    if (holds_all_locks)
        unlock_streams();
    after_fork();
}

static void after_fork_in_child(void)
{
    after_fork();
    owner = getpid();
    announce_process(ALLOC_LOG_FORKED, 0, 0);
}

extern void *first_stack_pointer __asm__("__libc_stack_end");

/* Then nothing but libc lies between the handlers of exit and the program's entry point. */
static bool main_has_returned(const struct caller *caller)
{
    const struct alloc_log_stack *stack = gettid() == getpid() ? stacks_find(caller) : NULL;
    if (!stack || stack->depth < 2 || stack->frames[stack->depth - 1] == ALLOC_LOG_FRAME_CUT)
        return false;
    for (size_t i = 1; i + 1 < stack->depth; i++)
        if ((stack->frames[i] ^ stack->frames[0]) >> ALLOC_LOG_MODULE_SHIFT)
            return false;
    return true;
}

static void call_at_exit(UNUSED void *unused)
{
    if (settings.flags & ALLOC_LOG_CALLS_AT_EXIT)
        message_report(ALLOC_LOG_EXITING,
                       main_has_returned(CALLER) ? (uintptr_t)first_stack_pointer : 0, 0, NULL);
}

EXPORTED void _exit(int status)
{
    if (getpid() != owner)
        announce_process(ALLOC_LOG_LEAVES_VFORK, 0, 0);
    else if (settings.flags & ALLOC_LOG_CALLS_AT_EXIT)
        message_report(ALLOC_LOG_EXITING, 0, 0, NULL);
    for (;;)
        syscall(SYS_exit_group, status);
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}

static void read_settings(void)
{
    uint64_t *const members[] = {&settings.flags, &settings.history_mib, &settings.socket,
                                 &settings.socket_owner, &settings.password};
    char *text = (char *)find_variable(environ, ALLOC_LOG_VARIABLE "=");
    for (size_t i = 0; text && *text && i < COUNT_OF(members); i++)
        *members[i] = strtoull(text, &text, 16);
    alloc_log.flags = settings.flags;
}

int add_exit_handler(void (*function)(void *), void *argument,
                     void *library) __asm__("__cxa_atexit");
int add_quick_exit_handler(void (*function)(void *), void *library) __asm__("__cxa_at_quick_exit");

static void find_allocator(void)
{
    real_allocator = (struct allocator){.malloc = dlsym(RTLD_NEXT, "malloc"),
                                        .calloc = dlsym(RTLD_NEXT, "calloc"),
                                        .realloc = dlsym(RTLD_NEXT, "realloc"),
                                        .free = dlsym(RTLD_NEXT, "free"),
                                        .usable_size = dlsym(RTLD_NEXT, "malloc_usable_size")};
    const char *version = gnu_get_libc_version();
    Dl_info allocator, libc;
    real_allocator.is_foreign = !dladdr((void *)real_allocator.malloc, &allocator) ||
                                !dladdr(version, &libc) || allocator.dli_fbase != libc.dli_fbase;
    real_allocator.is_opaque = real_allocator.is_foreign || strncmp(version, "2.", 2) != 0 ||
                               strtoul(version + 2, NULL, 10) > NEWEST_GLIBC;
}

bool start_first_time(void)
{
    static bool is_finding, has_settings;
    if (is_finding)
        return false;
    if (!real_allocator.malloc) {
        is_finding = true;
        find_allocator();
        is_finding = false;
    }
    /* The loader may allocate before libc has the environment. */
    if (has_settings || !environ)
        return true;
    has_settings = true;
    owner = getpid();
    read_settings();
    alloc_log.birth_ns = (uint64_t)clock_read_ns(CLOCK_REALTIME);
    if (settings.flags & (ALLOC_LOG_GUARDS_AFTER | ALLOC_LOG_GUARDS_BEFORE)) {
        guard_start();
        faults_start();
    }
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    PUBLISH(has_started, true);
    return true;
}

/* A handler that belongs to no library, and comes this early, runs after every destructor. */
__attribute__((constructor)) static void construct(void)
{
    start();
    add_exit_handler(call_at_exit, NULL, NULL);
    add_quick_exit_handler(call_at_exit, NULL);
    if (!real_allocator.is_foreign)
        redirect_libc();
    execs_start();
    announce_start();
}
