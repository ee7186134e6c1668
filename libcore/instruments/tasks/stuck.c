/*
 * Which processes are stuck. A thread is a suspect when it is found in a wait that is not idle, and
 * stuck when a later look finds that it has not run since. A thread can only come into a wait by
 * running, so a process whose clock stands still needs no second look at all.
 */

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/instruments/tasks/scanner_state.h"
#include "libcore/linux/proc/procfs.h"

enum { THREADS_AT_A_TIME = 512 };
/* How long a process that keeps running is left alone, for each of its threads. */
#define REST_PER_THREAD_NS (250 * MILLISECOND_NS)
#define VISIBLE_REST_PER_THREAD_NS (5 * MILLISECOND_NS)

struct stuck_state *stuck_state_of(struct scanned *process)
{
    return process->stuck_state
               ?: (process->stuck_state = alloc_zeroed(1, sizeof(struct stuck_state)));
}

void stuck_forget(struct scanned *process)
{
    if (!process->stuck_state)
        return;
    vec_free(&process->stuck_state->suspects);
    vec_free(&process->stuck_state->lock_waiters);
    lock_check_free(process->stuck_state->lock_check);
    free(process->stuck_state);
    process->stuck_state = NULL;
}

static const struct suspect_thread *find_suspect(const struct stuck_state *stuck_state, pid_t tid)
{
    _Static_assert(offsetof(struct suspect_thread, tid) == 0, "it is compared as a pid");
    if (!stuck_state || stuck_state->suspects.count == 0)
        return NULL;
    return bsearch(&tid, stuck_state->suspects.items, stuck_state->suspects.count,
                   sizeof(struct suspect_thread), proc_compare_pids);
}

static bool is_confirmed(const struct suspect_thread *suspect)
{
    return suspect->seen_ns - suspect->since_ns >=
           (suspect->kind == WAIT_PIPE_FULL ? SLOW_PIPE_NS : CONFIRM_NS);
}

static struct suspect_thread suspect_of(const struct scanner *scanner,
                                        const struct scanned *process,
                                        const struct thread_facts *facts)
{
    const struct suspect_thread *former = find_suspect(process->stuck_state, facts->tid);
    const bool continues = former && former->kind == facts->kind &&
                           (former->turns == facts->turns || wait_retries(facts->kind));
    return (struct suspect_thread){.tid = facts->tid,
                                   .kind = facts->kind,
                                   .turns = facts->turns,
                                   .since_ns = continues ? former->since_ns : scanner->now_ns,
                                   .seen_ns = scanner->now_ns};
}

static bool is_condition(struct scanner *scanner, const struct thread_facts *facts)
{
    char bytes[CONDITION_BYTES_BEFORE];
    return scanner->files.budget_ns == BLOCKED_TIME_BUDGET_NS &&
           thread_read_futex(&scanner->files, facts, sizeof bytes, bytes, sizeof bytes) &&
           wait_is_condition(facts, bytes);
}

/*
 * Whether a thread's wait is hidden, or is for a write or for a futex that may be a lock. Only a
 * few futexes are read, and none once a read has blocked, since command lines need that time more.
 */
static bool has_unknown_wait(struct scanner *scanner, const struct scanned *process,
                             const struct thread_facts *first, const struct thread_facts *end)
{
    enum { MAX_CONDITIONS = 8 };
    const bool knows_futexes =
        process->has_known_futexes && (!(process->ran || process->needs_lock_check) ||
                                       scanner->now_ns - process->locks_checked_ns < MAX_LAG_NS);
    AUTO_MAP struct map conditions = {0};
    for (const struct thread_facts *facts = first; facts < end; facts++) {
        if (facts->kind != WAIT_UNKNOWN)
            continue;
        if (facts->denied || !*facts->wait_channel || wait_is_write(facts))
            return true;
        if (!knows_futexes && wait_is_futex_wait(facts) && !wait_has_timeout(facts) &&
            !map_put(&conditions, facts->position.arguments[0])->number++ &&
            (conditions.count > MAX_CONDITIONS || !is_condition(scanner, facts)))
            return true;
    }
    return false;
}

/* A thread that could not be read looks like one that has gone. */
static bool is_incomplete(const struct thread_facts *first, const struct thread_facts *end)
{
    bool lacks_thread = first == end;
    for (const struct thread_facts *facts = first; facts < end; facts++)
        lacks_thread |= !facts->state || (facts->kind == WAIT_UNKNOWN && !*facts->wait_channel);
    return lacks_thread && shortage_noted();
}

