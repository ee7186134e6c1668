#include <errno.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/instruments/tasks/scanner_state.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/proc/system.h"

enum {
    /* What only the process itself can change, and so cannot have if it has not run. */
    OWN_FIELDS = 1 << FIELDS_COMMAND | 1 << FIELDS_OWNER | 1 << FIELDS_WAITS | 1 << FIELDS_IO |
                 1 << FIELDS_DESCRIPTORS | 1 << FIELDS_REGIONS | 1 << FIELDS_RUNNING,
};

void scanner_forget(struct scanner *scanner, struct scanned *process)
{
    threads_forget(scanner, process);
    stuck_forget(process);
    io_forget(process);
}

static void scanner_free(void *state)
{
    struct scanner *scanner = state;
    AUTO_BUFFER struct buffer unsent = {0};
    scanner->out = &unsent;
    vec_each (process, &scanner->processes)
        scanner_forget(scanner, process);
    vec_free(&scanner->processes);
    vec_free(&scanner->due_processes);
    map_free(&scanner->pids);
    buffer_free(&scanner->fields);
    users_free(&scanner->users);
    reader_close(&scanner->files.reader);
    system_reader_free(scanner->system);
    free(scanner);
}

void scanner_send(struct scanner *scanner, struct scanned *process, enum field_set set)
{
    const uint32_t hash = (uint32_t)hash_bytes(scanner->fields.data, scanner->fields.size);
    if (hash != process->hashes[set] && scanner->fields.size)
        snapshot_add_entry(scanner->out, ENTRY_PROCESS, (uint64_t)process->id.pid,
                           process->id.start_ticks, &scanner->fields);
    process->hashes[set] = hash;
    process->due &= (uint16_t) ~(1U << set);
    scanner->fields.size = 0;
}

bool scanner_has_chosen(const struct scanner *scanner, const struct scanned *process)
{
    const union map_value *named = map_find(&scanner->pids, (uint64_t)process->id.pid);
    return (!scanner->pids.count || (named && named->number)) &&
           (!scanner->has_user || process->uid == scanner->user);
}

unsigned scanner_needs(const struct scanner *scanner, const struct scanned *process)
{
    const unsigned skipped = process->listed ? 0 : NEEDS_WALK & ~scanner->needs_of_all;
    return scanner_has_chosen(scanner, process) ? scanner->needs & ~skipped : 0;
}

static void plan_refresh(struct scanner *scanner, struct scanned *process)
{
    const int64_t next_ns = scanner->now_ns + scanner->request->interval_ns;
    if (scanner->needs_of_all & NEED_RESIDENT && scanner_has_chosen(scanner, process))
        process->due |= 1U << FIELDS_MEMORY;
    if (process->ran)
        process->due = ALL_FIELDS;
    else if (process->visible || next_ns - process->refreshed_ns > MAX_LAG_NS)
        process->due |= ALL_FIELDS & ~OWN_FIELDS;
    else
        return;
    /* Those seen at the start would otherwise all fall due in the same refresh, for ever. */
    const uint64_t spread = hash_mix(0, (uint64_t)process->id.pid) % MAX_LAG_NS;
    process->refreshed_ns = scanner->now_ns - (process->announced ? 0 : (int64_t)spread);
}

static void plan(struct scanner *scanner)
{
    const struct scan_request *request = scanner->request;
    AUTO_MAP struct map visible = {0};
    for (size_t i = 0; i < request->visible_count; i++)
        map_put(&visible, (uint64_t)request->visible[i]);

    const bool needs_changed = request->needs != scanner->needs;
    const bool walks_changed = (request->needs_of_all ^ scanner->needs_of_all) & NEEDS_WALK;
    scanner->needs = request->needs;
    scanner->needs_of_all = request->needs_of_all;
    scanner->due_processes.count = 0;
    vec_each (process, &scanner->processes) {
        const bool was_visible = process->visible, was_listed = process->listed;
        process->listed = map_find(&visible, (uint64_t)process->id.pid);
        process->visible = request->all_visible || process->listed;
        if (walks_changed || process->listed != was_listed)
            process->due |= 1U << FIELDS_PSS | 1U << FIELDS_REGIONS;
        if (request->kind != SCAN_TOUCH_UP)
            plan_refresh(scanner, process);
        else if (process->visible && !was_visible)
            process->due |= ALL_FIELDS & ~OWN_FIELDS;
        if (needs_changed)
            process->due |=
                ALL_FIELDS & ~(1U << FIELDS_STAT | 1U << FIELDS_MEMORY | 1U << FIELDS_RUNNING);
        if (process->due || process->stuck_state)
            vec_push(&scanner->due_processes, process);
    }
}

static void sweep_gone(struct scanner *scanner)
{
    size_t kept = 0;
    vec_each (process, &scanner->processes) {
        if (!process->gone) {
            struct scanned *place = &scanner->processes.items[kept++];
            if (place != process)
                *place = *process;
            continue;
        }
        scanner_forget(scanner, process);
        if (map_find(&scanner->pids, (uint64_t)process->id.pid))
            map_put(&scanner->pids, (uint64_t)process->id.pid)->number = false;
        if (process->announced)
            snapshot_add_entry(scanner->out, ENTRY_PROCESS_GONE, (uint64_t)process->id.pid, 0,
                               NULL);
    }
    scanner->processes.count = kept;
}

