#include "libcore/instruments/waits/model/wait_kinds.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>

enum { MAX_PID = 1 << 22, CONTENDED = 2 };

static const struct {
    const char *key, *label;
} names[WAIT_KINDS] = {
    [WAIT_RUNNING] = {"running", "running"},
    [WAIT_IDLE] = {"idle", "idle"},
    [WAIT_CHILD] = {"child", "child"},
    [WAIT_JOIN] = {"join", "join"},
    [WAIT_PIPE_EMPTY] = {"pipe_empty", "empty pipe"},
    [WAIT_PIPE_FULL] = {"pipe_full", "full pipe"},
    [WAIT_MUTEX] = {"mutex", "mutex"},
    [WAIT_FILE_LOCK] = {"file_lock", "file lock"},
    [WAIT_VFORK] = {"vfork", "vfork"},
    [WAIT_FUSE] = {"fuse", "FUSE"},
    [WAIT_NFS] = {"nfs", "NFS"},
    [WAIT_MMAP_LOCK] = {"mmap_lock", "mmap lock"},
    [WAIT_EXEC_LOCK] = {"exec_lock", "exec lock"},
    [WAIT_STOPPED] = {"stopped", "stopped"},
    [WAIT_TRACED] = {"traced", "traced"},
    [WAIT_FROZEN] = {"frozen", "frozen"},
    [WAIT_DISK] = {"disk", "I/O"},
    [WAIT_RECLAIM] = {"reclaim", "reclaim"},
    [WAIT_MEMORY_LIMIT] = {"memory_limit", "memory limit"},
    [WAIT_CPU_LIMIT] = {"cpu_limit", "CPU limit"},
    [WAIT_KERNEL] = {"kernel", "kernel"},
    [WAIT_SMB] = {"smb", "SMB"},
    [WAIT_CEPH] = {"ceph", "Ceph"},
    [WAIT_9P] = {"9p", "9p"},
    [WAIT_RUNTIME_LOCK] = {"runtime_lock", "lock"},
    [WAIT_UNKNOWN] = {"unknown", "unknown"},
};

const char *wait_kind_key(enum wait_kind kind)
{
    return names[kind < WAIT_KINDS ? kind : WAIT_KERNEL].key;
}

const char *wait_kind_label(enum wait_kind kind)
{
    return names[kind < WAIT_KINDS ? kind : WAIT_KERNEL].label;
}

/* nfsd shares the prefixes nfs4_ and rpc_ with the client. */
#define NFS_SERVER "nfsd nfsd_* nfsd3_* nfsd4_* nfs4_laundromat svc_process*"
#define HANDLER_WAITS "__do_sys_pause __ia32_sys_pause __x64_sys_pause sigsuspend"

/*
 * Kernel functions by their whole names, or by a subsystem's prefix where a name ends in *.
 * Inlining differs from build to build, hence several for each wait. For a lock, the kernel names
 * the function that asked for it. The first pattern that fits counts.
 */
