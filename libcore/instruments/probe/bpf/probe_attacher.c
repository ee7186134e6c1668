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

#define DISARMING_TIMEOUT_NS (2 * SECOND_NS)

enum { CHECK_PERIOD_MS = 10 };

/* A target whose code is armed. */
struct armed_target {
    pid_t pid, tid; /* `tid` is the thread that the probes are attached by */
    VEC(int) fds;
};

/* The helper's state. Descriptors stay open until it exits, unless they are a target's. */
struct helper {
    const struct probe_attacher *attacher;
    struct arming *arming;
    VEC(struct armed_target) targets;
    struct armed_target *current; /* which new descriptors belong to, or NULL */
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

static bool attach_event(struct helper *helper, const struct arm *arm,
                         struct perf_event_attr *attributes, struct perf_place place)
{
    const struct bpf_link_create_opts options = {
        .sz = sizeof options, .perf_event.bpf_cookie = (__u64)(arm - helper->arming->arms.items)};
    attributes->size = sizeof *attributes;
    place.cgroup_fd = -1;
    const int event = perf_open(attributes, place, false);
    return hold(helper, event) &&
           hold(helper, bpf_link_create(helper->attacher->programs[arm->provider], event,
                                        BPF_PERF_EVENT, &options));
}

/* On each CPU if there are no pids. */
static bool attach_timer(struct helper *helper, const struct arm *arm, const pid_list *pids)
{
    struct perf_event_attr attributes = {PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK,
                                         .sample_period = arm->number, .exclude_idle = true,
                                         .inherit = pids->count > 0};
    pid_list tids = {0};
    bool is_sound = true;
    for (int cpu = 0; !pids->count && cpu < perf_cpu_count() && is_sound; cpu++)
        is_sound =
            attach_event(helper, arm, &attributes, (struct perf_place){.tid = -1, .cpu = cpu}) ||
            errno == ENODEV;
    vec_each (pid, pids) {
        proc_list_threads(*pid, &tids);
        for (size_t i = 0; i < tids.count && is_sound; i++)
            is_sound = attach_event(helper, arm, &attributes,
                                    (struct perf_place){.tid = tids.items[i], .cpu = -1}) ||
                       errno == ESRCH;
    }
    vec_free(&tids);
    return is_sound;
}

/* One event on one CPU is enough, and need not even count: the program runs at every hit. */
static bool attach_in_kernel(struct helper *helper, const struct arm *arm)
{
    struct perf_event_attr attributes = {PERF_TYPE_TRACEPOINT, .config = arm->number};
    if (arm->provider == PROVIDER_PROFILE)
        return attach_timer(helper, arm, &helper->arming->family);
    if (arm->provider == PROVIDER_KERNEL)
        attributes = (struct perf_event_attr){.type = perf_type_named("kprobe"),
                                              .config = arm->is_return,
                                              .kprobe_func = (uintptr_t)arm->function};
    attributes.disabled = true;
    return attach_event(helper, arm, &attributes,
                        (struct perf_place){.tid = -1, .cpu = sched_getcpu()});
}

static bool is_in_file(const struct arm *arm, size_t file)
{
    return arm->is_armed && provider_is_users(arm->provider) && arm->file == file;
}

static bool attach_many(struct helper *helper, size_t file, const char *path, pid_t pid,
                        bool is_own)
{
    const struct arming *arming = helper->arming;
    const size_t room = arming->arms.count;
    AUTO_FREE uint64_t *words = alloc_zeroed(3 * room, sizeof *words);
    __u32 count = 0;
    for (size_t i = 0; i < room; i++) {
        const struct arm *arm = &arming->arms.items[i];
        if (!is_in_file(arm, file) || arm->is_own != is_own)
            continue;
        words[count] = arm->file_offset;
        words[room + count] = arm->semaphore;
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
    struct arming *arming = helper->arming;
    const struct proc_path path = proc_fd_path(getpid(), "fd", arming->files.items[file]);
    const int failure =
        attacher->has_multi_links && !attach_many(helper, file, path.text, pid, is_own) ? errno : 0;
    vec_each (arm, &arming->arms) {
        if (!is_in_file(arm, file) || arm->is_own != is_own)
            continue;
        struct perf_event_attr attributes = {
            .type = attacher->has_multi_links ? 0 : perf_type_named("uprobe"),
            .config = arm->semaphore << 32,
            .uprobe_path = (uintptr_t)path.text,
            .probe_offset = arm->file_offset};
        const struct perf_place place = {.tid = pid ?: -1, .cpu = pid ? -1 : sched_getcpu()};
        const int reason =
            attacher->has_multi_links || attach_event(helper, arm, &attributes, place) ? failure
                                                                                       : errno;
        arm->failure = arm->failure ?: reason == ESRCH ? 0 : reason;
    }
}

static void attach_target(struct helper *helper, struct armed_target *target)
{
    helper->current = target;
    for (size_t file = 0; file < helper->arming->files.count; file++)
        attach_file(helper, file, target->tid, false);
    helper->current = NULL;
}

/* A link's breakpoints outlast the first thread, and no other thread can be named in its place. */
static struct probing_gap gap_of(const struct probe_attacher *attacher, struct disarming disarming)
{
    const bool stays_armed = disarming.cause == BY_THREAD_EXIT && attacher->has_multi_links;
    return (struct probing_gap){.pid = disarming.pid,
                                .kind = disarming.cause == BY_PRIVILEGED_EXEC ? GAP_IN_PERF_EVENTS
                                        : stays_armed                         ? GAP_IN_NEW_FILES
                                                                              : GAP_IN_USER_CODE};
}

/* The oldest thread other than the main one, which may not look dead yet; or 0. */
static pid_t find_later_thread(pid_t pid)
{
    pid_list tids = {0};
    pid_t found = 0;
    proc_list_threads(pid, &tids);
    vec_each (tid, &tids)
        found = found ?: *tid != pid ? *tid : 0;
    vec_free(&tids);
    return found;
}

static void send_gap(const struct helper *helper, struct probing_gap gap)
{
    send(helper->attacher->socket, &gap, sizeof gap, MSG_NOSIGNAL);
}

static void rearm_code(struct helper *helper, struct armed_target *target)
{
    struct probing_gap gap = {.pid = target->pid, .kind = GAP_IN_USER_CODE};
    vec_each (arm, &helper->arming->arms)
        arm->failure = provider_is_users(arm->provider) ? 0 : arm->failure;
    if (target->tid)
        attach_target(helper, target);
    vec_each (arm, &helper->arming->arms)
        gap.failure = gap.failure ?: provider_is_users(arm->provider) ? arm->failure : 0;
    send_gap(helper, gap);
}

static void rearm_timer(struct helper *helper, pid_t pid)
{
    struct probing_gap gap = {.pid = pid, .kind = GAP_IN_PERF_EVENTS};
    vec_each (arm, &helper->arming->arms)
        if (arm->provider == PROVIDER_PROFILE &&
            !attach_timer(helper, arm, &(pid_list){.items = &pid, .count = 1}))
            gap.failure = errno;
    send_gap(helper, gap);
}

static void take_disarming(struct helper *helper, struct disarming disarming,
                           struct armed_target *target)
{
    const struct probing_gap gap = gap_of(helper->attacher, disarming);
    if (gap.kind == GAP_IN_NEW_FILES) {
        send_gap(helper, gap);
        return;
    }
    /* What is left from before an exec would count each hit a second time. */
    while (disarming.cause == BY_LATER_THREADS_EXEC && target->fds.count)
        close(target->fds.items[--target->fds.count]);
    target->tid = disarming.cause == BY_THREAD_EXIT ? find_later_thread(target->pid) : target->pid;
    rearm_code(helper, target);
}

/* A key is removed last, so that two execs in a row cannot lead to two timers. */
static void rearm(struct helper *helper)
{
    const int map = helper->attacher->disarmings;
    for (struct disarming next; bpf_map_get_next_key(map, NULL, &next) == 0;
         bpf_map_delete_elem(map, &next)) {
        if (next.cause == BY_PRIVILEGED_EXEC)
            rearm_timer(helper, next.pid);
        vec_each (target, &helper->targets)
            if (next.cause != BY_PRIVILEGED_EXEC && target->pid == next.pid)
                take_disarming(helper, next, target);
    }
    vec_each (target, &helper->targets) {
        if (target->tid && target->tid != target->pid && tgkill(target->pid, target->tid, 0) < 0 &&
            errno == ESRCH && (target->tid = find_later_thread(target->pid)))
            rearm_code(helper, target);
    }
}

/* Until the owner closes its end. */
static void keep_armed(struct helper *helper)
{
    const bool can_be_disarmed =
        helper->targets.count || arming_needs_own_perf_events(helper->arming);
    struct pollfd owner = {.fd = helper->attacher->socket, .events = POLLIN};
    while (poll(&owner, 1, can_be_disarmed ? CHECK_PERIOD_MS : -1) <= 0)
        rearm(helper);
}

static _Noreturn void serve(const struct probe_attacher *attacher, struct arming *arming,
                            int socket, pid_t owner)
{
    VEC(int) kept = {0};
    struct helper helper = {.attacher = attacher, .arming = arming};
    vec_push(&kept, socket);
    vec_push(&kept, attacher->disarmings);
    for (size_t i = 0; i < PROVIDERS; i++)
        if (attacher->programs[i] >= 0 && i != PROVIDER_USDT)
            vec_push(&kept, attacher->programs[i]);
    vec_each (fd, &arming->files)
        if (*fd >= 0)
            vec_push(&kept, *fd);
    child_detach("auscult-probes", kept.items, kept.count);
    perf_allow_descriptors();
    vec_each (arm, &arming->arms)
        if (arm->is_armed && arm->provider != PROVIDER_SYSCALL && !provider_is_users(arm->provider))
            arm->failure = attach_in_kernel(&helper, arm) ? 0 : errno;
    const bool is_everywhere = !arming_is_of_targets_only(arming);
    for (size_t file = 0; file < arming->files.count; file++) {
        attach_file(&helper, file, owner, true);
        if (is_everywhere)
            attach_file(&helper, file, 0, false);
    }
    for (size_t i = 0; !is_everywhere && i < arming->targets.count; i++) {
        const pid_t pid = arming->targets.items[i];
        attach_target(&helper,
                      vec_push(&helper.targets, (struct armed_target){.pid = pid, .tid = pid}));
    }
    vec_each (arm, &arming->arms)
        send(socket, &arm->failure, sizeof arm->failure, MSG_NOSIGNAL);
    keep_armed(&helper);
    _exit(0);
}

bool probe_attacher_start(struct probe_attacher *attacher, struct arming *arming,
                          struct error *error)
{
    const pid_t owner = getpid();
    attacher->pid = child_fork(SOCK_STREAM, &attacher->socket);
    if (attacher->pid == 0)
        serve(attacher, arming, attacher->socket, owner);
    if (attacher->pid < 0)
        return shortage_fail_start("a helper process", errno, error);
    vec_each (arm, &arming->arms) {
        if (recv(attacher->socket, &arm->failure, sizeof arm->failure, MSG_WAITALL) !=
            sizeof arm->failure)
            return shortage_fail_helper("the helper that arms the probes", attacher->pid, error);
        if (shortage_describe(arm->failure, error))
            return false;
    }
    return true;
}

void probe_attacher_take_gaps(const struct probe_attacher *attacher, gap_list *gaps)
{
    for (struct probing_gap gap;
         recv(attacher->socket, &gap, sizeof gap, MSG_DONTWAIT) == sizeof gap;)
        vec_push(gaps, gap);
}

/*
 * The helper tells of a gap before it removes the key, so none falls between this and the socket.
 */
void probe_attacher_list_open_gaps(const struct probe_attacher *attacher,
                                   const struct arming *arming, gap_list *gaps)
{
    struct disarming key;
    for (int failed = bpf_map_get_next_key(attacher->disarmings, NULL, &key); !failed;
         failed = bpf_map_get_next_key(attacher->disarmings, &key, &key))
        if (key.cause == BY_PRIVILEGED_EXEC || pid_list_has(&arming->targets, key.pid))
            vec_push(gaps, gap_of(attacher, key));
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
    child_await(attacher->pid, DISARMING_TIMEOUT_NS);
}
