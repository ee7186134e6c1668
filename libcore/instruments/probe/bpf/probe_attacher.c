#include "libcore/instruments/probe/bpf/probe_attacher.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/base/child.h"
#include "libcore/base/shortage.h"
#include "libcore/instruments/probe/bpf/probe_wire.h"
#include "libcore/linux/perf/open.h"
#include "libcore/linux/proc/procfs.h"

#define DETACH_TIMEOUT_NS (2 * SECOND_NS)

enum { CHECK_PERIOD_MS = 10 };

/* A target with uprobes of its own. */
struct attached_target {
    pid_t pid, tid; /* `tid` is the thread that the probes are attached by */
    VEC(int) fds;
};

/* The helper's state. Descriptors stay open until it exits, unless they are a target's. */
struct helper {
    const struct probe_attacher *attacher;
    struct attach_plan *attach;
    VEC(struct attached_target) targets;
    struct attached_target *current; /* which new descriptors belong to, or NULL */
};

/* BPF_LINK_CREATE's, which older headers lack. */
struct multi_link {
    __u32 program, target, attach_type, link_flags;
    __u64 path, offsets, semaphores, cookies;
    __u32 count, flags, pid, padding;
};

static int create_multi_link(struct multi_link link)
{
    link.attach_type = ATTACH_UPROBE_MULTI;
    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &link, sizeof link);
}

/* Early multi-uprobe links probed only one thread. The fix also made the kernel refuse pid -1. */
bool probe_attacher_finds_multi_links(void)
{
    static const struct bpf_insn nothing[] = {{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}};
    const struct bpf_prog_load_opts options = {
        .sz = sizeof options, .expected_attach_type = (enum bpf_attach_type)ATTACH_UPROBE_MULTI};
    AUTO_CLOSE int program =
        bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, COUNT_OF(nothing), &options);
    struct multi_link link = {.program = (__u32)program,
                              .path = (uintptr_t) "/",
                              .offsets = (uintptr_t) & (uint64_t){0},
                              .count = 1};
    if (program < 0 || create_multi_link(link) >= 0 || errno != EBADF)
        return false;
    link.pid = UINT32_MAX;
    return create_multi_link(link) < 0 && errno == EINVAL;
}

static bool hold(struct helper *helper, int fd)
{
    if (fd >= 0 && helper->current)
        vec_push(&helper->current->fds, fd);
    return fd >= 0;
}

static bool attach_event(struct helper *helper, const struct attach_point *point,
                         struct perf_event_attr *attributes, struct perf_target place)
{
    const struct bpf_link_create_opts options = {.sz = sizeof options,
                                                 .perf_event.bpf_cookie =
                                                     (__u64)(point - helper->attach->points.items)};
    attributes->size = sizeof *attributes;
    place.cgroup_fd = -1;
    const int event = perf_open(attributes, place, false);
    return hold(helper, event) &&
           hold(helper, bpf_link_create(helper->attacher->programs[point->provider], event,
                                        BPF_PERF_EVENT, &options));
}

/* On each CPU if there are no pids. */
static bool attach_timer(struct helper *helper, const struct attach_point *point,
                         const pid_list *pids)
{
    struct perf_event_attr attributes = {PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK,
                                         .sample_period = point->number, .exclude_idle = true,
                                         .inherit = pids->count > 0};
    AUTO_VEC pid_list tids = {0};
    bool is_sound = true;
    for (int cpu = 0; !pids->count && cpu < perf_cpu_count() && is_sound; cpu++)
        is_sound =
            attach_event(helper, point, &attributes, (struct perf_target){.tid = -1, .cpu = cpu}) ||
            errno == ENODEV;
    vec_each (pid, pids) {
        proc_list_threads(*pid, &tids);
        for (size_t i = 0; i < tids.count && is_sound; i++)
            is_sound = attach_event(helper, point, &attributes,
                                    (struct perf_target){.tid = tids.items[i], .cpu = -1}) ||
                       errno == ESRCH;
    }
    return is_sound;
}

/* One event on one CPU is enough, and need not even count: the program runs at every hit. */
static bool attach_in_kernel(struct helper *helper, const struct attach_point *point)
{
    struct perf_event_attr attributes = {PERF_TYPE_TRACEPOINT, .config = point->number};
    if (point->provider == PROVIDER_PROFILE)
        return attach_timer(helper, point, &helper->attach->family);
    if (point->provider == PROVIDER_KERNEL)
        attributes = (struct perf_event_attr){.type = perf_type_named("kprobe"),
                                              .config = point->is_return,
                                              .kprobe_func = (uintptr_t)point->function};
    attributes.disabled = true;
    return attach_event(helper, point, &attributes,
                        (struct perf_target){.tid = -1, .cpu = sched_getcpu()});
}

static bool is_in_file(const struct attach_point *point, size_t file)
{
    return point->is_enabled && provider_is_users(point->provider) && point->file == file;
}

