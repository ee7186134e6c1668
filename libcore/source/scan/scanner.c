#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/collect/procfs.h"
#include "libcore/collect/system.h"
#include "libcore/source/scan/watched.h"

#define MAX_LAG_NS (14 * SECOND_NS)
#define READ_PATIENCE_NS (40 * MILLISECOND_NS)
#define BLOCKED_ALLOWANCE_NS (4 * READ_PATIENCE_NS)

enum {
    ALL_PROBES = (1 << PROBES) - 1,
    /* What only the process itself can change, and so cannot have if it has not run. */
    OWN_PROBES = 1 << PROBE_COMMAND | 1 << PROBE_OWNER | 1 << PROBE_WAITS | 1 << PROBE_IO |
                 1 << PROBE_DESCRIPTORS | 1 << PROBE_REGIONS,
};

struct scanner *scanner_new(void)
{
    return NEW(struct scanner, .system = system_reader_new(),
               .files.reader.patience_ns = READ_PATIENCE_NS,
               .tick_ns = SECOND_NS / sysconf(_SC_CLK_TCK), .has_clocks = proc_is_ours());
}

static void forget(struct scanner *scanner, struct watched *process)
{
    threads_forget(scanner, process);
    stuck_forget(process);
}

void scanner_free(struct scanner *scanner)
{
    AUTO_BUFFER struct buffer unsent = {0};
    scanner->out = &unsent;
    vec_each (process, &scanner->processes)
        forget(scanner, process);
    vec_free(&scanner->processes);
    buffer_free(&scanner->fields);
    users_free(&scanner->users);
    reader_close(&scanner->files.reader);
    system_reader_free(scanner->system);
    free(scanner);
}

static void send_fields(struct scanner *scanner, const struct watched *process)
{
    snapshot_begin(scanner->out, ENTRY_PROCESS, (uint64_t)process->id.pid, process->id.start_ticks);
    buffer_add(scanner->out, scanner->fields.data, scanner->fields.size);
    snapshot_end(scanner->out);
}

void scanner_send(struct scanner *scanner, struct watched *process, enum probe probe)
{
    const uint32_t hash = (uint32_t)hash_bytes(scanner->fields.data, scanner->fields.size);
    if (hash != process->hashes[probe] && scanner->fields.size)
        send_fields(scanner, process);
    process->hashes[probe] = hash;
    process->due &= (uint16_t) ~(1U << probe);
    scanner->fields.size = 0;
}

/* One that is no longer listed stays for now, marked, so that its end is announced. */
static void merge_listing(struct scanner *scanner, const pid_list *pids)
{
    const size_t known = scanner->processes.count;
    size_t next = 0;
    vec_each (pid, pids) {
        struct watched *processes = scanner->processes.items;
        for (; next < known && processes[next].id.pid < *pid; next++)
            processes[next].gone = true;
        if (next < known && processes[next].id.pid == *pid)
            next++;
        else
            vec_push(&scanner->processes,
                     (struct watched){.id.pid = *pid, .cpu_ns = -1, .due = ALL_PROBES});
    }
    for (; next < known; next++)
        scanner->processes.items[next].gone = true;

    /* New pids are higher than all others until the numbers wrap. */
    _Static_assert(offsetof(struct watched, id.pid) == 0, "it is sorted as a pid");
    const struct watched *processes = scanner->processes.items;
    if (known && known < scanner->processes.count &&
        processes[known].id.pid < processes[known - 1].id.pid)
        vec_sort(&scanner->processes, proc_compare_pids);
}

/* `forks` was read before the listing, so whatever the listing misses will change it. */
static void list_processes(struct scanner *scanner, uint64_t forks)
{
    if (forks && forks == scanner->listed_forks && scanner->has_clocks &&
        scanner->now_ns + scanner->request->interval_ns - scanner->listed_ns < MAX_LAG_NS)
        return;
    pid_list pids = {0};
    if (proc_list("/proc", &pids)) {
        vec_sort(&pids, proc_compare_pids);
        merge_listing(scanner, &pids);
        scanner->listed_forks = forks;
        scanner->listed_ns = scanner->now_ns;
        scanner->partial = access("/proc/1/stat", R_OK) < 0 ? PARTIAL_HIDDEN : 0;
    } else {
        scanner->partial |= PARTIAL_UNREAD;
    }
    vec_free(&pids);
}

/* What clock_getcpuclockid() gives, without its extra call to see that the process is there. */
static clockid_t cpu_clock_of(pid_t pid)
{
    enum { SCHEDULER_CLOCK = 2 };
    return (clockid_t)(~(unsigned)pid << 3 | SCHEDULER_CLOCK);
}

