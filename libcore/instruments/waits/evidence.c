#include "libcore/instruments/waits/evidence.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/instruments/waits/idle_waits.h"
#include "libcore/instruments/waits/model/wait_kinds.h"
#include "libcore/linux/proc/mounts.h"
#include "libcore/linux/ptrace/signals.h"

enum { MAX_HOLDERS = 64 };

static void free_children(void *children)
{
    vec_free((child_list *)children);
    free(children);
}

void search_free(struct search *search)
{
    holder_index_free(&search->index);
    map_free_with(&search->children, free_children);
    socket_peers_free(&search->sockets);
    buffer_free(&search->locks);
    buffer_free(&search->mounts);
}

void evidence_add_waiters(struct search *search, const facts_list *threads)
{
    struct wait_graph *graph = &search->analysis->graph;
    for (size_t first = 0, end = 0; first < threads->count; first = end) {
        const struct thread_facts *main = &threads->items[first];
        uint32_t alive = 0;
        for (; end < threads->count && threads->items[end].pid == main->pid; end++)
            alive += thread_is_alive(&threads->items[end]);
        for (size_t i = first; i < end; i++) {
            const struct thread_facts *facts = &threads->items[i];
            search->analysis->lacks_details |= facts->denied;
            vec_push(&graph->waiters,
                     (struct waiter){.facts = *facts,
                                     .process_name = intern_text(&graph->texts, main->name),
                                     .process_threads = alive});
        }
    }
}

void evidence_add_threads(struct search *search, const pid_list *pids)
{
    AUTO_VEC facts_list threads = {0};
    vec_each (pid, pids)
        thread_facts_list(&threads, *pid);
    thread_facts_read(search->files, &threads, true);
    evidence_add_waiters(search, &threads);
}

static const char *keep(struct search *search, const char *text)
{
    return intern_text(&search->analysis->graph.texts, text);
}

/* "[<0>] function+0x1f/0x40 [module]" on each line. */
static void take_stack(void *context, const struct task_ref *task, struct buffer *text,
                       const struct read_result *result)
{
    struct search *search = context;
    struct waiter *waiter = task->item;
    AUTO_BUFFER struct buffer names = {0};
    search->analysis->lacks_stacks |= result->error == EACCES || result->error == EPERM;
    for (const char *next = text ? text->data : ""; (next = strstr(next, ">] ")); next++) {
        char name[WAIT_CHANNEL_SIZE];
        proc_parse_channel(next + strlen(">] "), name);
        buffer_printf(&names, "%s%s", names.size ? " " : "", name);
    }
    if (names.size) {
        waiter->stack = keep(search, buffer_text(&names));
        waiter->facts.kind = wait_classify(&waiter->facts, waiter->stack);
    }
}

void evidence_read_stacks(struct search *search, size_t first)
{
    static const struct task_file file = {.name = "stack", .take = take_stack};
    struct wait_graph *graph = &search->analysis->graph;
    AUTO_VEC task_refs refs = {0};
    for (size_t i = first; i < graph->waiters.count; i++) {
        struct waiter *waiter = &graph->waiters.items[i];
        const bool is_explained =
            runtime_names_holder(&waiter->runtime) ||
            (waiter->runtime.answer == ANSWER_IDLE && wait_is_futex_wait(&waiter->facts));
        if (!is_explained &&
            (wait_can_be_stuck(waiter->facts.kind) || waiter->facts.kind == WAIT_UNKNOWN))
            vec_push(&refs, (struct task_ref){.pid = waiter->facts.pid,
                                              .tid = waiter->facts.tid,
                                              .item = waiter});
    }
    task_files_read(search->files, &file, &refs, search);
}

static void find_path(struct search *search, struct waiter *waiter)
{
    const struct thread_facts *facts = &waiter->facts;
    struct raw_call call = {.id = wait_call_id(facts)};
    if (facts->unreadable && syscall_find(call.id)->operands[0].path != NO_ARGUMENT)
        return;
    CLEANUP(call_paths_free) struct call_paths paths = {0};
    call_paths_read(&paths, facts->tid, call.id, facts->position.arguments,
                    (struct memory_source){thread_read_memory, search->files});
    call_paths_apply(&paths, &call);
    const struct call_path *path = &call.paths[syscall_find(call.id)->operands[0].verbatim];
    AUTO_BUFFER struct buffer text = {0};
    if (path->text && !path->cut)
        waiter->path = keep(
            search, buffer_format(&text, "%s%s", path->text, path->deleted ? " (deleted)" : ""));
}

