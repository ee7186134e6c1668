#include "libcore/instruments/tasks/model/rates.h"

#include "libcore/base/clock.h"

enum { GROWTHS_TO_MARK = 5 };
#define GROWTH_MEMORY_NS (60 * SECOND_NS)

bool machine_increase(const struct machine *machine, enum system_field field, uint64_t *increase)
{
    *increase = machine->now.values[field] - machine->before.values[field];
    return (machine->now.known & machine->before.known) >> field & 1 &&
           machine->now.values[field] >= machine->before.values[field];
}

static bool per_second(const struct machine *machine, uint64_t increase, double *rate)
{
    uint64_t interval_ns;
    if (!machine_increase(machine, SYSTEM_UPTIME_NS, &interval_ns) || interval_ns == 0)
        return false;
    *rate = (double)increase * (double)SECOND_NS / (double)interval_ns;
    return true;
}

bool machine_rate(const struct machine *machine, enum system_field field, double *rate)
{
    uint64_t increase;
    return machine_increase(machine, field, &increase) && per_second(machine, increase, rate);
}

static struct cpu_use shares_of(uint64_t id, const double *ticks)
{
    struct cpu_use use = {.id = id};
    double total = 0;
    for (size_t i = 0; i < CPU_FIELDS; i++)
        total += ticks[i];
    use.known = total > 0;
    for (size_t i = 0; use.known && i < CPU_FIELDS; i++)
        use.percent[i] = 100 * ticks[i] / total;
    return use;
}

/* CPUs are paired by id, since they come and go. A count can go back, as iowait does. */
static void update_cpus(struct machine *machine)
{
    double all_ticks[CPU_FIELDS] = {0};
    size_t next = 0;
    machine->cpus.count = 0;
    vec_each (now, &machine->cpus_now) {
        while (next < machine->cpus_before.count && machine->cpus_before.items[next].id < now->id)
            next++;
        const struct cpu_counters *before =
            next < machine->cpus_before.count ? &machine->cpus_before.items[next] : NULL;
        double ticks[CPU_FIELDS] = {0};
        for (size_t i = 0; before && before->id == now->id && i < CPU_FIELDS; i++) {
            ticks[i] = (double)(now->ticks[i] - MIN(before->ticks[i], now->ticks[i]));
            all_ticks[i] += ticks[i];
        }
        vec_push(&machine->cpus, shares_of(now->id, ticks));
    }
    machine->all_cpus = shares_of(0, all_ticks);
}

static void extend_graph(char *levels, double percent)
{
    size_t length = strlen(levels);
    if (length == GRAPH_LENGTH)
        memmove(levels, levels + 1, length--);
    levels[length] = (char)(1.5 + CLAMP(percent, 0, 100));
    levels[length + 1] = '\0';
}

/* From a kibibyte a second at the bottom to a gibibyte at the top. */
static void graph_rates(struct machine *machine, enum graph graph, enum system_field one,
                        enum system_field other)
{
    enum { BOTTOM_BITS = 10, TOP_BITS = 30 };
    double first, second;
    if (!machine_rate(machine, one, &first) || !machine_rate(machine, other, &second))
        return;
    const double rate = MIN(first + second, (double)(UINT64_C(1) << TOP_BITS));
    const int bits = 63 - __builtin_clzll((uint64_t)rate | 1);
    extend_graph(machine->graphs[graph], 100.0 * (bits - BOTTOM_BITS) / (TOP_BITS - BOTTOM_BITS));
}

void rates_update(struct machine *machine)
{
    update_cpus(machine);
    if (!machine->before.known)
        return;
    const double *cpu = machine->all_cpus.percent;
    const double total = (double)machine_value(machine, SYSTEM_MEMORY_TOTAL);
    if (machine->all_cpus.known)
        extend_graph(machine->graphs[GRAPH_CPU], cpu[CPU_USER] + cpu[CPU_SYSTEM]);
    if (total > 0)
        extend_graph(machine->graphs[GRAPH_MEMORY],
                     100 - 100 * (double)machine_value(machine, SYSTEM_MEMORY_AVAILABLE) / total);
    graph_rates(machine, GRAPH_PAGING, SYSTEM_PAGED_IN, SYSTEM_PAGED_OUT);
    graph_rates(machine, GRAPH_NETWORK, SYSTEM_NETWORK_IN, SYSTEM_NETWORK_OUT);
}