static const struct pattern {
    enum wait_kind kind;
    char states[3];
    bool anywhere; /* the functions count further up the stack too */
    const char *functions;
    const char *unless; /* functions in the stack that rule it out */
} stack_patterns[] = {
    {WAIT_FUSE, "SD",
     .functions = "request_wait_answer fuse_get_req fuse_simple_request __fuse_simple_request "
                  "__fuse_request_send fuse_chan_send"},
    {WAIT_FILE_LOCK, "S",
     .functions =
         "locks_lock_inode_wait flock_lock_inode_wait posix_lock_inode_wait do_lock_file_wait "
         "fcntl_setlk fcntl_setlk64 __do_sys_flock __se_sys_flock __x64_sys_flock "
         "__arm64_sys_flock "
         "__break_lease nfs4_retry_setlk nfs4_retry_setlk_simple nfs4_proc_lock nlmclnt_wait "
         "nlmclnt_block nlmclnt_lock ceph_lock_wait_for_completion v9fs_file_do_lock",
     .anywhere = true},
    /* In state D these wait for the pipe's mutex instead. */
    {WAIT_PIPE_FULL, "S",
     .functions = "pipe_write anon_pipe_write fifo_pipe_write pipe_wait_writable"},
    {WAIT_PIPE_EMPTY, "S",
     .functions =
         "pipe_read anon_pipe_read fifo_pipe_read pipe_wait_readable wait_for_partner fifo_open"},
    {WAIT_CHILD, "S", .functions = "do_wait kernel_wait kernel_wait4 kernel_waitid"},
    {WAIT_FROZEN, "SD", .functions = "do_freezer_trap __refrigerator"},
    {WAIT_FROZEN, "S", .functions = "get_signal"},
    {WAIT_IDLE, "S",
     .functions = "hrtimer_nanosleep hrtimer_nanosleep_restart do_nanosleep do_cpu_nanosleep "
                  "do_sigtimedwait inet_csk_accept signalfd_dequeue inotify_read fuse_dev_do_read"},
    {WAIT_IDLE, "S", .functions = HANDLER_WAITS},
    {WAIT_VFORK, "D", .functions = "kernel_clone wait_for_vfork_done _do_fork"},
    {WAIT_MMAP_LOCK, "D",
     .functions =
         "mmap_read_lock* mmap_write_lock* get_mmap_lock_carefully lock_mm_and_find_vma "
         "do_user_addr_fault vm_mmap_pgoff __vm_munmap do_mprotect_pkey do_madvise madvise_lock "
         "__do_sys_brk __se_sys_brk dup_mmap exit_mm exec_mmap __access_remote_vm process_vm_rw "
         "process_vm_rw_core process_vm_rw_single_vec m_start show_smaps_rollup __vma_start_write "
         "__vma_enter_locked __vma_start_exclude_readers"},
    {WAIT_EXEC_LOCK, "D", .functions = "mm_access lock_trace do_task_stat"},
    /* In state D it waits for its new tracee to stop instead. */
    {WAIT_EXEC_LOCK, "S", .functions = "ptrace_attach"},
    {WAIT_MEMORY_LIMIT, "D",
     .functions =
         "mem_cgroup_handle_over_high __mem_cgroup_handle_over_high mem_cgroup_oom "
         "mem_cgroup_oom_synchronize mem_cgroup_out_of_memory try_to_free_mem_cgroup_pages",
     .anywhere = true},
    {WAIT_RECLAIM, "D",
     .functions =
         "reclaim_throttle throttle_direct_reclaim try_to_free_pages shrink_node shrink_lruvec "
         "shrink_inactive_list shrink_folio_list shrink_page_list shrink_slab "
         "__alloc_pages_slowpath",
     .anywhere = true},
    {WAIT_FUSE, "D", .functions = "fuse_* __fuse_*", .anywhere = true, .unless = "fuse_dev_*"},
    {WAIT_NFS, "D", .functions = "nfs_*", .anywhere = true},
    {WAIT_NFS, "D",
     .functions = "rpc_* __rpc_* nfs3_* nfs4_* _nfs4_* nfs41_* nfs42_* pnfs_* nlmclnt_*",
     .anywhere = true, .unless = NFS_SERVER},
    {WAIT_NFS, "S", .functions = "nfs4_delay_interruptible nfs4_delay nfs4_handle_exception"},
    {WAIT_SMB, "SD",
     .functions =
         "wait_for_response wait_for_free_credits cifs_wait_for_server_reconnect smb2_reconnect"},
    {WAIT_SMB, "D", .functions = "cifs_* smb2_* smb3_* SMB2_*", .anywhere = true,
     .unless = "ksmbd_* handle_ksmbd_work"},
    /* rbd is a block device that uses Ceph's library. */
    {WAIT_CEPH, "D", .functions = "ceph_* __ceph_*", .anywhere = true,
     .unless = "rbd_* ceph_con_*"},
    {WAIT_CEPH, "S", .functions = "ceph_get_caps __ceph_get_caps"},
    {WAIT_9P, "SD",
     .functions = "p9_client_rpc p9_client_zc_rpc p9_virtio_request p9_virtio_zc_request"},
    {WAIT_9P, "D", .functions = "p9_client_* v9fs_*", .anywhere = true},
    {WAIT_DISK, "D",
     .functions =
         "folio_wait_* __folio_lock* wait_on_page_* __lock_page* io_schedule* blk_* blkdev_* "
         "submit_bio* bit_wait_io __wait_on_buffer __lock_buffer jbd2_* wait_transaction_locked "
         "rq_qos_wait balance_dirty_pages* __iomap_dio_rw xlog_* wb_wait_for_completion",
     .anywhere = true},
};