void evidence_add_holders(struct waiter *waiter, const pid_list *pids, bool guess)
{
    vec_each (pid, pids)
        if (*pid != waiter->facts.pid && waiter->holders.count < MAX_HOLDERS)
            vec_push(&waiter->holders, (struct holder){.pid = *pid, .guess = guess});
}

/* Older kernels do not say which connection a descriptor serves. Any server may then be the one. */
static void find_fuse_server(struct search *search, struct waiter *waiter, unsigned connection)
{
    char note[64];
    AUTO_VEC pid_list pids = {0};
    snprintf(note, sizeof note, "fuse_connection:\t%u\n", connection);
    holders_of_file(&search->index, "/dev/fuse", USE_ANY, note, &pids);
    const bool guess = pids.count == 0;
    if (guess)
        holders_of_file(&search->index, "/dev/fuse", USE_ANY, NULL, &pids);
    evidence_add_holders(waiter, &pids, guess || waiter->mount_is_guess);
}

static const struct {
    const char *type;
    enum wait_kind kind;
} served_types[] = {
    {"fuse", WAIT_FUSE}, {"fuseblk", WAIT_FUSE}, {"virtiofs", WAIT_FUSE},
    {"nfs", WAIT_NFS},   {"nfs4", WAIT_NFS},     {"cifs", WAIT_SMB},
    {"smb3", WAIT_SMB},  {"ceph", WAIT_CEPH},    {"9p", WAIT_9P},
};

/* `otherwise` for a file system that has no server. A subtype follows a dot, as in fuse.sshfs. */
static enum wait_kind kind_of_mount(const struct mount_point *mount, enum wait_kind otherwise)
{
    for (size_t i = 0; i < COUNT_OF(served_types); i++) {
        const char *rest = text_after(mount->type, served_types[i].type);
        if (rest && (!*rest || *rest == '.'))
            return served_types[i].kind;
    }
    return otherwise;
}

static bool find_only_mount(const char *mounts, enum wait_kind kind, struct mount_point *mount)
{
    size_t count = 0;
    for (struct mount_point next; mounts_next(&mounts, &next);) {
        if (kind_of_mount(&next, WAIT_KERNEL) == kind) {
            *mount = next;
            count++;
        }
    }
    return count == 1;
}

/* A wait for a page or in the kernel is the mount's if its file is on one that has a server. */
static void find_mount(struct search *search, struct waiter *waiter)
{
    enum wait_kind *kind = &waiter->facts.kind;
    if (search->mounts_pid != waiter->facts.pid)
        proc_read_all(proc_path(waiter->facts.tid, 0, "mountinfo").text, &search->mounts);
    search->mounts_pid = waiter->facts.pid;
    const char *mounts = buffer_text(&search->mounts);

    struct mount_point mount;
    const bool has_mount = waiter->path && mounts_find(mounts, waiter->path, &mount);
    if (has_mount && wait_is_for_mount(kind_of_mount(&mount, WAIT_KERNEL)))
        *kind = kind_of_mount(&mount, *kind);
    else if (!wait_is_for_mount(*kind) ||
             !(waiter->mount_is_guess = find_only_mount(mounts, *kind, &mount)))
        return;
    waiter->mount = keep(search, mount.path);
    if (*kind == WAIT_FUSE && strcmp(mount.type, "virtiofs") != 0)
        find_fuse_server(search, waiter, mount.minor);
}

/* The thread that the waiter's own process knows by this id. */
static struct holder thread_known_as(const struct thread_facts *facts, pid_t id)
{
    struct holder holder = {.pid = facts->pid, .tid = id};
    struct task_stat stat;
    if (proc_innermost_id(facts->pid, facts->tid) == facts->tid) {
        if (proc_read_status(id, 0, &stat))
            holder.pid = stat.id.pid;
        return holder;
    }
    /* If it is none of these, a negative id keeps it from being taken for one of ours. */
    AUTO_VEC pid_list tids = {0};
    holder.tid = -id;
    proc_list_threads(facts->pid, &tids);
    for (size_t i = 0; i < tids.count && holder.tid < 0; i++)
        if (proc_innermost_id(facts->pid, tids.items[i]) == id)
            holder.tid = tids.items[i];
    return holder;
}