static bool attach_many(struct helper *helper, size_t file, const char *path, pid_t pid,
                        bool is_own)
{
    const struct attach_plan *attach = helper->attach;
    const size_t room = attach->points.count;
    AUTO_FREE uint64_t *words = alloc_zeroed(3 * room, sizeof *words);
    __u32 count = 0;
    for (size_t i = 0; i < room; i++) {
        const struct attach_point *point = &attach->points.items[i];
        if (!is_in_file(point, file) || point->is_own != is_own)
            continue;
        words[count] = point->file_offset;
        words[room + count] = point->semaphore;
        words[2 * room + count++] = i;
    }
    return !count || hold(helper, create_multi_link((struct multi_link){
                                      .program = (__u32)helper->attacher->programs[PROVIDER_PID],
                                      .path = (uintptr_t)path,
                                      .offsets = (uintptr_t)words,
                                      .semaphores = (uintptr_t)(words + room),
                                      .cookies = (uintptr_t)(words + 2 * room),
                                      .count = count,
                                      .pid = (__u32)pid}));
}

/* `pid` is 0 for every process. */
static void attach_file(struct helper *helper, size_t file, pid_t pid, bool is_own)
{
    const struct probe_attacher *attacher = helper->attacher;
    struct attach_plan *attach = helper->attach;
    const struct proc_path path = proc_fd_path(getpid(), "fd", attach->files.items[file]);
    const int failure =
        attacher->has_multi_links && !attach_many(helper, file, path.text, pid, is_own) ? errno : 0;
    vec_each (point, &attach->points) {
        if (!is_in_file(point, file) || point->is_own != is_own)
            continue;
        struct perf_event_attr attributes = {
            .type = attacher->has_multi_links ? 0 : perf_type_named("uprobe"),
            .config = point->semaphore << 32,
            .uprobe_path = (uintptr_t)path.text,
            .probe_offset = point->file_offset};
        const struct perf_target place = {.tid = pid ?: -1, .cpu = pid ? -1 : sched_getcpu()};
        const int reason =
            attacher->has_multi_links || attach_event(helper, point, &attributes, place) ? failure
                                                                                         : errno;
        point->failure = point->failure ?: reason == ESRCH ? 0 : reason;
    }
}

static void attach_target(struct helper *helper, struct attached_target *target)
{
    helper->current = target;
    for (size_t file = 0; file < helper->attach->files.count; file++)
        attach_file(helper, file, target->tid, false);
    helper->current = NULL;
}

/* A link's breakpoints outlast the first thread, and no other thread can be named in its place. */
static struct probing_gap gap_of(const struct probe_attacher *attacher,
                                 struct detachment detachment)
{
    const bool stays_attached = detachment.cause == BY_THREAD_EXIT && attacher->has_multi_links;
    return (struct probing_gap){.pid = detachment.pid,
                                .kind = detachment.cause == BY_PRIVILEGED_EXEC ? GAP_IN_PERF_EVENTS
                                        : stays_attached                       ? GAP_IN_NEW_FILES
                                                                               : GAP_IN_USER_CODE};
}

/* The oldest thread other than the main one, which may not look dead yet; or 0. */
static pid_t find_later_thread(pid_t pid)
{
    AUTO_VEC pid_list tids = {0};
    proc_list_threads(pid, &tids);
    vec_each (tid, &tids)
        if (*tid != pid)
            return *tid;
    return 0;
}

static void send_gap(const struct helper *helper, struct probing_gap gap)
{
    send(helper->attacher->socket, &gap, sizeof gap, MSG_NOSIGNAL);
}

static void reattach_code(struct helper *helper, struct attached_target *target)
{
    struct probing_gap gap = {.pid = target->pid, .kind = GAP_IN_USER_CODE};
    vec_each (point, &helper->attach->points)
        point->failure = provider_is_users(point->provider) ? 0 : point->failure;
    if (target->tid)
        attach_target(helper, target);
    vec_each (point, &helper->attach->points)
        gap.failure = gap.failure ?: provider_is_users(point->provider) ? point->failure : 0;
    send_gap(helper, gap);
}

static void reattach_timer(struct helper *helper, pid_t pid)
{
    struct probing_gap gap = {.pid = pid, .kind = GAP_IN_PERF_EVENTS};
    vec_each (point, &helper->attach->points)
        if (point->provider == PROVIDER_PROFILE &&
            !attach_timer(helper, point, &(pid_list){.items = &pid, .count = 1}))
            gap.failure = errno;
    send_gap(helper, gap);
}

static void take_detachment(struct helper *helper, struct detachment detachment,
                            struct attached_target *target)
{
    const struct probing_gap gap = gap_of(helper->attacher, detachment);
    if (gap.kind == GAP_IN_NEW_FILES) {
        send_gap(helper, gap);
        return;
    }
    /* What is left from before an exec would count each hit a second time. */
    while (detachment.cause == BY_LATER_THREADS_EXEC && target->fds.count)
        close(target->fds.items[--target->fds.count]);
    target->tid = detachment.cause == BY_THREAD_EXIT ? find_later_thread(target->pid) : target->pid;
    reattach_code(helper, target);
}

