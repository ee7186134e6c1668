/*
 * Which processes are stuck on a lock of their language runtime. Asking a runtime takes
 * milliseconds, so the processes take turns within a small share of the time. Only one that has a
 * thread on a futex is asked, and again only if it has run since or did not answer in time.
 */

#include "libcore/instruments/tasks/scanner_state.h"

/* Each nanosecond of this thread's is paid for by so many. The helper takes as much again. */
enum { COST_FACTOR = 2000, STUCK_COST_FACTOR = 200 };
/* So much may be spent in advance, as at the start. */
#define BURST_NS (60 * MILLISECOND_NS)
/* Files on a slow mount cost time but no CPU. */
#define LATEST_START_NS (300 * MILLISECOND_NS)
#define REST_NS (5 * SECOND_NS)
/* For a process that has no runtime yet, or has a file on a dead mount. */
#define LONG_REST_NS (300 * SECOND_NS)

static bool is_marked(const struct scanned *process)
{
    return process->stuck_state && process->stuck_state->lock_waiters.count;
}

static bool awaits_second_look(const struct scanned *process)
{
    return process->stuck_state && process->stuck_state->lock_check;
}

static void finish(struct scanned *process, struct lock_check *check)
{
    pid_list stuck = {0};
    const bool was_marked = is_marked(process);
    const bool has_known_futexes = lock_check_finish(check, &stuck);
    lock_check_free(check);
    process->due |= has_known_futexes && process->has_unknown_wait ? 1U << FIELDS_WAITS : 0;
    process->due |= !has_known_futexes && process->has_known_futexes ? 1U << FIELDS_WAITS : 0;
    process->has_known_futexes = has_known_futexes;
    if (!stuck.count && !process->stuck_state)
        return;
    struct stuck_state *stuck_state = stuck_state_of(process);
    vec_free(&stuck_state->lock_waiters);
    stuck_state->lock_waiters = stuck;
    stuck_state->lock_check = NULL;
    if (!was_marked)
        stuck_state->lock_waiters_since_ns = process->locks_checked_ns;
}

static void begin(struct scanner *scanner, struct scanned *process)
{
    const pid_t pid = process->id.pid;
    struct lock_check *check = lock_check_begin(&scanner->runtimes, pid, process->live_tid ?: pid);
    process->needs_lock_check = false;
    process->locks_checked_ns = scanner->now_ns;
    process->locks_due_ns = scanner->now_ns + (check ? REST_NS : LONG_REST_NS);
    process->has_known_futexes &= check != NULL;
    if (check && lock_check_needs_second_look(check))
        stuck_state_of(process)->lock_check = check;
    else if (check)
        finish(process, check);
    else if (process->stuck_state)
        process->stuck_state->lock_waiters.count = 0;
}

/* A mark must not outlast its cause, so a process that has one need not wait for its turn. */
static void look(struct scanner *scanner, struct scanned *process)
{
    const int64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    const size_t dead_files = scanner->runtimes.dead_files;
    if (awaits_second_look(process))
        finish(process, process->stuck_state->lock_check);
    else
        begin(scanner, process);
    const int64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    /* A look that ran out of time has settled nothing, and a deadlocked process will not run. */
    if (scanner->runtimes.failure) {
        process->needs_lock_check = true;
        process->locks_due_ns = scanner->now_ns + REST_NS;
    }
    if (scanner->runtimes.dead_files > dead_files)
        process->locks_due_ns = scanner->now_ns + LONG_REST_NS;
    if (is_marked(process))
        process->locks_due_ns =
            MAX(process->locks_due_ns, scanner->now_ns + cost_ns * STUCK_COST_FACTOR);
    else
        scanner->lock_checks_paid_ns =
            MAX(scanner->lock_checks_paid_ns, scanner->now_ns) + cost_ns * COST_FACTOR;
}

static bool is_due(const struct scanner *scanner, const struct scanned *process)
{
    return (process->has_futex_wait || is_marked(process)) &&
           (process->needs_lock_check || !process->locks_checked_ns) &&
           scanner->now_ns >= process->locks_due_ns && process->state != 'T' &&
           !(process->stuck_state && process->stuck_state->locked_since_ns) &&
           scanner_has_chosen(scanner, process);
}

/* Those that have waited longest go first. At the start those on the screen do, then the newest. */
static int compare_turns(const void *left, const void *right)
{
    const struct scanned *a = *(struct scanned *const *)left, *b = *(struct scanned *const *)right;
    return COMPARE(a->locks_due_ns, b->locks_due_ns) ?: COMPARE(b->listed, a->listed) ?: ORDER(b, a);
}

void runtime_locks_look_again(struct scanner *scanner)
{
    scanner->runtimes.files = &scanner->files;
    vec_each (item, &scanner->due_processes) {
        struct scanned *process = *item;
        if (!process->gone && awaits_second_look(process) &&
            scanner->request->kind != SCAN_TOUCH_UP &&
            scanner->now_ns - process->locks_checked_ns >= CONFIRM_NS)
            look(scanner, process);
    }
}

/* Otherwise a process keeps what is known of it, and stays due. */
static bool has_time(const struct scanner *scanner, int64_t latest_ns)
{
    return scanner->files.budget_ns > 0 && clock_now_ns() < latest_ns;
}

void runtime_locks_check(struct scanner *scanner)
{
    AUTO_VEC VEC(struct scanned *) queue = {0};
    if (scanner->request->kind == SCAN_TOUCH_UP)
        return;
    int64_t latest_ns = clock_now_ns() + LATEST_START_NS;
    vec_each (process, &scanner->processes) {
        process->needs_lock_check |= process->ran;
        if (process->gone || awaits_second_look(process) || !is_due(scanner, process))
            continue;
        if (!is_marked(process))
            vec_push(&queue, process);
        else if (has_time(scanner, latest_ns))
            look(scanner, process);
    }
    vec_sort(&queue, compare_turns);
    latest_ns = clock_now_ns() + LATEST_START_NS;
    vec_each (process, &queue)
        if (scanner->lock_checks_paid_ns - scanner->now_ns < BURST_NS * COST_FACTOR &&
            has_time(scanner, latest_ns))
            look(scanner, *process);
    runtime_reader_free(&scanner->runtimes);
}
