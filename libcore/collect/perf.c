#include "libcore/collect/perf.h"

#include <errno.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/collect/arch.h"
#include "libcore/collect/maps.h"
#include "libcore/collect/perf_ring.h"
#include "libcore/collect/target.h"

enum {
    MAX_RECORD_SIZE = 65536,
    STACK_COPY_SIZE = MAX_RECORD_SIZE - 8, /* the kernel trims it to what a record can hold */
    LARGEST_RING = 4 << 20,
    SMALLEST_RING = 128 << 10,
    ALL_RINGS = 128 << 20,
    LISTING_ROUNDS = 4,
};

/*
 * Inherited events cannot have a ring for each thread, so each thread has an event for each CPU,
 * and those of one CPU share its ring.
 */
struct cpu {
    struct perf_ring ring;
    int fd; /* the event that owns the ring, or -1 */
};

struct perf {
    pid_t pid;
    struct perf_event_attr attributes;
    VEC(struct cpu) cpus;
    VEC(int) fds;
    uint64_t spare[MAX_RECORD_SIZE / sizeof(uint64_t)];
};

/* What PERF_SAMPLE_TID and _TIME give: first in a sample, and last in every other record. */
struct identity {
    uint32_t pid, tid;
    uint64_t time_ns;
};

static struct perf_event_attr attributes_for(int64_t period_ns, bool with_kernel_stacks)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = (uint64_t)period_ns,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
                       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = arch_perf_register_mask,
        .sample_stack_user = STACK_COPY_SIZE,
        .sample_id_all = true,
        .inherit = true,
        .inherit_thread = true,
        .exclude_hv = true,
        .exclude_callchain_user = true,
        .exclude_callchain_kernel = !with_kernel_stacks,
        .context_switch = true,
        .task = true,
        .comm = true,
        .comm_exec = true,
        .mmap = true,
        .mmap2 = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
}

/* Asks for the most, and settles for what the kernel and our privilege allow. */
static int open_event(struct perf *perf, pid_t tid, size_t cpu)
{
    struct perf_event_attr *attributes = &perf->attributes;
    for (;;) {
        const long fd = syscall(SYS_perf_event_open, attributes, tid, (int)cpu, -1,
                                (unsigned long)PERF_FLAG_FD_CLOEXEC);
        if (fd >= 0)
            return *vec_push(&perf->fds, (int)fd);
        if (perf->fds.count == 0 && errno == EINVAL && attributes->inherit_thread)
            attributes->inherit_thread = false;
        else if (perf->fds.count == 0 && errno == EACCES && !attributes->exclude_kernel)
            attributes->exclude_kernel = attributes->exclude_callchain_kernel = true;
        else
            return -1;
    }
}

/* Gives every CPU the largest ring that the limit on locked memory allows for all of them. */
static bool map_rings(struct perf *perf)
{
    size_t size = LARGEST_RING;
    while (size > SMALLEST_RING && size * perf->cpus.count > ALL_RINGS)
        size /= 2;
    for (; size >= SMALLEST_RING; size /= 2) {
        bool mapped = true;
        vec_each (cpu, &perf->cpus)
            mapped = mapped && perf_ring_map(&cpu->ring, cpu->fd, size);
        if (mapped)
            return true;
        vec_each (cpu, &perf->cpus)
            perf_ring_unmap(&cpu->ring);
    }
    errno = ENOBUFS;
    return false;
}

static bool attach_thread(struct perf *perf, pid_t tid)
{
    const bool has_rings = perf->cpus.items[0].ring.page;
    for (size_t i = 0; i < perf->cpus.count; i++) {
        struct cpu *cpu = &perf->cpus.items[i];
        const int fd = open_event(perf, tid, i);
        if (fd < 0)
            return errno == ESRCH;
        if (!has_rings)
            cpu->fd = fd;
        else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->fd) < 0)
            return false;
    }
    return has_rings || map_rings(perf);
}

/*
 * A thread that starts before its parent is attached inherits nothing, so the list is read until it
 * holds nothing new. One that did inherit is then attached twice, which only repeats its records.
 */