static void find_mutex_owner(UNUSED struct search *search, struct waiter *waiter)
{
    const struct thread_facts *facts = &waiter->facts;
    struct holder owner = thread_known_as(facts, facts->mutex_owner);
    /* Only a shared mutex can be another process's: else the id has been given out again. */
    if (owner.pid != facts->pid && wait_is_private(facts))
        owner = (struct holder){.pid = facts->pid, .tid = -facts->mutex_owner};
    vec_push(&waiter->holders, owner);
}

static void find_joined(struct search *search, struct waiter *waiter)
{
    const struct thread_facts *facts = &waiter->facts;
    char bytes[JOIN_BYTES] = {0};
    /* Where the id itself is the futex, the descriptor may start too near to its mapping's. */
    if (!thread_read_futex(search->files, facts, JOIN_BYTES_BEFORE, bytes, sizeof bytes))
        thread_read_futex(search->files, facts, 0, bytes + JOIN_BYTES_BEFORE,
                          JOIN_BYTES - JOIN_BYTES_BEFORE);
    const pid_t id = wait_joined_thread(facts, bytes);
    const struct holder joined = id ? thread_known_as(facts, id) : (struct holder){0};
    struct task_stat stat;
    if (joined.tid > 0 && joined.tid != facts->tid &&
        proc_read_status(facts->pid, joined.tid, &stat))
        vec_push(&waiter->holders, joined);
    else
        waiter->facts.kind = WAIT_UNKNOWN;
}

/* The inode of the descriptor that its call works on, or 0. */
static uint64_t inode_in_call(const struct thread_facts *facts)
{
    const int fd = syscall_argument(wait_call(facts), ARGUMENT_FD);
    struct fdinfo info;
    return fd >= 0 && fdinfo_read(&info, facts->tid, (int)facts->position.arguments[fd])
               ? info.inode
               : 0;
}

/* A flock belongs to an open file, which outlives the process that /proc/locks names. */
static void find_lock_holders(struct search *search, struct waiter *waiter)
{
    const pid_t pid = waiter->facts.pid;
    struct file_lock lock;
    if (!search->locks.data)
        proc_read_all("/proc/locks", &search->locks);
    const char *locks = buffer_text(&search->locks);
    if (!locks_find_blocker(locks, pid, inode_in_call(&waiter->facts), &lock) &&
        !locks_find_blocker(locks, pid, 0, &lock)) {
        /* Inside a PID namespace, a lock whose taker has exited is not listed at all. */
        const bool is_flock = strcmp(wait_call(&waiter->facts)->name ?: "", "flock") == 0;
        lock = is_flock ? (struct file_lock){.extent = ": FLOCK "}
                        : (struct file_lock){.extent = ": OFDLCK ", .guess = true};
    }
    AUTO_VEC pid_list pids = {0};
    if (waiter->path && !lock.by_process)
        holders_of_file(&search->index, waiter->path, USE_ANY, lock.extent, &pids);
    evidence_add_holders(waiter, &pids, lock.guess);
    if (waiter->holders.count == 0 && (lock.pid || pids.count))
        vec_push(&waiter->holders,
                 (struct holder){.pid = pids.count ? pid : lock.pid, .guess = lock.guess});
}

static void find_other_end(struct search *search, struct waiter *waiter)
{
    const bool is_full = waiter->facts.kind == WAIT_PIPE_FULL;
    AUTO_VEC pid_list pids = {0};
    if (waiter->path)
        holders_of_file(&search->index, waiter->path, is_full ? USE_READ : USE_WRITE, NULL, &pids);
    evidence_add_holders(waiter, &pids, false);
    waiter->lacks_holder = !is_full && !pids.count && !(waiter->path && *waiter->path == '/');
    /*
     * It may have the other end itself. Another of its threads could then act, or a signal handler;
     * and anyone can come and open a pipe that has a name.
     */
    const bool has_both = pids.count > waiter->holders.count && waiter->holders.count < MAX_HOLDERS;
    waiter->holds_other_end = has_both;
    if (!is_full && pids.count && *waiter->path != '/')
        waiter->waker = WAKER_PEER;
    const bool is_alone = waiter->process_threads == 1;
    if (has_both && (is_alone ? pids.count == 1 && (is_full || *waiter->path != '/')
                              : is_full || pids.count > 1))
        vec_push(&waiter->holders,
                 (struct holder){.pid = waiter->facts.pid, .guess = is_alone && !is_full});
}

