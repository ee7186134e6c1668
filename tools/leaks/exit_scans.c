#include "tools/leaks/exit_scans.h"

#include <sys/stat.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/base/worker.h"
#include "libcore/instruments/heap/launch.h"
#include "libcore/instruments/heap/report/descendants_report.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/session/preloading.h"

/* For the calls that wait when the command has ended. A daemon's may never stop coming. */
#define DRAIN_TIMEOUT_NS (2 * SECOND_NS)
#define FILE_TIMEOUT_NS SECOND_NS

enum { MOST_NOTES = 20 };

static struct exit_scans *scans_of(struct supervisor *supervisor)
{
    return CONTAINER_OF(supervisor, struct exit_scans, supervisor);
}

static void account(struct exit_scans *scans, struct heap_scan *scan, enum descendant_state state)
{
    struct descendant *descendant = descendants_enter(&scans->descendants, &scan->process);
    descendant->are_leaks_unsure = scan->are_leaks_unsure;
    if (!scan->error.kind) {
        descendant->state = state;
        scans->report(scans->supervisor.run, scan, descendant, false);
    } else if (scan->error.kind != ERROR_GONE && descendant->pending.path) {
        descendant->state = DESCENDANT_UNLOGGED;
    } else if (scan->error.kind != ERROR_GONE) {
        descendant->state = DESCENDANT_FAILED;
        descendant->cause = intern_text(&scans->descendants.texts, scan->error.text);
    }
    if (scan->error.kind == ERROR_SHORTAGE)
        scans->error = scan->error;
    heap_scan_free(scan);
}

static void take_exit_scan(void *owner, void *result)
{
    struct exit_scans *scans = owner;
    struct heap_scan *scan = result;
    const bool is_command = scan->process.id.pid == scans->supervisor.pid;
    if (scan->error.kind && is_command)
        scans->error = scan->error;
    if (is_command) {
        heap_scan_free(scans->command_scan);
        scans->command_scan = scan;
    } else {
        account(scans, scan, DESCENDANT_SCANNED);
    }
    scans->is_scanning = false;
    log_server_dismiss(scans->supervisor.server);
}

static void take_survivor_scan(void *owner, void *result)
{
    struct exit_scans *scans = owner;
    struct heap_scan *scan = result;
    ADD_WARNING(scan, "it has outlived the command, so what it leaks from now on is missed");
    account(scans, scan, DESCENDANT_SURVIVED);
    scans->is_scanning = false;
}

static void start_scan(struct exit_scans *scans, const struct process_label *process,
                       uint64_t main_end, void (*receive)(void *owner, void *scan))
{
    const struct scan_options options = {
        .finds_leaks = true,
        .main_end = main_end,
        .keeps_unused_stacks = descendants_enter(&scans->descendants, process)->is_fork};
    job_stop(scans->job);
    scans->job = heap_scanner_start(scans->supervisor.run->loop, process, options, receive, scans);
    scans->is_scanning = true;
    job_ask(scans->job, NULL, 0);
}

/* A child that it leaves behind may not have run yet, or may be unable to call us. */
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

static struct execution execution_of(struct descendants *descendants,
                                     const struct alloc_log_message *message)
{
    char path[sizeof message->program] = "";
    memcpy(path, message->program, sizeof path - 1);
    return (struct execution){.path = intern_text(&descendants->texts, path),
                              .keeps_environment = message->block};
}

/* A child that has been reaped already has had its entry from that. */
static void note_child(struct descendants *descendants, const struct process_label *parent,
                       const struct alloc_log_message *message)
{
    const pid_t pid = (pid_t)message->address;
    struct task_stat stat = {0};
    if (message->reason == ALLOC_LOG_REAPED) {
        descendants_reap(descendants, parent, pid, (int)message->block);
    } else if (!pid || proc_read_stat(pid, pid, &stat)) {
        struct process_label child = {.id = stat.id};
        memcpy(child.name, stat.name, sizeof child.name);
        descendants_spawn(descendants, &child, execution_of(descendants, message));
    }
}

static void on_process(struct supervisor *supervisor, const struct process_label *process)
{
    struct descendants *descendants = &scans_of(supervisor)->descendants;
    const struct alloc_log_message *message = &supervisor->message;
    const pid_t pid = process->id.pid;
    if (message->reason == ALLOC_LOG_REAPED || message->reason == ALLOC_LOG_SPAWNED) {
        /* A parent in another PID namespace knows its child by a pid that means nothing to us. */
        if (proc_innermost_id(pid, pid) == pid)
            note_child(descendants, process, message);
        return;
    }
    struct descendant *caller = descendants_enter(descendants, process);
    if (message->reason == ALLOC_LOG_STARTED)
        caller->program = caller->pending.path ?: execution_of(descendants, message).path;
    if (message->reason == ALLOC_LOG_STARTED || message->reason == ALLOC_LOG_FORKED)
        caller->is_fork = message->reason == ALLOC_LOG_FORKED;
    if (message->reason == ALLOC_LOG_LEAVES_VFORK)
        caller->state = DESCENDANT_WITHOUT_HEAP;
    caller->pending = message->reason == ALLOC_LOG_EXECUTES ? execution_of(descendants, message)
                                                            : (struct execution){0};
}