static void send_waits(struct scanner *scanner, struct scanned *process, const char *channel)
{
    fields_add_channel(&scanner->fields, channel);
    snapshot_number(&scanner->fields, TASK_WAIT_UNKNOWN, process->has_unknown_wait);
    scanner_send(scanner, process, FIELDS_WAITS);
}

/* With `whole`, these are all its threads; otherwise its suspects and its main thread. */
static void take_facts(struct scanner *scanner, struct scanned *process,
                       const struct thread_facts *first, const struct thread_facts *end, bool whole)
{
    __typeof__(process->stuck_state->suspects) suspects = {0};
    uint32_t disk_sleepers = 0;
    const char *channel = "";
    if (is_incomplete(first, end)) {
        process->has_unknown_wait = true;
        send_waits(scanner, process, channel);
        return;
    }
    process->has_futex_wait &= !whole;
    for (const struct thread_facts *facts = first; facts < end; facts++) {
        disk_sleepers += facts->state == 'D';
        process->has_futex_wait |= wait_is_futex_wait(facts);
        if (wait_can_be_stuck(facts->kind))
            vec_push(&suspects, suspect_of(scanner, process, facts));
        if (facts->tid == (process->live_tid ?: process->id.pid))
            channel = facts->wait_channel;
    }
    vec_sort(&suspects, proc_compare_pids);
    if (suspects.count || process->stuck_state) {
        struct stuck_state *stuck_state = stuck_state_of(process);
        vec_free(&stuck_state->suspects);
        stuck_state->suspects = suspects;
        stuck_state->disk_sleepers = disk_sleepers;
    }
    const uint16_t still_due = whole ? 0 : process->due & 1U << FIELDS_WAITS;
    if (whole) {
        process->inspected_ns = scanner->now_ns;
        process->has_unknown_wait = has_unknown_wait(scanner, process, first, end);
    }
    send_waits(scanner, process, channel);
    process->due |= still_due;
}

struct inspection {
    struct scanned *process;
    size_t end; /* of its threads in the batch */
    bool whole;
};

struct batch {
    facts_list threads;
    VEC(struct inspection) inspections;
};

static void run_batch(struct scanner *scanner, struct batch *batch)
{
    vec_reserve(&batch->threads, 1);
    thread_facts_read(&scanner->files, &batch->threads, false);
    size_t first = 0;
    vec_each (inspection, &batch->inspections) {
        take_facts(scanner, inspection->process, &batch->threads.items[first],
                   &batch->threads.items[inspection->end], inspection->whole);
        first = inspection->end;
    }
    batch->threads.count = batch->inspections.count = 0;
}

/* The look after the one that finds a suspect confirms it, so two intervals count as lag. */
static bool has_rested(const struct scanner *scanner, const struct scanned *process)
{
    const int64_t rest_ns = (process->visible ? VISIBLE_REST_PER_THREAD_NS : REST_PER_THREAD_NS) *
                            (process->threads - 1);
    const int64_t longest_ns = MAX_LAG_NS - 2 * scanner->request->interval_ns;
    return !process->inspected_ns || scanner->request->all_visible ||
           scanner->now_ns - process->inspected_ns >= MIN(rest_ns, longest_ns);
}

static void add_to_batch(struct batch *batch, struct scanned *process, bool whole)
{
    const pid_t pid = process->id.pid;
    if (!whole) {
        const pid_t main = process->live_tid ?: pid;
        if (!find_suspect(process->stuck_state, main))
            vec_push(&batch->threads, (struct thread_facts){.pid = pid, .tid = main});
        for (size_t i = 0; process->stuck_state && i < process->stuck_state->suspects.count; i++)
            vec_push(&batch->threads,
                     (struct thread_facts){.pid = pid,
                                           .tid = process->stuck_state->suspects.items[i].tid});
    } else if (has_only_main_thread(process)) {
        vec_push(&batch->threads,
                 (struct thread_facts){.pid = pid, .tid = pid, .state = process->state});
    } else {
        thread_facts_list(&batch->threads, pid);
    }
    vec_push(&batch->inspections,
             (struct inspection){.process = process, .end = batch->threads.count, .whole = whole});
}

void stuck_inspect(struct scanner *scanner)
{
    const bool is_refresh = scanner->request->kind != SCAN_TOUCH_UP;
    struct batch batch = {0};
    vec_each (item, &scanner->due_processes) {
        struct scanned *process = *item;
        if (process->gone || !process->announced)
            continue;
        const bool has_suspects = process->stuck_state && process->stuck_state->suspects.count;
        if (fields_are_due(process, FIELDS_WAITS) && has_rested(scanner, process))
            add_to_batch(&batch, process, true);
        else if ((has_suspects || process->visible) && is_refresh && process->ran)
            add_to_batch(&batch, process, false);
        else if (has_suspects && is_refresh)
            vec_each (suspect, &process->stuck_state->suspects)
                suspect->seen_ns = scanner->now_ns;
        if (batch.threads.count >= THREADS_AT_A_TIME)
            run_batch(scanner, &batch);
    }
    run_batch(scanner, &batch);
    vec_free(&batch.threads);
    vec_free(&batch.inspections);
}