static void take_parent(void *context, const struct task_ref *task, struct buffer *text,
                        const struct read_result *result)
{
    struct search *search = context;
    struct task_stat stat;
    if ((text && proc_parse_stat(text->data, &stat)) ||
        (result->blocked && proc_read_status(task->pid, 0, &stat))) {
        union map_value *slot = map_put(&search->children, (uint64_t)stat.ppid);
        child_list *children = slot->pointer ?: (slot->pointer = alloc_zeroed(1, sizeof *children));
        vec_push(children, stat.id);
    }
}

static const child_list *children_of(struct search *search, pid_t parent)
{
    static const struct task_file file = {.name = "stat", .take = take_parent};
    if (!search->has_parents) {
        AUTO_VEC pid_list pids = {0};
        AUTO_VEC task_refs refs = {0};
        proc_list("/proc", &pids);
        vec_each (pid, &pids)
            vec_push(&refs, (struct task_ref){.pid = *pid});
        task_files_read(search->files, &file, &refs, search);
        search->has_parents = true;
    }
    static const child_list none;
    return map_get(&search->children, (uint64_t)parent) ?: &none;
}

static void find_children(struct search *search, struct waiter *waiter)
{
    const struct thread_facts *facts = &waiter->facts;
    const uint64_t *arguments = facts->position.arguments;
    pid_t wanted = wait_is_in_call(facts, "wait4 waitpid") ? (pid_t)arguments[0] : 0;
    if (wait_is_in_call(facts, "waitid"))
        wanted = arguments[0] == P_PID ? (pid_t)arguments[1] : 0;
    vec_each (child, children_of(search, facts->pid))
        if (waiter->holders.count < MAX_HOLDERS &&
            (wanted <= 0 || proc_innermost_id(child->pid, child->pid) == wanted))
            vec_push(&waiter->holders, (struct holder){.pid = child->pid});
    waiter->lacks_holder = !waiter->holders.count;
}

static bool catches_sigchld(const struct thread_facts *facts)
{
    const struct signal_sets sets = signals_read(facts->tid);
    return sets.caught & ~sets.blocked & SIGNAL_BIT(SIGCHLD);
}

static bool waits_for_sigchld(struct search *search, const struct thread_facts *facts)
{
    uint64_t awaited;
    if (!wait_is_in_call(facts, "rt_sigtimedwait*"))
        return wait_is_for_handler(facts) && catches_sigchld(facts);
    return thread_read_memory(search->files, facts->tid, facts->position.arguments[0], &awaited,
                              sizeof awaited) == sizeof awaited &&
           awaited & SIGNAL_BIT(SIGCHLD);
}

/*
 * Many shells wait for a child by waiting for SIGCHLD. A program with a timeout or other threads
 * may have more to do, and so may one that polls only its own pipes, as make -j does. That stays
 * idle, but its children are holders, so a stuck one leaves it in doubt.
 */
static void find_sigchld_senders(struct search *search, struct waiter *waiter)
{
    struct thread_facts *facts = &waiter->facts;
    const bool polls_itself = waiter->waker == WAKER_PEER && !waiter->holders.count;
    if (!(polls_itself ? catches_sigchld(facts) : waits_for_sigchld(search, facts)) ||
        !children_of(search, facts->pid)->count)
        return;
    find_children(search, waiter);
    if (!polls_itself && waiter->process_threads == 1 && !wait_has_timeout(facts))
        facts->kind = WAIT_CHILD;
}

static void find_vfork_child(struct search *search, struct waiter *waiter)
{
    const child_list *children = children_of(search, waiter->facts.pid);
    const struct process_id *youngest = NULL;
    vec_each (child, children)
        if (!youngest || child->start_ticks >= youngest->start_ticks)
            youngest = child;
    if (youngest)
        vec_push(&waiter->holders,
                 (struct holder){.pid = youngest->pid,
                                 .guess = children->count > 1 && waiter->process_threads > 1});
}

static void find_tracer(UNUSED struct search *search, struct waiter *waiter)
{
    struct task_stat traced, tracer;
    if (proc_read_status(waiter->facts.tid, 0, &traced) && traced.tracer &&
        proc_read_status(traced.tracer, 0, &tracer))
        vec_push(&waiter->holders, (struct holder){.pid = tracer.id.pid, .tid = traced.tracer});
}

/*
 * For now the holders are the processes that may have the lock: the one whose /proc file is being
 * read, or those that may share this one's memory. evidence_link_mmap_locks() narrows them down.
 */