/* In one tight pass, so that every process's interval is all but the machine's. */
static void read_clocks(struct scanner *scanner)
{
    vec_each (process, &scanner->processes) {
        const int64_t cpu_ns =
            scanner->has_clocks ? clock_read_ns(cpu_clock_of(process->id.pid)) : -1;
        process->ran = cpu_ns < 0 || cpu_ns != process->cpu_ns;
        process->cpu_ns = cpu_ns;
    }
}

static void plan_refresh(struct scanner *scanner, struct watched *process)
{
    const int64_t next_ns = scanner->now_ns + scanner->request->interval_ns;
    if (process->ran)
        process->due = ALL_PROBES;
    else if (process->visible || next_ns - process->refreshed_ns > MAX_LAG_NS)
        process->due |= ALL_PROBES & ~OWN_PROBES;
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
    scanner->needs = request->needs;
    vec_each (process, &scanner->processes) {
        const bool was_visible = process->visible;
        process->visible = request->all_visible || map_find(&visible, (uint64_t)process->id.pid);
        if (request->kind != SCAN_TOUCH_UP)
            plan_refresh(scanner, process);
        else if (process->visible && !was_visible)
            process->due |= ALL_PROBES & ~OWN_PROBES;
        if (needs_changed)
            process->due |= ALL_PROBES & ~(1U << PROBE_STAT | 1U << PROBE_MEMORY);
    }
}

static void sweep_gone(struct scanner *scanner)
{
    size_t kept = 0;
    vec_each (process, &scanner->processes) {
        if (!process->gone) {
            scanner->processes.items[kept++] = *process;
            continue;
        }
        forget(scanner, process);
        if (process->announced) {
            snapshot_begin(scanner->out, ENTRY_PROCESS_GONE, (uint64_t)process->id.pid, 0);
            snapshot_end(scanner->out);
        }
    }
    scanner->processes.count = kept;
}

static void begin_refresh(struct scanner *scanner)
{
    struct buffer *out = scanner->out;
    AUTO_BUFFER struct buffer cpus = {0};
    snapshot_begin(out, ENTRY_SYSTEM, 0, 0);
    list_processes(scanner, system_read(scanner->system, out, &cpus));
    scanner->now_ns = clock_read_ns(CLOCK_BOOTTIME);
    read_clocks(scanner);

    snapshot_number(out, SYSTEM_TIME_NS, (uint64_t)clock_read_ns(CLOCK_REALTIME));
    snapshot_number(out, SYSTEM_UPTIME_NS, (uint64_t)scanner->now_ns);
    snapshot_number(out, SYSTEM_TICK_NS, (uint64_t)scanner->tick_ns);
    snapshot_number(out, SYSTEM_PRIMING, scanner->request->priming);
    snapshot_number(out, SYSTEM_PARTIAL,
                    scanner->partial | (scanner->files.lacks_helper ? PARTIAL_NO_HELPER : 0));
    snapshot_end(out);
    buffer_add(out, cpus.data, cpus.size);
}

void scanner_scan(struct scanner *scanner, const struct scan_request *request, struct buffer *out)
{
    scanner->request = request;
    scanner->out = out;
    scanner->now_ns = clock_read_ns(CLOCK_BOOTTIME);
    scanner->files.allowance_ns = BLOCKED_ALLOWANCE_NS;
    if (request->kind != SCAN_TOUCH_UP)
        begin_refresh(scanner);
    plan(scanner);

    probes_read_stat(scanner);
    probes_read(scanner, PROBE_MEMORY, request->kind == SCAN_GLANCE ? PROBE_OWNER : PROBE_CGROUP);
    if (request->kind != SCAN_GLANCE) {
        stuck_inspect(scanner);
        probes_read(scanner, PROBE_COMMAND, PROBE_REGIONS);
        stuck_report(scanner);
        threads_read(scanner);
    }
    sweep_gone(scanner);
    users_collect(&scanner->users, out);
}

static void *perform(void *scanner, const void *request)
{
    struct buffer *snapshot = alloc_zeroed(1, sizeof *snapshot);
    scanner_scan(scanner, request, snapshot);
    return snapshot;
}

static void free_state(void *scanner)
{
    scanner_free(scanner);
}

void scan_result_free(void *snapshot)
{
    buffer_free(snapshot);
    free(snapshot);
}

struct errand *scanner_start(struct loop *loop, void (*receive)(void *owner, void *snapshot),
                             void *owner)
{
    static const struct errand_kind kind = {perform, free_state, scan_result_free};
    return errand_start(loop, &kind, scanner_new(), receive, owner);
}