static bool attach_threads(struct perf *perf)
{
    AUTO_MAP struct map attached = {0};
    pid_list tids = {0};
    bool succeeded = true;
    for (size_t round = 0, before = SIZE_MAX; round < LISTING_ROUNDS && before != attached.count;
         round++) {
        before = attached.count;
        proc_list_threads(perf->pid, &tids);
        for (size_t i = 0; succeeded && i < tids.count; i++)
            if (!map_put(&attached, (uint64_t)tids.items[i])->number++)
                succeeded = attach_thread(perf, tids.items[i]);
        if (!succeeded)
            break;
    }
    const int reason = succeeded ? ESRCH : errno;
    vec_free(&tids);
    errno = reason;
    return succeeded && perf->cpus.items[0].ring.page;
}

static bool is_paranoid(void)
{
    char text[16];
    return proc_read("/proc/sys/kernel/perf_event_paranoid", text, sizeof text) &&
           strtol(text, NULL, 10) > 2;
}

static void explain(int reason, const struct process_label *process, struct error *error)
{
    if (reason == ESRCH)
        process_fail_gone(process, error);
    else if (reason == EACCES || reason == EPERM)
        error_set(error, ERROR_DENIED,
                  "perf events are denied for process %d (%s); run with sudo%s", process->id.pid,
                  process->name, is_paranoid() ? ", or set kernel.perf_event_paranoid to 2" : "");
    else if (reason == ENOBUFS)
        error_set(
            error, ERROR_DENIED,
            "too little lockable memory for perf's buffers; raise ulimit -l, or run with sudo");
    else if (reason == EMFILE)
        error_set(error, ERROR_FAILED,
                  "too few descriptors, of which each thread needs one a CPU; raise ulimit -n");
    else
        error_set(error, ERROR_FAILED,
                  "perf events are not available: %s; the kernel needs CONFIG_PERF_EVENTS",
                  strerror(reason));
}

struct perf *perf_attach(const struct process_label *process, int64_t period_ns,
                         bool with_kernel_stacks, struct error *error)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    struct perf *perf = alloc_zeroed(1, sizeof *perf);
    perf->pid = process->id.pid;
    perf->attributes = attributes_for(period_ns, with_kernel_stacks);
    for (long left = MAX(sysconf(_SC_NPROCESSORS_CONF), 1); left > 0; left--)
        vec_push(&perf->cpus, (struct cpu){.fd = -1});
    if (attach_threads(perf))
        return perf;
    explain(errno, process, error);
    perf_close(perf);
    return NULL;
}

void perf_close(struct perf *perf)
{
    if (!perf)
        return;
    vec_each (cpu, &perf->cpus)
        perf_ring_unmap(&cpu->ring);
    vec_each (fd, &perf->fds)
        close_fd(fd);
    vec_free(&perf->cpus);
    vec_free(&perf->fds);
    free(perf);
}

bool perf_samples_kernel(const struct perf *perf)
{
    return !perf->attributes.exclude_kernel;
}

static void decode_sample(const uint64_t *words, struct perf_record *record)
{
    record->kind = PERF_SAMPLED;
    /* The chain starts with a word that says whose it is. */
    const uint64_t length = *words++;
    record->kernel_stack = words + 1;
    record->kernel_depth = length && *words == (uint64_t)PERF_CONTEXT_KERNEL ? length - 1 : 0;
    words += length;
    const uint64_t abi = *words++;
    if (abi == PERF_SAMPLE_REGS_ABI_NONE)
        return;
    record->registers = arch_registers_from_perf(words, abi == PERF_SAMPLE_REGS_ABI_32);
    words += __builtin_popcountll(arch_perf_register_mask);

    /* The room reserved for the stack, the bytes, and how many of them could be copied. */
    const uint64_t room = *words++;
    record->stack = (struct memory_copy){
        .address = record->registers.values[record->registers.abi->sp],
        .bytes = (const char *)words,
        .size = room ? words[room / sizeof *words] : 0,
    };
}