/* The system's entry is left open, since only the end of the scan tells whether it is partial. */
static void begin_refresh(struct scanner *scanner, struct buffer *out)
{
    /* After a shortage, nothing can be left out for not having changed. */
    if (scanner->rereads) {
        map_free(&scanner->users.asked);
        vec_each (process, &scanner->processes)
            process->inspected_ns = 0;
    }
    scanner->has_clocks = scanner->has_clocks || proc_is_ours();
    snapshot_begin(out, ENTRY_SYSTEM, 0, 0);
    const struct system_tasks tasks = system_read(scanner->system, out, scanner->out);
    pid_scan_update(scanner, tasks.forks);
    scanner->counts_running = !tasks.forks || scanner->partial & PARTIAL_HIDDEN ||
                              proc_pid_namespace() != FIRST_PID_NAMESPACE;
    if (!scanner->counts_running)
        snapshot_number(out, SYSTEM_RUNNABLE_THREADS, tasks.runnable);
    scanner->now_ns = clock_read_ns(CLOCK_BOOTTIME);
    pid_scan_read_clocks(scanner);

    snapshot_number(out, SYSTEM_TIME_NS, (uint64_t)clock_read_ns(CLOCK_REALTIME));
    snapshot_number(out, SYSTEM_UPTIME_NS, (uint64_t)scanner->now_ns);
    snapshot_number(out, SYSTEM_TICK_NS, (uint64_t)scanner->tick_ns);
    snapshot_number(out, SYSTEM_PRIMING, scanner->request->priming);
}

static void end_refresh(struct scanner *scanner, struct buffer *out)
{
    snapshot_number(out, SYSTEM_PARTIAL,
                    scanner->partial | scanner->unread |
                        (scanner->files.lacks_helper ? PARTIAL_NO_HELPER : 0));
    snapshot_end(out);
    scanner->rereads = scanner->unread;
    scanner->unread = 0;
}

static unsigned partiality_of(const struct shortage_scope *shortage)
{
    if (!shortage->error.kind)
        return 0;
    return PARTIAL_UNREAD | (shortage->reason == EMFILE   ? PARTIAL_NO_DESCRIPTORS
                             : shortage->reason == ENFILE ? PARTIAL_NO_SYSTEM_FILES
                             : shortage->reason == ENOMEM ? PARTIAL_NO_MEMORY
                                                          : PARTIAL_HELPER_LOST);
}

static void *perform(void *state, const void *argument)
{
    struct scanner *scanner = state;
    const struct scan_request *request = argument;
    struct buffer *out = alloc_zeroed(1, sizeof *out);
    SHORTAGE_SCOPE(shortage);
    AUTO_BUFFER struct buffer entries = {0};
    scanner->request = request;
    scanner->out = &entries;
    scanner->now_ns = clock_read_ns(CLOCK_BOOTTIME);
    scanner->files.budget_ns = BLOCKED_TIME_BUDGET_NS;
    if (request->kind != SCAN_TOUCH_UP)
        begin_refresh(scanner, out);
    plan(scanner);

    fields_read_stat(scanner);
    field_set_read(scanner, FIELDS_OWNER);
    if (request->kind != SCAN_FIRST_FRAME) {
        threads_count_running(scanner);
        io_note_children(scanner);
        field_set_read(scanner, FIELDS_MEMORY);
        field_set_read(scanner, FIELDS_SWAP);
        field_set_read(scanner, FIELDS_DESCRIPTORS);
        field_set_read(scanner, FIELDS_IO);
        field_set_read(scanner, FIELDS_CGROUP);
        runtime_locks_look_again(scanner);
        stuck_inspect(scanner);
        field_set_read(scanner, FIELDS_COMMAND);
        field_set_read(scanner, FIELDS_PSS);
        field_set_read(scanner, FIELDS_REGIONS);
        runtime_locks_check(scanner);
        stuck_report(scanner);
        threads_read(scanner);
    }
    sweep_gone(scanner);
    users_collect(&scanner->users, &entries);
    scanner->unread |= partiality_of(&shortage);
    if (request->kind != SCAN_TOUCH_UP)
        end_refresh(scanner, out);
    buffer_add(out, buffer_text(&entries), entries.size);
    scanner->out = NULL;
    return out;
}

void scan_result_free(void *snapshot)
{
    buffer_free(snapshot);
    free(snapshot);
}

struct job *scanner_start(struct loop *loop, const struct map *pids, const uid_t *user,
                          void (*receive)(void *owner, void *snapshot), void *owner)
{
    static const struct job_kind kind = {perform, scanner_free, scan_result_free};
    struct scanner *scanner = NEW(
        struct scanner, .system = system_reader_new(),
        .files.reader = {.timeout_ns = READ_TIMEOUT_NS, .is_optional = true},
        .tick_ns = SECOND_NS / sysconf(_SC_CLK_TCK), .has_user = user, .user = user ? *user : 0);
    map_each (slot, pids)
        map_put(&scanner->pids, slot->key)->number = true;
    return job_start(loop, &kind, scanner, receive, owner);
}