static const char *next_word(const char *words)
{
    words += strcspn(words, " ");
    return words + strspn(words, " ");
}

/* Of the first word of `function`. */
static bool is_one_of(const char *function, const char *patterns)
{
    const size_t length = strcspn(function, " ");
    for (; *patterns; patterns = next_word(patterns)) {
        const size_t fixed = *patterns == *function ? strcspn(patterns, "* ") : 0;
        if (fixed && (fixed == length || patterns[fixed] == '*') &&
            strncmp(function, patterns, fixed) == 0)
            return true;
    }
    return false;
}

static bool stack_has(const char *stack, const char *patterns)
{
    for (; stack && *stack; stack = next_word(stack))
        if (is_one_of(stack, patterns))
            return true;
    return false;
}

struct syscall_id wait_call_id(const struct thread_facts *facts)
{
    /* Nothing in /proc tells the ABI, but only a 32-bit program has its stack this low. */
    const struct task_position *position = &facts->position;
    const bool compat = position->sp <= UINT32_MAX && position->pc <= UINT32_MAX;
    const bool in_call = facts->has_position && position->in_call;
    return syscall_id(in_call ? position->number : UINT32_MAX, compat);
}

const struct syscall *wait_call(const struct thread_facts *facts)
{
    return syscall_find(wait_call_id(facts));
}

bool wait_is_in_call(const struct thread_facts *facts, const char *calls)
{
    return is_one_of(wait_call(facts)->name ?: "", calls);
}

bool wait_is_private(const struct thread_facts *facts)
{
    return facts->position.arguments[1] & FUTEX_PRIVATE_FLAG;
}

static int futex_operation(const struct thread_facts *facts)
{
    return wait_is_in_call(facts, "futex futex_time64")
               ? (int)facts->position.arguments[1] & FUTEX_CMD_MASK
               : -1;
}

bool wait_is_futex_wait(const struct thread_facts *facts)
{
    const int operation = futex_operation(facts);
    return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
}

bool wait_has_timeout(const struct thread_facts *facts)
{
    static const struct {
        const char *calls;
        size_t argument;
        bool is_pointer; /* otherwise milliseconds, and negative for none */
    } timeouts[] = {
        {"poll", 2, false},
        {"epoll_wait epoll_pwait", 3, false},
        {"ppoll ppoll_time64 rt_sigtimedwait*", 2, true},
        {"epoll_pwait2 futex futex_time64 semtimedop semtimedop_time64", 3, true},
        {"select _newselect pselect6 pselect6_time64", 4, true},
    };
    for (size_t i = 0; i < COUNT_OF(timeouts); i++) {
        const uint64_t timeout = facts->position.arguments[timeouts[i].argument];
        if (wait_is_in_call(facts, timeouts[i].calls))
            return timeouts[i].is_pointer ? timeout != 0 : (int32_t)timeout >= 0;
    }
    return false;
}

/* Where the kernel has no pause, the C library polls no descriptors instead. */
bool wait_is_for_handler(const struct thread_facts *facts)
{
    if (wait_is_in_call(facts, "ppoll ppoll_time64"))
        return !facts->position.arguments[1] && !wait_has_timeout(facts);
    return wait_is_in_call(facts, "pause sigsuspend rt_sigsuspend") ||
           is_one_of(facts->wait_channel, HANDLER_WAITS);
}

bool wait_is_write(const struct thread_facts *facts)
{
    return wait_is_in_call(facts, "write writev pwrite* send sendto sendmsg sendmmsg") ||
           is_one_of(facts->wait_channel, "sock_alloc_send_pskb unix_wait_for_peer");
}

/* pthread_join waits, on a shared futex, for the kernel to clear a word of the other thread's. */
static bool may_be_join(const struct thread_facts *facts)
{
    const uint32_t expected = (uint32_t)facts->position.arguments[2];
    return wait_is_futex_wait(facts) && !wait_is_private(facts) && expected && expected < MAX_PID;
}