static void decode_mapping(const void *body, struct perf_record *record, char *path)
{
    const struct {
        uint32_t pid, tid;
        uint64_t address, length, offset;
        uint32_t major, minor;
        uint64_t inode, generation;
        uint32_t protection, flags;
        char path[];
    } *mapping = body;
    text_copy(path, PATH_MAX, mapping->path);
    record->kind = PERF_MAPPED;
    record->region = (struct region){
        .start = mapping->address,
        .end = mapping->address + mapping->length,
        .file_offset = mapping->offset,
        .device = makedev(mapping->major, mapping->minor),
        .inode = mapping->inode,
        .deleted = maps_strip_deleted(path),
        .path = strcmp(path, "//anon") == 0 ? NULL : path,
        .protection = PROTECT_EXECUTE,
    };
}

static enum perf_record_kind switch_kind(unsigned misc)
{
    if (!(misc & PERF_RECORD_MISC_SWITCH_OUT))
        return PERF_SWITCHED_IN;
    return misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? PERF_PREEMPTED : PERF_BLOCKED;
}

/* False for a record that is of no use, or about another process. `path` is room for one. */
static bool decode(const struct perf_event_header *header, pid_t pid, struct perf_record *record,
                   char *path)
{
    const void *body = header + 1;
    const uint32_t *ids = body;
    const struct identity *identity = body;
    if (header->type != PERF_RECORD_SAMPLE)
        identity = (const struct identity *)((const char *)header + header->size) - 1;
    record->tid = (pid_t)identity->tid;

    switch (header->type) {
    case PERF_RECORD_SAMPLE:
        decode_sample((const uint64_t *)(identity + 1), record);
        return (pid_t)identity->pid == pid;
    case PERF_RECORD_SWITCH:
        record->kind = switch_kind(header->misc);
        return (pid_t)identity->pid == pid;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT: /* pid, parent's pid, tid, parent's tid */
        record->kind = header->type == PERF_RECORD_FORK ? PERF_STARTED : PERF_EXITED;
        record->tid = (pid_t)ids[2];
        record->parent_tid = (pid_t)ids[3];
        return (pid_t)ids[0] == pid;
    case PERF_RECORD_COMM: /* pid, tid, name */
        record->kind = header->misc & PERF_RECORD_MISC_COMM_EXEC ? PERF_EXECUTED : PERF_RENAMED;
        record->tid = (pid_t)ids[1];
        record->name = (const char *)&ids[2];
        return (pid_t)ids[0] == pid;
    case PERF_RECORD_MMAP2:
        decode_mapping(body, record, path);
        return (pid_t)ids[0] == pid;
    case PERF_RECORD_LOST: /* event id, count */
        record->kind = PERF_DROPPED;
        record->dropped = ((const uint64_t *)body)[1];
        return true;
    default:
        return false;
    }
}

/* The CPU whose next record is the oldest, or NULL when all are drained. */
static struct cpu *oldest(struct perf *perf, int64_t *time_ns)
{
    struct cpu *found = NULL;
    vec_each (cpu, &perf->cpus) {
        const struct perf_event_header *header = perf_ring_peek(&cpu->ring);
        if (!header)
            continue;
        const size_t identity_end = header->type == PERF_RECORD_SAMPLE
                                        ? sizeof *header + sizeof(struct identity)
                                        : header->size;
        const int64_t time = (int64_t)perf_ring_word(&cpu->ring, identity_end - sizeof(uint64_t));
        if (!found || time < *time_ns) {
            found = cpu;
            *time_ns = time;
        }
    }
    return found;
}

void perf_drain(struct perf *perf, void (*take)(void *context, const struct perf_record *record),
                void *context)
{
    char path[PATH_MAX];
    int64_t time_ns = 0;
    vec_each (cpu, &perf->cpus)
        perf_ring_refresh(&cpu->ring);
    for (struct cpu *cpu; (cpu = oldest(perf, &time_ns));) {
        struct perf_record record = {.time_ns = time_ns, .cpu = (unsigned)(cpu - perf->cpus.items)};
        if (decode(perf_ring_record(&cpu->ring, perf->spare), perf->pid, &record, path))
            take(context, &record);
        perf_ring_pop(&cpu->ring);
    }
}
