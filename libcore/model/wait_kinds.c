#include "libcore/model/wait_kinds.h"

#include <linux/futex.h>
#include <string.h>

#include "libcore/base/text.h"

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
};

const char *wait_kind_key(enum wait_kind kind)
{
    return names[kind < WAIT_KINDS ? kind : WAIT_KERNEL].key;
}

const char *wait_kind_label(enum wait_kind kind)
{
    return names[kind < WAIT_KINDS ? kind : WAIT_KERNEL].label;
}

/*
 * Kernel functions by how their names start. Inlining differs from build to build, hence several
 * for each wait. For a lock, the kernel names the function that asked for it.
 */
static const struct sign {
    enum wait_kind kind;
    bool if_interruptible; /* it counts in state S too */
    bool anywhere;         /* it counts further up the stack too */
    const char *prefixes;
} signs[] = {
    {WAIT_FUSE, true, false, "request_wait_answer fuse_get_req fuse_simple_request fuse_chan_send"},
    {WAIT_FILE_LOCK, true, false,
     "locks_lock_inode_wait flock_lock_inode posix_lock_inode do_lock_file_wait fcntl_setlk "
     "__do_sys_flock __se_sys_flock __x64_sys_flock __break_lease"},
    {WAIT_PIPE_FULL, true, false, "pipe_write anon_pipe_write pipe_wait_writable"},
    {WAIT_PIPE_EMPTY, true, false,
     "pipe_read anon_pipe_read pipe_wait_readable wait_for_partner fifo_open"},
    {WAIT_CHILD, true, false, "do_wait kernel_wait"},
    {WAIT_FROZEN, true, false, "do_freezer_trap get_signal __refrigerator"},
    {WAIT_VFORK, false, false, "kernel_clone wait_for_vfork_done _do_fork"},
    {WAIT_MMAP_LOCK, false, false,
     "mmap_read_lock mmap_write_lock get_mmap_lock lock_mm_and_find_vma do_user_addr_fault "
     "vm_mmap_pgoff __vm_munmap do_mprotect_pkey do_madvise madvise_lock __do_sys_brk __se_sys_brk "
     "dup_mmap exit_mm exec_mmap __access_remote_vm process_vm_rw m_start show_smaps_rollup "
     "__vma_start_write __vma_enter_locked"},
    {WAIT_EXEC_LOCK, false, false, "mm_access lock_trace do_task_stat ptrace_attach"},
    {WAIT_MEMORY_LIMIT, false, true,
     "mem_cgroup_handle_over_high __mem_cgroup_handle_over_high mem_cgroup_oom "
     "mem_cgroup_out_of_memory try_to_free_mem_cgroup_pages"},
    {WAIT_RECLAIM, false, true,
     "reclaim_throttle throttle_direct_reclaim try_to_free_pages shrink_ __alloc_pages_slowpath"},
    {WAIT_FUSE, false, true, "fuse_"},
    {WAIT_NFS, false, true, "rpc_ __rpc_ nfs"},
    {WAIT_DISK, false, true,
     "folio_wait __folio_lock wait_on_page __lock_page io_schedule blk_ blkdev_ submit_bio "
     "bit_wait_io __wait_on_buffer __lock_buffer jbd2_ wait_transaction_locked rq_qos_wait "
     "balance_dirty_pages __iomap_dio_rw xlog_ wb_wait_for_completion percpu_rwsem_wait"},
};

static const char *next_word(const char *words)
{
    words += strcspn(words, " ");
    return words + strspn(words, " ");
}

static bool starts_with_one_of(const char *function, const char *prefixes)
{
    for (; *prefixes; prefixes = next_word(prefixes))
        if (*prefixes == *function && strncmp(function, prefixes, strcspn(prefixes, " ")) == 0)
            return true;
    return false;
}

static bool stack_has(const char *stack, const char *prefixes)
{
    for (; stack && *stack; stack = next_word(stack))
        if (starts_with_one_of(stack, prefixes))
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

bool wait_is_private(const struct thread_facts *facts)
{
    return facts->position.arguments[1] & FUTEX_PRIVATE_FLAG;
}

static int futex_operation(const struct thread_facts *facts)
{
    const char *call = wait_call(facts)->name;
    const bool is_futex = call && (strcmp(call, "futex") == 0 || strcmp(call, "futex_time64") == 0);
    return is_futex ? (int)facts->position.arguments[1] & FUTEX_CMD_MASK : -1;
}

/* pthread_join waits, on a shared futex, for the kernel to clear the other thread's id. */
static bool is_join(const struct thread_facts *facts)
{
    const int operation = futex_operation(facts);
    const uint32_t expected = (uint32_t)facts->position.arguments[2];
    return (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) && !wait_is_private(facts) &&
           expected && expected < MAX_PID;
}

bool wait_may_be_mutex(const struct thread_facts *facts)
{
    const int operation = futex_operation(facts);
    const uint32_t expected = (uint32_t)facts->position.arguments[2];
    return operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2 ||
           ((operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) &&
            (expected == CONTENDED || expected & FUTEX_WAITERS));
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
    while (starts_with_one_of(function, "rwsem_ down_read down_write __down schedule"))
        function = next_word(function);
    return function;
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
    for (const struct sign *sign = signs; sign < signs + COUNT_OF(signs); sign++)
        if ((facts->state == 'D' || sign->if_interruptible) &&
            (starts_with_one_of(function, sign->prefixes) ||
             (sign->anywhere && stack_has(stack, sign->prefixes))))
            return sign->kind;
    if (facts->state == 'D')
        return facts->unreadable ? WAIT_EXEC_LOCK : WAIT_KERNEL;
    return is_join(facts) ? WAIT_JOIN : WAIT_IDLE;
}

bool wait_is_obscure(const struct thread_facts *facts)
{
    return facts->denied && facts->kind == WAIT_IDLE && facts->state == 'S' &&
           (!*facts->wait_channel || strstr(facts->wait_channel, "futex"));
}

bool wait_is_restless(enum wait_kind kind)
{
    return kind == WAIT_NFS || kind == WAIT_RECLAIM || kind == WAIT_MEMORY_LIMIT;
}

bool wait_holds_mmap_lock(const struct thread_facts *facts, const char *stack)
{
    if (!wait_can_be_stuck(facts->kind) || facts->kind == WAIT_MMAP_LOCK)
        return false;
    if (stack && *stack)
        return stack_has(next_word(stack),
                         "do_mmap mmap_region do_vmi_munmap __do_munmap "
                         "mprotect_fixup dup_mmap __access_remote_vm __mm_populate");
    const char *call = wait_call(facts)->name;
    return facts->state == 'D' && call && starts_with_one_of(call, "mmap munmap mprotect mremap");
}
