#include "libcore/instruments/waits/report/why_words.h"

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/base/vec_index.h"
#include "libcore/instruments/waits/model/wait_kinds.h"

enum { MAX_NAMED = 4 };

/*
 * In these, %o is the object of the wait, %p the waiter's process, %h its holders, and [...] a part
 * that is left out unless there are holders. %? is "probably" if the holder was inferred. After
 * "is" and "waits" comes the plural, as in "is|are".
 */
static const struct wording {
    const char *headline, *description;
} wordings[WAIT_KINDS] = {
    [WAIT_RUNNING] = {NULL, "is|are running"},
    [WAIT_IDLE] = {NULL, "is|are idle[, and open to input from %h]"},
    [WAIT_CHILD] = {"A child of %p does not exit", "waits|wait for a child to exit[: %h]"},
    [WAIT_JOIN] = {"A thread of %p does not end", "waits|wait for the end of a thread[: %h]"},
    [WAIT_PIPE_EMPTY] = {"Nothing is written to %o",
                         "waits|wait for the other end of %o[, which is with %h]"},
    [WAIT_PIPE_FULL] =
        {"Nothing is being taken from %o, which is full[; its reading end is with %h]",
         "waits|wait to write to %o, which is full[ and is read by %h]"},
    [WAIT_MUTEX] = {"A mutex in %p is not released[; it is held by %h]",
                    "waits|wait for the mutex at %o[, held by %h]"},
    [WAIT_FILE_LOCK] = {"The lock on %o is not released[; it is held by %h]",
                        "waits|wait for a lock on %o[, held by %h]"},
    [WAIT_VFORK] = {"The vfork child of %p neither execs nor exits[; it is %h]",
                    "waits|wait in vfork for a child to exec or exit[: %h]"},
    [WAIT_FUSE] = {"The FUSE mount %o does not answer[; it is served by %h]",
                   "waits|wait for the FUSE mount %o"},
    [WAIT_NFS] = {"The NFS mount %o does not answer, or only slowly",
                  "waits|wait for the NFS mount %o"},
    [WAIT_MMAP_LOCK] = {"An mmap lock that %p needs is not released[; it is held by %h]",
                        "waits|wait for an mmap lock[, held by %h]"},
    [WAIT_EXEC_LOCK] = {"An exec that %p waits for does not finish[; it is that of %h]",
                        "waits|wait for an exec to finish[: that of %h]"},
    [WAIT_STOPPED] = {"A signal has stopped %p; kill -CONT lets it go on", "is|are stopped"},
    [WAIT_TRACED] = {"A debugger or tracer has stopped %p[: %h]",
                     "is|are stopped by a tracer[: %h]"},
    [WAIT_FROZEN] = {"The cgroup %o is frozen", "is|are frozen"},
    [WAIT_DISK] = {"Disk I/O does not complete, or only slowly", "waits|wait for the disk"},
    [WAIT_RECLAIM] = {"Memory is short, and the kernel is reclaiming some",
                      "waits|wait for memory to be reclaimed"},
    [WAIT_MEMORY_LIMIT] = {"The cgroup %o is at its memory limit",
                           "is|are held back by the memory limit of cgroup %o"},
    [WAIT_CPU_LIMIT] = {"The cgroup %o has used up its CPU quota",
                        "is|are throttled by the CPU limit of cgroup %o"},
    [WAIT_KERNEL] = {"An uninterruptible wait in the kernel does not end; its cause is not known",
                     "waits|wait uninterruptibly in the kernel"},
    [WAIT_SMB] = {"The SMB mount %o does not answer, or only slowly",
                  "waits|wait for the SMB mount %o"},
    [WAIT_CEPH] = {"The Ceph mount %o does not answer", "waits|wait for the Ceph mount %o"},
    [WAIT_9P] = {"The 9p mount %o does not answer", "waits|wait for the 9p mount %o"},
    [WAIT_RUNTIME_LOCK] = {"A lock in %p is not released, because its owner has ended",
                           "waits|wait for %o[, %?held by %h]"},
};

