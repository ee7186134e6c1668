#include "tools/cli/exit_scans.h"

#include "libcore/base/clock.h"
#include "libcore/collect/procfs.h"
#include "libcore/tables/heap/descendants_report.h"

/* For the calls that wait when the command has ended. A daemon's may never stop coming. */
#define DRAIN_TIMEOUT_NS (2 * SECOND_NS)

enum { MOST_NOTES = 20 };

static struct exit_scans *scans_of(struct supervisor *supervisor)
{
    return CONTAINER_OF(supervisor, struct exit_scans, supervisor);
}

static void account(struct exit_scans *scans, struct heap_scan *scan, enum descendant_state state)
{
    struct descendant *descendant = descendants_enter(&scans->descendants, &scan->process);
    descendant->state = scan->error.kind ? DESCENDANT_EXPLAINED : state;
    descendant->are_leaks_unsure = scan->are_leaks_unsure;
    if (scan->error.kind)
        vec_push(&scans->failures, scan->error);
    else
        descendant->leaked = scans->report(scans->supervisor.run, scan, false);
    heap_scan_free(scan);
}

static void take_exit_scan(void *owner, void *result)
{
    struct exit_scans *scans = owner;
    struct heap_scan *scan = result;
    const bool is_command = scan->process.id.pid == scans->supervisor.pid;
    if (scan->error.kind && (is_command || scan->error.kind != ERROR_GONE))
        scans->error = scan->error;
    if (is_command) {
        heap_scan_free(scans->command_scan);
        scans->command_scan = scan;
    } else {
        account(scans, scan, DESCENDANT_SCANNED);
    }
    scans->is_scanning = false;
    warden_dismiss(scans->supervisor.warden);
}

static void take_survivor_scan(void *owner, void *result)
{
    struct exit_scans *scans = owner;
    struct heap_scan *scan = result;
    DOUBT(scan, "it has outlived the command, so what it leaks from now on is missed");
    account(scans, scan, DESCENDANT_SURVIVED);
    scans->is_scanning = false;
}

static void start_scan(struct exit_scans *scans, const struct process_label *process,
                       uint64_t main_end, void (*receive)(void *owner, void *scan))
{
    const struct scan_wishes wishes = {
        .finds_leaks = true,
        .main_end = main_end,
        .keeps_unused_stacks = descendants_enter(&scans->descendants, process)->is_fork};
    errand_stop(scans->errand);
    scans->errand =
        heap_scanner_start(scans->supervisor.run->loop, process, wishes, receive, scans);
    scans->is_scanning = true;
    errand_ask(scans->errand, NULL, 0);
}

/* One that it leaves behind may not have run yet, or may be unable to call. */
static void enter_children(struct exit_scans *scans, pid_t parent)
{
    pid_list children = {0};
    proc_add_children(parent, &children);
    vec_each (child, &children) {
        AUTO_TARGETS struct target_list targets = {0};
        if (targets_open(&targets, (struct process_id){.pid = *child}, &(struct error){0}))
            descendants_enter(&scans->descendants, &targets.items.items->process);
    }
    vec_free(&children);
}

static bool scan_at_exit(struct supervisor *supervisor, const struct process_label *process,
                         bool is_dying)
{
    struct exit_scans *scans = scans_of(supervisor);
    scans->has_misuse |= is_dying;
    if (is_dying || (scans->skips_descendants && process->id.pid != supervisor->pid))
        return false;
    if (!scans->skips_descendants)
        enter_children(scans, process->id.pid);
    start_scan(scans, process, supervisor->message.address, take_exit_scan);
    return true;
}

/* A parent in another PID namespace knows its child by a pid that means nothing to us. */
static void hear(struct supervisor *supervisor, const struct process_label *process)
{
    struct descendants *descendants = &scans_of(supervisor)->descendants;
    const struct ledger_message *message = &supervisor->message;
    const pid_t pid = process->id.pid;
    if (message->reason == LEDGER_STARTED || message->reason == LEDGER_FORKED)
        descendants_enter(descendants, process)->is_fork = message->reason == LEDGER_FORKED;
    else if (message->reason == LEDGER_LEAVES_VFORK)
        descendants_enter(descendants, process)->state = DESCENDANT_WITHOUT_HEAP;
    else if (proc_innermost_id(pid, pid) == pid)
        descendants_reap(descendants, process, (pid_t)message->address, (int)message->block);
}