static bool is_locked(const struct stuck_state *stuck_state)
{
    return stuck_state->locked_since_ns &&
           stuck_state->tried_ns - stuck_state->locked_since_ns >= CONFIRM_NS;
}

bool stuck_note_read(struct scanner *scanner, struct scanned *process,
                     const struct read_result *result)
{
    if (!result->blocked) {
        if (process->stuck_state)
            process->stuck_state->locked_since_ns = 0;
        return true;
    }
    /* A read may also be slow because the page has to come from swap. */
    struct stuck_state *stuck_state = stuck_state_of(process);
    const char *lock = read_result_lock(result);
    stuck_state->lock = !lock                      ? WAIT_IDLE
                        : text_after(lock, "exec") ? WAIT_EXEC_LOCK
                                                   : WAIT_MMAP_LOCK;
    stuck_state->locked_since_ns = stuck_state->locked_since_ns ?: scanner->now_ns;
    stuck_state->tried_ns = scanner->now_ns;
    return is_locked(stuck_state);
}

static void add_verdict(struct buffer *fields, enum wait_kind kind, int64_t since_ns)
{
    if (wait_can_be_stuck(kind)) {
        snapshot_number(fields, TASK_STUCK_KIND, kind);
        snapshot_number(fields, TASK_STUCK_SINCE_NS, (uint64_t)since_ns);
    } else {
        snapshot_unknown(fields, TASK_STUCK_KIND);
        snapshot_unknown(fields, TASK_STUCK_SINCE_NS);
    }
}

void stuck_add_thread(struct scanner *scanner, const struct scanned *process, pid_t tid)
{
    const struct stuck_state *stuck_state = process->stuck_state;
    const struct suspect_thread *suspect = find_suspect(stuck_state, tid);
    if (suspect && is_confirmed(suspect))
        add_verdict(&scanner->fields, suspect->kind, suspect->since_ns);
    else if (stuck_state && pid_list_has(&stuck_state->lock_waiters, tid))
        add_verdict(&scanner->fields, WAIT_RUNTIME_LOCK, stuck_state->lock_waiters_since_ns);
    else
        add_verdict(&scanner->fields, WAIT_IDLE, 0);
}

/* A held lock is named before the waits, since it is what makes other tools hang. */
static void report(struct scanner *scanner, struct scanned *process)
{
    const struct stuck_state *stuck_state = process->stuck_state;
    const struct suspect_thread *oldest = NULL;
    uint64_t stuck_threads = vec_sum(tid, &stuck_state->lock_waiters, *tid != 0);
    vec_each (suspect, &stuck_state->suspects) {
        stuck_threads += is_confirmed(suspect);
        if (is_confirmed(suspect) && (!oldest || suspect->since_ns < oldest->since_ns))
            oldest = suspect;
    }
    if (is_locked(stuck_state) && wait_can_be_stuck(stuck_state->lock))
        add_verdict(&scanner->fields, stuck_state->lock, stuck_state->locked_since_ns);
    else if (!oldest && stuck_state->lock_waiters.count)
        add_verdict(&scanner->fields, WAIT_RUNTIME_LOCK, stuck_state->lock_waiters_since_ns);
    else
        add_verdict(&scanner->fields, oldest ? oldest->kind : WAIT_IDLE,
                    oldest ? oldest->since_ns : 0);
    snapshot_number(&scanner->fields, TASK_STUCK_THREADS, stuck_threads);
    snapshot_number(&scanner->fields, TASK_DISK_SLEEPERS, stuck_state->disk_sleepers);

    const uint32_t before = process->hashes[FIELDS_STUCK];
    scanner_send(scanner, process, FIELDS_STUCK);
    process->due |= before != process->hashes[FIELDS_STUCK] ? 1U << FIELDS_THREADS : 0;
    if (!stuck_state->suspects.count && !stuck_state->locked_since_ns && !stuck_state->lock_check &&
        !stuck_state->lock_waiters.count)
        stuck_forget(process);
}

void stuck_report(struct scanner *scanner)
{
    vec_each (item, &scanner->due_processes) {
        struct scanned *process = *item;
        if (process->stuck_state && !process->gone)
            report(scanner, process);
    }
}
