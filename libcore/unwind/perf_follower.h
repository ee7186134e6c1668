#pragma once

/* The address spaces of the traced processes, as they were at the record that is worked on. */

#include "libcore/base/time_budget.h"
#include "libcore/linux/perf/perf.h"
#include "libcore/record/trace_writer.h"
#include "libcore/unwind/module_cache.h"
#include "libcore/unwind/unwinder.h"

enum area_kind { AREA_ANONYMOUS, AREA_STACK, AREA_FILE, AREA_KERNEL };

struct area {
    uint64_t start, end;
    uint32_t label;
    uint8_t kind, protection;
    bool is_shared;
};

struct space {
    uint64_t number;
    VEC(struct area) areas;
    struct code_map code; /* only its ranges */
    struct jit_search jit;
    bool has_memory, is_compat; /* a kernel thread has none */
    bool is_stale;              /* word of a mapping may have been lost */
    bool has_losses;            /* one of its threads has ended */
    bool has_new_stacks;
    int64_t read_ns; /* when it was read from /proc, or 0 */
    int64_t gone_ns; /* when none was found left, or 0 */
};

struct spaces {
    struct trace_writer *writer;
    struct perf *perf;      /* the owner's, once it is attached */
    const char *cpu_notice; /* the last that was told */
    bool wants_areas, wants_code;
    struct time_budget rereading;
    struct module_cache code;
    struct map by_pid;
    uint64_t count;
    struct frame frames[MAX_SAMPLE_FRAMES];
};

/* On one that is zero. What is wanted has to be set before it is attached. */
void spaces_init(struct spaces *spaces, struct trace_writer *writer);
void spaces_free(struct spaces *spaces);
/* NULL for a process that is not traced. A stale one is read again, if that can be afforded. */
struct space *spaces_find(struct spaces *spaces, pid_t pid);
/* A new one for that process: a copy of `origin`, or empty if that is NULL. */
struct space *spaces_add(struct spaces *spaces, pid_t pid, const struct space *origin);
/* Reads those of the targets and their descendants, or of all, and has perf tell of changes. */
bool spaces_attach(struct spaces *spaces, struct perf *perf, const pid_list *targets,
                   struct error *error);
/* The same for one process that perf has let go of, if it is still there. */
void spaces_attach_anew(struct spaces *spaces, struct perf *perf, pid_t pid);
void spaces_take(struct spaces *spaces, const struct perf_record *record);
/* As EVENT_SAMPLE, unless it has no frame. */
bool spaces_send_stack(struct spaces *spaces, pid_t pid, const struct perf_record *sample);
void space_remap(struct space *space, uint64_t old_start, uint64_t start, uint64_t size);
/* Forgets those that had gone by the trace writer's time, and looks for the names of JIT code. */
void spaces_sweep(struct spaces *spaces);

/* By x86's error code. A page-in cannot be told yet. `space` may be NULL. */
enum fault_kind space_classify(const struct space *space, uint64_t address, uint64_t error_code,
                               uint32_t *label);