/* A key is removed last, so that two execs in a row cannot lead to two timers. */
static void reattach(struct helper *helper)
{
    const int map = helper->attacher->detachments;
    for (struct detachment next; bpf_map_get_next_key(map, NULL, &next) == 0;
         bpf_map_delete_elem(map, &next)) {
        if (next.cause == BY_PRIVILEGED_EXEC)
            reattach_timer(helper, next.pid);
        vec_each (target, &helper->targets)
            if (next.cause != BY_PRIVILEGED_EXEC && target->pid == next.pid)
                take_detachment(helper, next, target);
    }
    vec_each (target, &helper->targets) {
        if (target->tid && target->tid != target->pid && tgkill(target->pid, target->tid, 0) < 0 &&
            errno == ESRCH && (target->tid = find_later_thread(target->pid)))
            reattach_code(helper, target);
    }
}

/* Until the owner closes its end. */
static void keep_attached(struct helper *helper)
{
    const bool can_be_detached =
        helper->targets.count || attach_plan_needs_own_perf_events(helper->attach);
    struct pollfd owner = {.fd = helper->attacher->socket, .events = POLLIN};
    while (poll(&owner, 1, can_be_detached ? CHECK_PERIOD_MS : -1) <= 0)
        reattach(helper);
}

static _Noreturn void serve(const struct probe_attacher *attacher, struct attach_plan *attach,
                            pid_t owner)
{
    VEC(int) kept = {0};
    struct helper helper = {.attacher = attacher, .attach = attach};
    vec_push(&kept, attacher->socket);
    vec_push(&kept, attacher->detachments);
    for (size_t i = 0; i < PROVIDERS; i++)
        if (attacher->programs[i] >= 0 && i != PROVIDER_USDT)
            vec_push(&kept, attacher->programs[i]);
    vec_each (fd, &attach->files)
        if (*fd >= 0)
            vec_push(&kept, *fd);
    child_detach("auscult-probes", kept.items, kept.count);
    vec_each (point, &attach->points)
        if (point->is_enabled && point->provider != PROVIDER_SYSCALL &&
            !provider_is_users(point->provider))
            point->failure = attach_in_kernel(&helper, point) ? 0 : errno;
    const bool is_everywhere = !attach_plan_is_of_targets_only(attach);
    for (size_t file = 0; file < attach->files.count; file++) {
        attach_file(&helper, file, owner, true);
        if (is_everywhere)
            attach_file(&helper, file, 0, false);
    }
    for (size_t i = 0; !is_everywhere && i < attach->targets.count; i++) {
        const pid_t pid = attach->targets.items[i];
        attach_target(&helper,
                      vec_push(&helper.targets, (struct attached_target){.pid = pid, .tid = pid}));
    }
    vec_each (point, &attach->points)
        send(attacher->socket, &point->failure, sizeof point->failure, MSG_NOSIGNAL);
    keep_attached(&helper);
    _exit(0);
}

bool probe_attacher_start(struct probe_attacher *attacher, struct attach_plan *attach,
                          struct error *error)
{
    const pid_t owner = getpid();
    attacher->pid = child_fork(SOCK_STREAM, &attacher->socket);
    if (attacher->pid == 0)
        serve(attacher, attach, owner);
    if (attacher->pid < 0)
        return shortage_fail_start("a helper process", errno, error);
    vec_each (point, &attach->points) {
        if (recv(attacher->socket, &point->failure, sizeof point->failure, MSG_WAITALL) !=
            sizeof point->failure)
            return shortage_fail_helper("the helper that arms the probes", attacher->pid, error);
        if (shortage_describe(point->failure, error))
            return false;
    }
    return true;
}

/* The helper sends a gap before it removes the key, so reading the keys first misses none. */
void probe_attacher_take_gaps(const struct probe_attacher *attacher,
                              const struct attach_plan *attach, bool is_last, gap_list *gaps)
{
    struct detachment key;
    for (const void *previous = NULL;
         is_last && bpf_map_get_next_key(attacher->detachments, previous, &key) == 0;
         previous = &key)
        if (key.cause == BY_PRIVILEGED_EXEC || pid_list_has(&attach->targets, key.pid))
            vec_push(gaps, gap_of(attacher, key));
    for (struct probing_gap gap;
         recv(attacher->socket, &gap, sizeof gap, MSG_DONTWAIT) == sizeof gap;)
        vec_push(gaps, gap);
}

bool probe_attacher_has_died(const struct probe_attacher *attacher)
{
    return poll(&(struct pollfd){.fd = attacher->socket, .events = POLLRDHUP}, 1, 0) > 0;
}

void probe_attacher_stop(struct probe_attacher *attacher)
{
    if (attacher->pid <= 0)
        return;
    close_fd(&attacher->socket);
    child_await(attacher->pid, DETACH_TIMEOUT_NS);
}
