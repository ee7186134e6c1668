#pragma once

/* A copy of a process at one instant: its regions, registers and the pages that it has written. */

#include "libcore/base/range.h"
#include "libcore/linux/proc/region.h"
#include "libcore/linux/ptrace/stop_obstacle.h"
#include "libcore/linux/registers.h"
#include "libcore/record/process.h"

struct memory_snapshot_thread {
    pid_t tid;
    char name[TASK_NAME_SIZE];
    enum stop_obstacle obstacle;
    bool lacks_registers;         /* only the arguments of its call are known */
    uint64_t sp, descriptor;      /* or 0; the second is in glibc's struct pthread */
    struct memory_copy registers; /* without an address */
};

/* Zero is an empty one. */
struct memory_snapshot {
    struct region_map map;
    VEC(struct memory_copy) runs; /* ascending; those that touch are one */
    VEC(struct memory_snapshot_thread) threads;
    uint64_t page_size, copied_bytes;
    int64_t pause_ns;
    bool is_inconsistent; /* a thread that was not stopped has changed something meanwhile */

    void *storage; /* a mapping that holds all the bytes, or NULL */
    size_t storage_size;
};

void memory_snapshot_free(struct memory_snapshot *snapshot);

/* The first run that ends after an address, or NULL. `hint`, which may be NULL, is tried first. */
const struct memory_copy *memory_snapshot_next_run(const struct memory_snapshot *snapshot,
                                                   uint64_t address,
                                                   const struct memory_copy *hint);
/* What was not copied reads as zero, as untouched memory is. */
void memory_snapshot_read(const struct memory_snapshot *snapshot, uint64_t address, void *out,
                          size_t size);
/* The snapshot as a memory in which a read of what was not copied fails. */
struct memory memory_snapshot_memory(const struct memory_snapshot *snapshot);

static inline uint64_t run_word(const struct memory_copy *run, size_t index)
{
    uint64_t word;
    memcpy(&word, run->bytes + index * sizeof word, sizeof word);
    return word;
}