/*
 * Up to glibc 2.42 that word is the thread's id. Since 2.43 it is a state, further on in the
 * thread's descriptor. The id is found from the head of the robust list, which follows it in every
 * version, and in which the kernel's ABI has the distance from a mutex's link to its lock.
 */
pid_t wait_joined_thread(const struct thread_facts *facts, const void *bytes)
{
    enum { LINK_TO_LOCK = -32, ID_TO_DISTANCE = 24, STATE_JOINABLE = 2 };
    const uint32_t expected = (uint32_t)facts->position.arguments[2];
    if (wait_call_id(facts).table == TABLE_COMPAT)
        return expected > STATE_JOINABLE ? (pid_t)expected : 0;
    for (size_t offset = 0; offset <= JOIN_BYTES_BEFORE; offset += sizeof(int64_t)) {
        int64_t distance;
        uint32_t id;
        memcpy(&id, (const char *)bytes + offset, sizeof id);
        memcpy(&distance, (const char *)bytes + offset + ID_TO_DISTANCE, sizeof distance);
        if (distance == LINK_TO_LOCK && id && id < MAX_PID &&
            (offset == JOIN_BYTES_BEFORE ? id == expected : expected <= STATE_JOINABLE))
            return (pid_t)id;
    }
    return 0;
}

/*
 * A condition variable has two groups of waiters, each with a futex at its end. Its sequence number
 * and the groups' start and sizes add up to the number that are blocked, which other data would
 * not.
 */
bool wait_is_condition(const struct thread_facts *facts, const void *bytes)
{
    enum { SHARED = 1, WAITERS_SHIFT = 3, MAX_WAITERS = 1 << 20, MAX_GROUP = 1 << 30 };
    /* Before glibc 2.41 there are two more words, and the start has a flag in its lowest bit. */
    static const struct {
        size_t offset;
        unsigned start_shift;
    } layouts[] = {{0, 1}, {8, 0}};
    struct {
        uint32_t sizes[2], first_size, references;
    } tail;
    memcpy(&tail, (const char *)bytes + CONDITION_BYTES_BEFORE - sizeof tail, sizeof tail);
    const uint32_t waiters = tail.references >> WAITERS_SHIFT;
    if (waiters > MAX_WAITERS || !(tail.references & SHARED) != wait_is_private(facts))
        return false;
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        uint64_t head[2];
        memcpy(head, (const char *)bytes + layouts[i].offset, sizeof head);
        const uint64_t entered = (head[0] >> 1) - (head[1] >> layouts[i].start_shift);
        const uint32_t blocked =
            (uint32_t)entered - (tail.first_size >> 2) + tail.sizes[0] + tail.sizes[1];
        if (entered < MAX_GROUP && blocked && blocked == waiters)
            return true;
    }
    return false;
}

/* A 64-bit sem_t has a value, which is 0 while threads wait, their number, and a flag. */
bool wait_is_semaphore(const struct thread_facts *facts, const void *bytes, uint32_t threads)
{
    enum { MAX_WAITERS = 1 << 12 };
    struct {
        uint32_t value, waiters, is_shared;
    } semaphore;
    memcpy(&semaphore, bytes, sizeof semaphore);
    const uint64_t *arguments = facts->position.arguments;
    const bool is_private = wait_is_private(facts);
    return futex_operation(facts) == FUTEX_WAIT_BITSET && arguments[1] & FUTEX_CLOCK_REALTIME &&
           arguments[0] % sizeof(uint64_t) == 0 && !(uint32_t)arguments[2] && !semaphore.value &&
           semaphore.waiters && semaphore.waiters <= (is_private ? threads : MAX_WAITERS) &&
           semaphore.is_shared == (is_private ? 0 : FUTEX_PRIVATE_FLAG);
}

bool wait_may_be_mutex(const struct thread_facts *facts)
{
    const int operation = futex_operation(facts);
    const uint32_t expected = (uint32_t)facts->position.arguments[2];
    return operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2 ||
           (wait_is_futex_wait(facts) && (expected == CONTENDED || expected & FUTEX_WAITERS));
}

