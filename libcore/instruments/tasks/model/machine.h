#pragma once

/* The machine as a run of snapshots describes it, with rates over the last interval. */

#include "libcore/base/map.h"
#include "libcore/base/vec.h"
#include "libcore/record/process.h"
#include "libcore/record/snapshot.h"

enum { TASK_TEXTS = TASK_TEXTS_END - TASK_NAME, GRAPH_LENGTH = 60, MAX_CPUS = 8192 };

/* How the counters of a task are shown. */
enum counting { COUNTING_ABSOLUTE, COUNTING_INTERVAL, COUNTING_LAUNCH, COUNTINGS };

/* A process, a thread, or a sum of processes. */
struct task {
    const struct machine *machine;
    struct process_id id;
    bool is_thread;
    uint8_t growth;     /* how many times in a row its resident size has gone up */
    uint8_t had, began; /* a bit for each entry of `before` and of `at_launch` */
    uint32_t known;     /* a bit for each value */
    uint32_t members;   /* of a sum; otherwise 0 */
    uint64_t grew_ns;
    uint64_t values[TASK_FIELDS];
    uint64_t before[TASK_COUNTERS], at_launch[TASK_COUNTERS];
    char *texts[TASK_TEXTS]; /* NULL where unknown */
};

struct system_counters {
    uint64_t known;
    uint64_t values[SYSTEM_FIELDS];
};

struct cpu_counters {
    uint64_t id;
    uint64_t ticks[CPU_FIELDS];
};

/* Percentages that add up to 100. */
struct cpu_use {
    uint64_t id;
    bool known;
    double percent[CPU_FIELDS];
};

/* The counts that the header shows. They are the fields of ENTRY_TASK_COUNTS, in this order. */
struct task_counts {
    uint64_t processes, running, sleeping, uninterruptible, stopped, zombies, stuck;
    uint64_t threads, running_threads, sleeping_threads, uninterruptible_threads, stopped_threads;
    uint64_t stuck_threads;
    uint64_t virtual_bytes;
};

/* The numbers are added to SYSTEM_GRAPH in a keyframe. */
enum graph { GRAPH_CPU = 0, GRAPH_MEMORY = 1, GRAPH_PAGING = 2, GRAPH_NETWORK = 3, GRAPHS };

/* Zero is one of which nothing is known. It must not move once it has tasks. */
struct machine {
    struct system_counters now, before;
    VEC(struct cpu_counters) cpus_now, cpus_before;
    VEC(struct cpu_use) cpus;
    struct cpu_use all_cpus;
    struct map tasks; /* by task_key() */
    struct map user_names;
    bool is_filtered; /* only some of its tasks are here, and `task_counts` counts all */
    struct task_counts task_counts;
    /* Recent levels from 1 to 101, oldest first; rates on a scale of powers. */
    char graphs[GRAPHS][GRAPH_LENGTH + 1];
    enum counting counting; /* the viewer's to set */
};

void machine_free(struct machine *machine);

/* False if the snapshot is damaged; what came before the damage is applied. */
bool machine_apply(struct machine *machine, const void *snapshot, size_t size);
/* Threads are read, and so recorded, only while they are shown. */
bool machine_has_threads(const struct machine *machine);
/* Writes a snapshot that brings an empty machine to this one's state. */
void machine_write_keyframe(const struct machine *machine, struct buffer *out);

/* Each writes one entry, with all that is known. */
void machine_write_task(const struct task *task, struct buffer *out);
void machine_write_task_counts(const struct task_counts *task_counts, struct buffer *out);

static inline uint64_t task_key(uint64_t id, bool is_thread)
{
    return id << 1 | is_thread;
}

static inline bool task_has(const struct task *task, enum task_field field)
{
    return task->known >> field & 1;
}

static inline const char *task_text(const struct task *task, enum task_field field)
{
    return task->texts[field - TASK_NAME];
}

static inline bool machine_has(const struct machine *machine, enum system_field field)
{
    return machine->now.known >> field & 1;
}

static inline uint64_t machine_value(const struct machine *machine, enum system_field field)
{
    return machine->now.values[field];
}