static void find_lock_suspects(struct search *search, struct waiter *waiter)
{
    const char *number = waiter->path ? text_after(waiter->path, "/proc/") : NULL;
    uint64_t other;
    /* The files that list mounts have an m_start too, which waits for another lock. */
    if (number && text_after(text_base_name(number), "mount")) {
        waiter->facts.kind = WAIT_KERNEL;
        return;
    }
    if (number && scan_unsigned(&number, &other) && other <= INT32_MAX) {
        vec_push(&waiter->holders, (struct holder){.pid = (pid_t)other});
        return;
    }
    vec_push(&waiter->holders, (struct holder){.pid = waiter->facts.pid});
    vec_each (child, children_of(search, waiter->facts.pid))
        if (waiter->holders.count < MAX_HOLDERS)
            vec_push(&waiter->holders, (struct holder){.pid = child->pid, .guess = true});
}

/* Without the stack, a sleep in wait_woken could be anybody's, so the file has to tell. */
static void examine_unknown(struct search *search, struct waiter *waiter)
{
    idle_waits_recognize(search, waiter);
    if (waiter->facts.kind == WAIT_IDLE)
        find_sigchld_senders(search, waiter);
    if (waiter->facts.kind == WAIT_UNKNOWN && !waiter->stack && waiter->path &&
        *waiter->path == '/' &&
        wait_is_in_call(&waiter->facts, "read readv pread* write writev pwrite*"))
        find_mount(search, waiter);
}

void evidence_gather(struct search *search, struct waiter *waiter)
{
    static void (*const find_holders[WAIT_KINDS])(struct search *, struct waiter *) = {
        [WAIT_IDLE] = find_sigchld_senders,
        [WAIT_CHILD] = find_children,
        [WAIT_JOIN] = find_joined,
        [WAIT_PIPE_EMPTY] = find_other_end,
        [WAIT_PIPE_FULL] = find_other_end,
        [WAIT_MUTEX] = find_mutex_owner,
        [WAIT_FILE_LOCK] = find_lock_holders,
        [WAIT_VFORK] = find_vfork_child,
        [WAIT_FUSE] = find_mount,
        [WAIT_NFS] = find_mount,
        [WAIT_MMAP_LOCK] = find_lock_suspects,
        [WAIT_EXEC_LOCK] = find_lock_suspects,
        [WAIT_TRACED] = find_tracer,
        [WAIT_DISK] = find_mount,
        [WAIT_KERNEL] = find_mount,
        [WAIT_SMB] = find_mount,
        [WAIT_CEPH] = find_mount,
        [WAIT_9P] = find_mount,
        [WAIT_UNKNOWN] = examine_unknown,
    };
    const enum wait_kind kind = waiter->facts.kind;
    if (!find_holders[kind] || runtime_names_holder(&waiter->runtime))
        return;
    if (kind != WAIT_TRACED && kind != WAIT_IDLE)
        find_path(search, waiter);
    find_holders[kind](search, waiter);
    if (kind == WAIT_JOIN && waiter->facts.kind == WAIT_UNKNOWN)
        idle_waits_recognize(search, waiter);
    waiter->holds_mmap_lock = wait_holds_mmap_lock(&waiter->facts, waiter->stack);
}

void evidence_link_mmap_locks(struct search *search)
{
    struct wait_graph *graph = &search->analysis->graph;
    AUTO_MAP struct map mmap_holders = {0};
    AUTO_MAP struct map exec_holders = {0};
    vec_each (waiter, &graph->waiters) {
        if (waiter->holds_mmap_lock)
            map_put(&mmap_holders, (uint64_t)waiter->facts.pid)->pointer = waiter;
        if (waiter->facts.unreadable && waiter->facts.state == 'D')
            map_put(&exec_holders, (uint64_t)waiter->facts.pid)->pointer = waiter;
    }
    vec_each (waiter, &graph->waiters) {
        const enum wait_kind kind = waiter->facts.kind;
        if (kind != WAIT_MMAP_LOCK && kind != WAIT_EXEC_LOCK)
            continue;
        struct holder found = {0};
        vec_each (suspect, &waiter->holders) {
            const struct waiter *holder = map_get(
                kind == WAIT_MMAP_LOCK ? &mmap_holders : &exec_holders, (uint64_t)suspect->pid);
            if (holder && holder != waiter && !found.pid)
                found = (struct holder){.pid = holder->facts.pid,
                                        .tid = holder->facts.tid,
                                        .guess = suspect->guess || !holder->stack};
        }
        waiter->holders.count = 0;
        if (found.pid)
            vec_push(&waiter->holders, found);
    }
}