/* For an unknown wait: its description, and fewer words for the headline. */
static const struct wording details[DETAILS] = {
    [DETAIL_NONE] = {"is|are in an unknown wait",
                     "is|are in a wait that may or may not end[, for input from %h]"},
    [DETAIL_SEMAPHORE] = {"waits|wait on a semaphore, which may or may not be posted",
                          "waits|wait on a semaphore"},
    [DETAIL_CONDITION] = {"waits|wait on a condition variable, and no thread is left to signal it",
                          "waits|wait on a condition variable"},
    [DETAIL_PARKED] = {"is|are parked, which may be a sleep, a wait for work or a wait for a lock",
                       "is|are parked on a condition variable"},
    [DETAIL_WRITE] = {"has|have output that may be waiting for a reader",
                      "has|have output that may be waiting for a reader"},
    [DETAIL_CYCLE] = {"waits|wait for input, and all who could send it are waiting too",
                      "waits|wait for input[ from %h]"},
};

static void add_process(struct buffer *out, const struct waiter *waiter)
{
    buffer_printf(out, "process %d (%s)", waiter->facts.pid, waiter->process_name);
}

static void add_thread(struct buffer *out, const struct waiter *waiter)
{
    if (waiter->process_threads > 1)
        buffer_printf(out, "thread %d (%s) of ", waiter->facts.tid, waiter_thread_name(waiter));
    add_process(out, waiter);
}

static void add_runtime_lock(struct buffer *out, const struct runtime_facts *runtime)
{
    buffer_printf(out, "the %s", runtime->lock_type ?: "lock");
    if (runtime->lock_address)
        buffer_printf(out, " at 0x%" PRIx64, runtime->lock_address);
    buffer_add_text(out, runtime->has_timeout ? " with a timeout" : "");
}

static void add_object(struct buffer *out, const struct waiter *waiter)
{
    const enum wait_kind kind = waiter->facts.kind;
    if (kind == WAIT_MUTEX)
        buffer_printf(out, "0x%" PRIx64, waiter->facts.position.arguments[0]);
    else if (kind == WAIT_RUNTIME_LOCK)
        add_runtime_lock(out, &waiter->runtime);
    else if (wait_is_for_mount(kind))
        buffer_add_text(out, waiter->mount ?: "that it uses");
    else if (kind == WAIT_FROZEN || kind == WAIT_MEMORY_LIMIT || kind == WAIT_CPU_LIMIT)
        buffer_add_text(out, waiter->cgroup ?: "that it is in");
    else
        buffer_add_text(out, waiter->path ?: kind == WAIT_FILE_LOCK ? "a file" : "a pipe");
}

static void add_activity(struct buffer *out, const struct waiter *waiter, bool is_stuck)
{
    const char *call = wait_call(&waiter->facts)->name;
    if (waiter->stuck)
        buffer_add_text(out, is_stuck ? ", which is stuck too" : ", which is stuck");
    else if (waiter->facts.kind == WAIT_RUNNING)
        buffer_add_text(out, ", which is running");
    else if (waiter->facts.kind == WAIT_RUNTIME_LOCK)
        buffer_add_text(out, ", which waits for a lock");
    else if (call || *waiter->facts.wait_channel)
        buffer_printf(out, ", which sleeps in %s", call ?: waiter->facts.wait_channel);
}

static void add_holder(struct buffer *out, const struct holder *holder)
{
    if (!holder->waiter)
        buffer_printf(out, "%s %d, which has exited or is hidden",
                      holder->tid ? "thread" : "process",
                      holder->tid ? abs(holder->tid) : holder->pid);
    else if (holder->tid)
        add_thread(out, holder->waiter);
    else
        add_process(out, holder->waiter);
}

static void add_holders(struct buffer *out, const struct waiter *waiter)
{
    const size_t count = waiter->holders.count;
    for (size_t i = 0; i < MIN(count, MAX_NAMED); i++) {
        buffer_add_text(out, i == 0 ? "" : i + 1 == count ? " and " : ", ");
        add_holder(out, &waiter->holders.items[i]);
        if (waiter->holders.items[i].guess && !waiter->runtime.is_owner_inferred)
            buffer_add_text(out, " (a guess)");
    }
    if (count == 1 && waiter->holders.items[0].waiter && !waiter->has_new_owner)
        add_activity(out, waiter->holders.items[0].waiter, waiter->stuck);
    if (count > MAX_NAMED)
        buffer_printf(out, " and %zu more", count - MAX_NAMED);
}

static void add_placeholder(struct buffer *out, char letter, const struct waiter *waiter)
{
    if (letter == '?')
        buffer_add_text(out, waiter->runtime.is_owner_inferred ? "probably " : "");
    else
        (letter == 'o' ? add_object : letter == 'p' ? add_process : add_holders)(out, waiter);
}