/* Other locks wait on a 2 as well, so all that glibc keeps beside it has to make sense. */
pid_t wait_mutex_owner(const struct thread_facts *facts, const void *bytes)
{
    enum { KNOWN_KIND_BITS = 0x3f3, MAX_USERS = 1 << 20 };
    uint32_t words[MUTEX_SIZE / sizeof(uint32_t)];
    memcpy(words, bytes, sizeof words);
    const bool compat = facts->position.sp <= UINT32_MAX;
    const uint32_t lock = words[0], owner = words[2];
    const uint32_t users = words[compat ? 4 : 3], kind = words[compat ? 3 : 4];
    const bool lock_fits = lock == CONTENDED || (lock & FUTEX_TID_MASK) == owner;
    return lock_fits && owner && owner < MAX_PID && users && users < MAX_USERS &&
                   !(kind & ~(uint32_t)KNOWN_KIND_BITS)
               ? (pid_t)owner
               : 0;
}

/* The function that is waiting, past the primitives that some kernels name. */
static const char *waiting_function(const struct thread_facts *facts, const char *stack)
{
    const char *function = stack && *stack ? stack : facts->wait_channel;
    while (is_one_of(function,
                     "rwsem_* down_read* down_write* __down* schedule schedule_* wait_woken"))
        function = next_word(function);
    return function;
}

static bool fits(const struct pattern *pattern, char state, const char *function, const char *stack)
{
    return strchr(pattern->states, state) &&
           (is_one_of(function, pattern->functions) ||
            (pattern->anywhere && stack_has(stack, pattern->functions))) &&
           !(pattern->unless &&
             (is_one_of(function, pattern->unless) || stack_has(stack, pattern->unless)));
}

/* For a sleep whose function says nothing, such as the wait_woken of NFS 4.1's lock waits. */
static enum wait_kind classify_by_call(const struct thread_facts *facts)
{
    enum { COMPAT_SETLKW64 = 14 };
    const int command = (int)facts->position.arguments[1];
    if (wait_is_in_call(facts, "flock") ||
        (wait_is_in_call(facts, "fcntl fcntl64") &&
         (command == F_SETLKW || command == F_OFD_SETLKW || command == COMPAT_SETLKW64)))
        return WAIT_FILE_LOCK;
    if (wait_is_in_call(facts, "wait4 waitid waitpid"))
        return WAIT_CHILD;
    if (wait_is_in_call(facts, "nanosleep clock_nanosleep* pause sigsuspend rt_sigsuspend "
                               "rt_sigtimedwait* accept accept4"))
        return WAIT_IDLE;
    return may_be_join(facts) ? WAIT_JOIN : WAIT_UNKNOWN;
}

enum wait_kind wait_classify(const struct thread_facts *facts, const char *stack)
{
    if (facts->state == 'R')
        return WAIT_RUNNING;
    if (facts->state == 'T' || facts->state == 't')
        return facts->state == 'T' ? WAIT_STOPPED : WAIT_TRACED;
    if (facts->state != 'S' && facts->state != 'D')
        return WAIT_IDLE;
    if (facts->mutex_owner)
        return WAIT_MUTEX;

    const char *function = waiting_function(facts, stack);
    for (size_t i = 0; i < COUNT_OF(stack_patterns); i++)
        if (fits(&stack_patterns[i], facts->state, function, stack))
            return stack_patterns[i].kind;
    if (facts->state == 'D')
        return facts->unreadable ? WAIT_EXEC_LOCK : WAIT_KERNEL;
    /* This is how the kernel's own threads wait for work. */
    return facts->is_kernel ? WAIT_IDLE : classify_by_call(facts);
}

bool wait_retries(enum wait_kind kind)
{
    return kind == WAIT_NFS || kind == WAIT_SMB || kind == WAIT_RECLAIM ||
           kind == WAIT_MEMORY_LIMIT;
}

bool wait_holds_mmap_lock(const struct thread_facts *facts, const char *stack)
{
    if (!wait_can_be_stuck(facts->kind) || facts->kind == WAIT_MMAP_LOCK)
        return false;
    if (stack && *stack)
        return stack_has(next_word(stack),
                         "do_mmap mmap_region do_vmi_munmap do_mas_munmap __do_munmap "
                         "mprotect_fixup dup_mmap __access_remote_vm __mm_populate");
    return facts->state == 'D' && wait_is_in_call(facts, "mmap mmap2 munmap mprotect mremap");
}