/* Runs the loop until no scan is under way and, before the deadline, no call waits either. */
static void await_scans(struct exit_scans *scans, int64_t deadline_ns)
{
    struct loop *loop = scans->supervisor.run->loop;
    struct watch *tick = loop_timer(loop, MILLISECOND_NS, MILLISECOND_NS, loop_quitter(loop));
    while (!loop_was_interrupted() &&
           (scans->is_scanning ||
            (clock_now_ns() < deadline_ns && warden_is_busy(scans->supervisor.warden))))
        loop_run(loop);
    loop_cancel(&tick);
}

/* Those that come to exit meanwhile are kept waiting, and so are still there to be scanned. */
static void scan_survivors(struct exit_scans *scans)
{
    await_scans(scans, clock_now_ns() + DRAIN_TIMEOUT_NS);
    warden_suspend(scans->supervisor.warden);
    for (size_t i = 0; i < scans->descendants.items.count && !loop_was_interrupted(); i++) {
        const struct descendant descendant = scans->descendants.items.items[i];
        AUTO_TARGETS struct target_list targets = {0};
        if (descendant.state != DESCENDANT_RUNNING ||
            !targets_open(&targets, descendant.process.id, &(struct error){0}))
            continue;
        start_scan(scans, &descendant.process, 0, take_survivor_scan);
        await_scans(scans, 0);
    }
}

/* The command's report is the one that is always there, so it says what is missing. */
static void report_command(struct exit_scans *scans)
{
    struct heap_scan *scan = scans->command_scan;
    AUTO_BUFFER struct buffer text = {0};
    size_t count = 0;
    descendants_enter(&scans->descendants, &scan->process)->state = DESCENDANT_SCANNED;
    vec_each (failure, &scans->failures)
        if (count++ < MOST_NOTES)
            DOUBT(scan, "a descendant was not scanned: %s", failure->text);
    vec_each (descendant, &scans->descendants.items) {
        text.size = 0;
        if (descendant_describe_omission(&text, descendant) && count++ < MOST_NOTES)
            DOUBT(scan, "%s", buffer_text(&text));
    }
    if (count > MOST_NOTES)
        DOUBT(scan, "and %zu more were not", count - MOST_NOTES);
    struct descendant *command = descendants_enter(&scans->descendants, &scan->process);
    command->are_leaks_unsure = scan->are_leaks_unsure;
    command->leaked = scans->report(scans->supervisor.run, scan, true);
}

bool exit_scans_run(struct exit_scans *scans, struct error *error)
{
    struct supervisor *supervisor = &scans->supervisor;
    AUTO_TARGETS struct target_list targets = {0};
    supervisor->hold = scan_at_exit;
    supervisor->hear = scans->skips_descendants ? NULL : hear;
    const bool has_begun = supervisor_launch(supervisor, &targets);
    if (has_begun)
        scans->command_status = supervisor_await(supervisor, targets.items.items);
    if (has_begun && !scans->skips_descendants)
        scan_survivors(scans);
    errand_stop(scans->errand);
    supervisor_close(supervisor);
    if (scans->command_scan && !scans->command_scan->error.kind)
        report_command(scans);
    if (has_begun && !scans->command_scan)
        return fail(error, ERROR_FAILED,
                    "the command ended with status %d, and could not be scanned: it was killed, "
                    "lost our library in an exec, or could not reach us",
                    scans->command_status);
    if (scans->error.kind)
        *error = scans->error;
    return has_begun && !scans->error.kind;
}

void exit_scans_free(struct exit_scans *scans)
{
    descendants_free(&scans->descendants);
    heap_scan_free(scans->command_scan);
    vec_free(&scans->failures);
}