static void add_wording(struct buffer *out, const char *wording, const struct waiter *waiter)
{
    for (const char *next = wording; *next; next++) {
        if (*next == '[' && waiter->holders.count == 0)
            next = strchr(next, ']');
        else if (*next == '%')
            add_placeholder(out, *++next, waiter);
        else if (*next != '[' && *next != ']')
            buffer_add_char(out, *next);
    }
}

/* `wording` starts with a verb and its plural. */
static void add_predicate(struct buffer *out, const char *wording, size_t count,
                          const struct waiter *waiter)
{
    const char *bar = strchr(wording, '|'), *rest = strchr(wording, ' ');
    if (count == 1)
        buffer_add(out, wording, (size_t)(bar - wording));
    add_wording(out, count == 1 ? rest : bar + 1, waiter);
}

static const char *summary_of(const struct waiter *waiter)
{
    const enum wait_kind kind = waiter->facts.kind;
    if (kind == WAIT_RUNTIME_LOCK && (waiter->steady || !waiter->moving))
        return "waits|wait for a lock";
    if (kind == WAIT_RUNNING || waiter->moving)
        return "runs|run at times";
    if (kind == WAIT_UNKNOWN)
        return details[waiter->detail].headline;
    if (kind == WAIT_IDLE)
        return "is|are idle";
    return kind == WAIT_CHILD        ? "waits|wait for a child"
           : kind == WAIT_JOIN       ? "waits|wait for another thread to end"
           : kind == WAIT_PIPE_EMPTY ? "waits|wait for input from a pipe"
                                     : "waits|wait for a moment";
}

/* As in ": 6 threads are idle and 1 waits on a semaphore". */
static void add_thread_counts(struct buffer *out, const struct finding *finding)
{
    struct count {
        const char *summary;
        size_t threads;
    };
    AUTO_VEC VEC(struct count) counts = {0};
    AUTO_MAP struct map places = {0};
    const struct waiter *root = finding->root;
    vec_each (group, &finding->groups) {
        vec_each (member, &group->members) {
            const char *summary = summary_of(*member);
            if ((*member)->facts.pid == root->facts.pid && !(*member)->tasks.count)
                vec_find_or_add(&counts, &places, (uintptr_t)summary,
                                (struct count){.summary = summary})
                    ->threads++;
        }
    }
    for (size_t i = 0; i < counts.count; i++) {
        const size_t threads = counts.items[i].threads;
        buffer_add_text(out, i ? "; " : ": ");
        if (root->process_threads == 1)
            buffer_add_text(out, "it ");
        else
            buffer_printf(out, "%zu %s", threads, i ? "" : threads == 1 ? "thread " : "threads ");
        add_predicate(out, counts.items[i].summary, threads, root);
    }
}

/* Of the root's process, the tasks that have not moved. The count is 0 if there are none. */
static struct task_facts count_steady_tasks(const struct finding *finding)
{
    struct task_facts all = {0};
    vec_each (group, &finding->groups) {
        const struct waiter *first = group->members.items[0];
        if (first->tasks.count && first->steady && first->facts.pid == finding->root->facts.pid &&
            !(finding->stuck && first->runtime.may_last))
            all = (struct task_facts){.noun = first->tasks.noun,
                                      .count = all.count + first->tasks.count};
    }
    return all;
}

/* A cycle takes two locks. */
static void add_stuck_tasks(struct buffer *out, const struct finding *finding)
{
    const struct task_facts tasks = count_steady_tasks(finding);
    const bool has_several_locks = vec_any(
        group, &finding->groups,
        group->members.items[0]->tasks.count && !group->members.items[0]->runtime.may_last &&
            group->members.items[0]->runtime.lock_address != finding->root->runtime.lock_address);
    buffer_printf(out, "%s%zu %s%s of ", has_several_locks ? "Probably a deadlock: " : "",
                  tasks.count, tasks.noun, plural(tasks.count));
    add_process(out, finding->root);
    buffer_add_text(out, has_several_locks ? " wait for locks, and none has"
                         : tasks.count > 1 ? " wait for a lock, and none has"
                                           : " waits for a lock, and has not");
    buffer_add_text(out, " moved between two looks");
}