/* Whether one is between an exec and the start of our library, when it has no heap to scan. */
static bool is_any_starting(const struct descendants *descendants)
{
    vec_each (descendant, &descendants->items)
        if (descendant->state == DESCENDANT_RUNNING && descendant->pending.keeps_environment &&
            proc_live_thread(descendant->process.id.pid))
            return true;
    return false;
}

/* Runs the loop until no scan is under way and, before the deadline, no call waits either. */
static void await_scans(struct exit_scans *scans, int64_t deadline_ns)
{
    while (!loop_was_interrupted() &&
           (scans->is_scanning ||
            (clock_now_ns() < deadline_ns && (log_server_is_busy(scans->supervisor.server) ||
                                              is_any_starting(&scans->descendants)))))
        run_wait(scans->supervisor.run, -1, MILLISECOND_NS);
}

/* Those that come to exit meanwhile are kept waiting, and so are still there to be scanned. */
static void scan_survivors(struct exit_scans *scans)
{
    await_scans(scans, clock_now_ns() + DRAIN_TIMEOUT_NS);
    log_server_suspend(scans->supervisor.server);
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

struct program_check {
    char path[ALLOC_LOG_PATH_SIZE];
    const char *obstacle;
    bool is_privileged;
};

static void check_program(void *data)
{
    struct program_check *check = data;
    AUTO_BUFFER struct buffer path = {0};
    struct stat status;
    if (stat(check->path, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    buffer_add_text(&path, check->path);
    command_skip_scripts(&path, false);
    check->obstacle = alloc_log_obstacle(buffer_text(&path));
    check->is_privileged = preloading_is_privileged(buffer_text(&path));
}

/* Looks at the programs in which our library has not started, until a file does not answer. */
static void find_obstacles(struct descendants *descendants)
{
    vec_each (descendant, &descendants->items) {
        struct program_check check = {0};
        if (!descendant_is_omitted(descendant) || *(descendant->pending.path ?: "") != '/')
            continue;
        text_copy(check.path, sizeof check.path, descendant->pending.path);
        if (!worker_call(check_program, &check, sizeof check, FILE_TIMEOUT_NS))
            return;
        descendant->cause = check.obstacle;
        descendant->is_privileged = check.is_privileged;
    }
}

/* Notes the omissions that fail the run, or else the others. Returns the count so far. */
static size_t note_omissions(struct exit_scans *scans, bool are_failures, size_t count)
{
    AUTO_BUFFER struct buffer text = {0};
    vec_each (descendant, &scans->descendants.items) {
        const bool is_excluded = descendant_is_excluded(descendant, scans->excluded);
        if (!descendant_is_omitted(descendant) ||
            are_failures != (descendant_fails_run(descendant) && !is_excluded))
            continue;
        if (are_failures && !scans->missed)
            scans->missed = descendant;
        text.size = 0;
        descendant_describe_omission(&text, descendant);
        if (count++ < MOST_NOTES)
            ADD_WARNING(scans->command_scan, "%s%s", buffer_text(&text),
                        is_excluded ? " (excluded)" : "");
    }
    return count;
}

/* The command's report is the one that is always there, so it says what is missing. */
static void report_command(struct exit_scans *scans)
{
    struct heap_scan *scan = scans->command_scan;
    struct descendant *command = descendants_enter(&scans->descendants, &scan->process);
    command->state = DESCENDANT_SCANNED;
    command->are_leaks_unsure = scan->are_leaks_unsure;
    const size_t count = note_omissions(scans, false, note_omissions(scans, true, 0));
    if (count > MOST_NOTES)
        ADD_WARNING(scan, "and %zu more were not", count - MOST_NOTES);
    scans->report(scans->supervisor.run, scan, command, true);
}

static bool fail_for_command(const struct exit_scans *scans, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    vec_each (descendant, &scans->descendants.items)
        if (descendant->process.id.pid == scans->supervisor.pid && descendant->pending.path &&
            (descendant->cause || !descendant->pending.keeps_environment))
            descendant_describe_omission(&text, descendant);
    return fail(error, ERROR_FAILED, "the command ended with status %d, and %s",
                scans->command_status,
                text.size ? buffer_text(&text)
                          : "could not be scanned: it was killed, lost our library in an exec, or "
                            "could not reach us");
}

bool exit_scans_run(struct exit_scans *scans, struct error *error)
{
    struct supervisor *supervisor = &scans->supervisor;
    supervisor->hold = scan_at_exit;
    supervisor->on_process = scans->skips_descendants ? NULL : on_process;
    const bool has_begun = supervisor_launch(supervisor);
    if (has_begun)
        scans->command_status = supervisor_await(supervisor, run_target(supervisor->run));
    if (has_begun && !scans->skips_descendants)
        scan_survivors(scans);
    job_stop(scans->job);
    supervisor_close(supervisor);
    find_obstacles(&scans->descendants);
    if (scans->command_scan && !scans->command_scan->error.kind)
        report_command(scans);
    if (has_begun && !scans->command_scan)
        return fail_for_command(scans, error);
    if (scans->error.kind)
        *error = scans->error;
    return has_begun && !scans->error.kind;
}

void exit_scans_free(struct exit_scans *scans)
{
    descendants_free(&scans->descendants);
    heap_scan_free(scans->command_scan);
}