/* A sum over threads drops when one exits, and what the others added is then unknown. */
bool task_counter(const struct task *task, enum task_field field, enum counting counting,
                  uint64_t *value)
{
    const uint64_t starts[COUNTINGS] = {0, task->before[field], task->at_launch[field]};
    const uint32_t known[COUNTINGS] = {UINT32_MAX, task->had, task->began};
    *value = task->values[field] - starts[counting];
    return (task->known & known[counting]) >> field & 1 && task->values[field] >= starts[counting];
}

static bool is_uncertain(const struct task *task, enum task_field field, enum task_field mark)
{
    const struct machine *machine = task->machine;
    uint64_t value;
    return task_has(task, mark) && task_counter(task, field, machine->counting, &value) && value &&
           (machine->counting != COUNTING_INTERVAL ||
            task->values[mark] >= machine_value(machine, SYSTEM_UPTIME_NS));
}

bool task_io_is_uncertain(const struct task *task)
{
    return is_uncertain(task, TASK_READ_BYTES, TASK_READ_UNCERTAIN_NS) ||
           is_uncertain(task, TASK_WRITTEN_BYTES, TASK_WRITTEN_UNCERTAIN_NS);
}

bool task_cpu_percent(const struct task *task, double *percent)
{
    uint64_t used_ns;
    if (!task_counter(task, TASK_CPU_NS, COUNTING_INTERVAL, &used_ns) ||
        !per_second(task->machine, used_ns, percent))
        return false;
    *percent *= 100 / (double)SECOND_NS;
    return true;
}

bool task_age(const struct task *task, uint64_t *age_ns)
{
    const uint64_t now_ns = machine_value(task->machine, SYSTEM_UPTIME_NS);
    const uint64_t born_ns = task->id.start_ticks * machine_value(task->machine, SYSTEM_TICK_NS);
    *age_ns = now_ns - MIN(born_ns, now_ns);
    return !task->members && task_has(task, TASK_PPID);
}

unsigned task_growth(const struct task *task)
{
    const uint64_t still_ns = machine_value(task->machine, SYSTEM_UPTIME_NS) - task->grew_ns;
    return still_ns > GROWTH_MEMORY_NS ? 0 : task->growth;
}

bool task_keeps_growing(const struct task *task)
{
    return task_growth(task) >= GROWTHS_TO_MARK;
}

static void count_process(struct task_counts *task_counts, const struct task *task)
{
    const uint64_t state = task->values[TASK_STATE], threads = task->values[TASK_THREADS];
    const bool stopped = state == 'T' || state == 't', dead = state == 'Z' || state == 'X';
    task_counts->processes++;
    task_counts->running += state == 'R';
    task_counts->uninterruptible += state == 'D';
    task_counts->stopped += stopped;
    task_counts->zombies += dead;
    task_counts->sleeping += state == 'S' || state == 'I' || state == 'P';
    task_counts->stuck += task_has(task, TASK_STUCK_KIND);

    task_counts->threads += dead ? 0 : threads;
    task_counts->running_threads +=
        task_has(task, TASK_RUNNING_THREADS) ? task->values[TASK_RUNNING_THREADS] : state == 'R';
    task_counts->stopped_threads += stopped ? threads : 0;
    task_counts->uninterruptible_threads += task->values[TASK_DISK_SLEEPERS];
    task_counts->stuck_threads += task->values[TASK_STUCK_THREADS];
    task_counts->virtual_bytes += task->values[TASK_VIRTUAL_BYTES];
}

struct task_counts machine_task_counts(const struct machine *machine)
{
    if (machine->is_filtered)
        return machine->task_counts;
    struct task_counts task_counts = {0};
    map_each (slot, &machine->tasks)
        if (!((const struct task *)slot->value.pointer)->is_thread)
            count_process(&task_counts, slot->value.pointer);
    if (machine_has(machine, SYSTEM_RUNNABLE_THREADS))
        task_counts.running_threads = machine_value(machine, SYSTEM_RUNNABLE_THREADS);
    task_counts.running_threads = MIN(task_counts.running_threads, task_counts.threads);
    const uint64_t others = task_counts.running_threads + task_counts.uninterruptible_threads +
                            task_counts.stopped_threads;
    task_counts.sleeping_threads = task_counts.threads - MIN(others, task_counts.threads);
    return task_counts;
}