static void add_warning(struct buffer *out, const struct finding *finding)
{
    const struct waiter *root = finding->root;
    buffer_add_text(out, root->facts.denied ? "Without more privilege it cannot be told whether "
                                            : "ptop cannot tell whether ");
    add_process(out, root);
    buffer_add_text(out, " is stuck");
    if (root->facts.denied)
        return;
    add_thread_counts(out, finding);
    const struct task_facts tasks = count_steady_tasks(finding);
    if (tasks.count) {
        buffer_printf(out, "; %zu %s%s ", tasks.count, tasks.noun, plural(tasks.count));
        add_predicate(out, "is|are blocked", tasks.count, root);
    }
    buffer_printf(out, ". For the stacks, run sample %d", root->facts.pid);
}

static void add_not_stuck(struct buffer *out, const struct finding *finding)
{
    const struct waiter *root = finding->root, *descendant = finding->stuck_descendant;
    buffer_printf(out, "Process %d (%s) is not stuck", root->facts.pid, root->process_name);
    if (!descendant)
        return;
    buffer_add_text(out, ", but it waits for ");
    add_process(out, descendant);
    buffer_printf(out, ", which is blocked (%s)", wait_kind_label(descendant->facts.kind));
}

void why_add_headline(struct buffer *out, const struct finding *finding)
{
    const struct waiter *root = finding->root;
    if (finding->is_uncertain) {
        add_warning(out, finding);
    } else if (!finding->stuck) {
        add_not_stuck(out, finding);
    } else if (finding->deadlock && finding->cycle_length == 1) {
        buffer_add_text(out, "Deadlock: ");
        add_thread(out, root);
        buffer_add_text(out, " waits for itself");
    } else if (finding->deadlock) {
        buffer_printf(out, "Deadlock: %zu threads wait for each other, starting in ",
                      finding->cycle_length);
        add_process(out, root);
    } else if (root->tasks.count) {
        add_stuck_tasks(out, finding);
    } else {
        add_wording(out, wordings[root->facts.kind].headline, root);
    }
    buffer_add_text(out, finding->guess ? ". This is a guess" : "");
    if (finding->guess && root->may_be_slow)
        buffer_add_text(out, root->tasks.count ? ": no owner is recorded, and it may only be slow"
                                               : ": the reader may only be slow");
    buffer_add_char(out, '.');
}

static void add_members(struct buffer *out, const struct wait_group *group)
{
    const size_t count = group->members.count;
    const struct waiter *first = group->members.items[0], *last = group->members.items[count - 1];
    if (count == 1) {
        add_thread(out, first);
        return;
    }
    const bool one_process = first->facts.pid == last->facts.pid;
    buffer_printf(out, "%zu threads of ", count);
    if (one_process)
        add_process(out, first);
    else
        buffer_printf(out, "processes called %s", first->process_name);
    for (size_t i = 0; i < MIN(count, MAX_NAMED); i++) {
        const struct waiter *member = group->members.items[i];
        buffer_printf(out, "%s%d%s%s", i ? ", " : " [", member->facts.tid, one_process ? " " : "",
                      one_process ? waiter_thread_name(member) : "");
    }
    buffer_add_text(out, count > MAX_NAMED ? ", ...]" : "]");
}

static const char *description_of(const struct waiter *waiter)
{
    if (waiter->facts.kind == WAIT_UNKNOWN && waiter->moving)
        return "sleeps|sleep, with runs in between";
    if (waiter->facts.kind == WAIT_UNKNOWN && waiter->facts.denied)
        return "is|are asleep, and we may not see on what";
    return waiter->facts.kind == WAIT_UNKNOWN ? details[waiter->detail].description
                                              : wordings[waiter->facts.kind].description;
}

/* As in "goroutine 7 of process 3 (a)", or "2 goroutines of process 3 (a) [7, 8]". */
static void add_tasks(struct buffer *out, const struct waiter *waiter)
{
    const struct task_facts *tasks = &waiter->tasks;
    if (tasks->count == 1)
        buffer_printf(out, "%s %" PRIu64 " of ", tasks->noun, *tasks->ids);
    else
        buffer_printf(out, "%zu %ss of ", tasks->count, tasks->noun);
    add_process(out, waiter);
    if (tasks->count == 1)
        return;
    for (size_t i = 0; i < MIN(tasks->count, NAMED_TASK_IDS); i++)
        buffer_printf(out, "%s%" PRIu64, i ? ", " : " [", tasks->ids[i]);
    buffer_add_text(out, tasks->count > NAMED_TASK_IDS ? ", ...]" : "]");
}

/* What there is to say of a runtime's lock, apart from its owner. */
static const char *describe_lock_progress(const struct waiter *waiter)
{
    if (waiter->facts.kind != WAIT_RUNTIME_LOCK || waiter->runtime.has_timeout ||
        (waiter->runtime.may_last && waiter->moving))
        return "";
    if (waiter->runtime.has_owner_ended)
        return " Its owner has ended, or was left behind by a fork.";
    if (waiter->has_new_owner)
        return " The lock has changed hands between the two looks.";
    if (waiter->moving && !waiter->steady)
        return " The thread has run between the two looks, so it may have had the lock.";
    if (waiter->tasks.count && waiter->steady)
        return waiter->tasks.count == 1 ? " It has not moved between the two looks."
                                        : " None has moved between the two looks.";
    return waiter->holders.count || waiter->tasks.count ? "" : " Its owner is not known.";
}

void why_add_description(struct buffer *out, const struct wait_group *group)
{
    const struct waiter *first = group->members.items[0];
    if (first->tasks.count)
        add_tasks(out, first);
    else
        add_members(out, group);
    buffer_add_char(out, ' ');
    add_predicate(out, description_of(first), first->tasks.count ?: group->members.count, first);
    buffer_add_text(out, first->mount_is_guess ? " (a guess: it is the only one)." : ".");
    buffer_add_text(out, describe_lock_progress(first));
    if (first->facts.unreadable && first->facts.state == 'D')
        buffer_add_text(out, " It is in the middle of an exec and holds its exec lock.");
    if (first->holds_mmap_lock)
        buffer_printf(out,
                      " It %sholds the process's mmap lock meanwhile, so whatever reads that "
                      "process's command line or maps, such as ps, hangs.",
                      first->stack ? "" : "probably ");
}

static bool is_left_out(const struct waiter *waiter)
{
    return waiter->runtime.answer == ANSWER_LEFT_OUT;
}

static bool is_unjudged(const struct waiter *waiter)
{
    const enum wait_kind kind = waiter->facts.kind;
    return waiter->is_uncertain && !waiter->facts.denied && !is_left_out(waiter) &&
           (kind == WAIT_UNKNOWN || kind == WAIT_RUNTIME_LOCK || waiter->holds_other_end);
}

/* Adds a note that names the processes with such a waiter, if there are any. */
static void add_process_note(struct why_notes *notes, const struct wait_graph *graph,
                             bool (*is_wanted)(const struct waiter *), const char *start,
                             const char *end)
{
    AUTO_MAP struct map pids = {0};
    AUTO_BUFFER struct buffer text = {0};
    vec_each (waiter, &graph->waiters) {
        if (is_wanted(waiter) && !map_put(&pids, (uint64_t)waiter->facts.pid)->number++ &&
            pids.count <= MAX_NAMED) {
            buffer_add_text(&text, pids.count == 1 ? start : ", ");
            add_process(&text, waiter);
        }
    }
    if (!pids.count)
        return;
    if (pids.count > MAX_NAMED)
        buffer_printf(&text, " and %zu more", pids.count - MAX_NAMED);
    buffer_add_text(&text, end);
    vec_push(&notes->items, intern_text(&notes->texts, buffer_text(&text)));
    notes->has_unjudged = true;
}

void why_notes_free(struct why_notes *notes)
{
    vec_free(&notes->items);
    intern_free(&notes->texts);
}

struct why_notes why_list_notes(const struct wait_analysis *analysis)
{
    struct why_notes notes = {0};
    const bool is_machine = !analysis->target.id.pid;
    if (is_machine)
        add_process_note(
            &notes, &analysis->graph, is_unjudged,
            "ptop cannot tell whether these are stuck: ", ". ptop --why PID shows their waits.");
    add_process_note(&notes, &analysis->graph, is_left_out,
                     "There was no time to finish looking for the locks of a language runtime in ",
                     is_machine ? ". ptop --why PID takes more time for one." : ".");
    vec_each (notice, &analysis->notices)
        vec_push(&notes.items, *notice);
    if (analysis->lacks_details)
        vec_push(&notes.items,
                 "Of processes that are not yours to look into, only the state and wchan "
                 "can be seen, or less. Root would add their calls, paths, mutex owners "
                 "and the holders of locks and pipes.");
    if (analysis->lacks_stacks)
        vec_push(&notes.items, "Root would add the kernel's stacks.");
    if (analysis->lacks_helper)
        vec_push(&notes.items, "No helper process could be started, so mutexes were not examined.");
    return notes;
}
