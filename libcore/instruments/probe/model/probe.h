#pragma once

/*
 * The probes that a run has asked for, and their sites: the instructions and events to attach to.
 */

#include "libcore/base/intern.h"
#include "libcore/instruments/probe/model/hit.h"
#include "libcore/session/probe_options.h"
#include "libcore/symbol/instruction.h"

enum provider {
    PROVIDER_SYSCALL,
    PROVIDER_TRACEPOINT,
    PROVIDER_PID,
    PROVIDER_USDT,
    PROVIDER_KERNEL,
    PROVIDER_PROFILE,
    PROVIDERS,
};

extern const char *const provider_names[PROVIDERS];

static inline bool provider_is_users(enum provider provider)
{
    return provider == PROVIDER_PID || provider == PROVIDER_USDT;
}

struct probe_argument {
    const char *name, *type; /* each may be NULL */
    bool is_text, is_address;
};

/*
 * Either a single point, such as a tracepoint, or a function or system call with entry and return.
 */
struct probe {
    enum provider provider;
    const char *module, *function;
    const char *point; /* NULL for a function or system call */
    bool wants_entry, wants_return;
    bool loops_to_start;   /* its first instruction may be run more than once a call */
    bool is_in_go_program; /* even if the function is in C or assembly */
    bool is_calibration;   /* it is in our own code */
    uint32_t file;         /* of the providers for user code */
    uint64_t offset, size; /* of a user's function, as in a frame */
    uint32_t first_argument, argument_count;
    uint32_t wanted, wanted_as_text; /* a bit for each argument that is fetched */
};

struct site {
    uint32_t probe;
    bool is_entry; /* or a point */
    enum exit_kind exit_kind;
    /* `loops_back` is a jump to the entry. `is_for_loops` is also the instruction after it. */
    bool is_for_loops, loops_back;
    bool needs_loaded_file;  /* the kernel finds its semaphore only once the file is loaded */
    uint64_t offset, target; /* as in a frame; `target` is for EXIT_BY_JUMP */
    uint64_t file_offset, semaphore; /* in the file */
    uint64_t number;                 /* 2 * system call + is 32-bit; tracepoint id; timer period */
    struct site_plan plan;
};

struct probe_file {
    const char *path, *build_id;
    int fd;
};

struct omission {
    const char *function, *reason;
};

/* Zero is an empty one. */
struct probe_set {
    VEC(struct probe) probes;
    VEC(struct site) sites; /* those of a calibration come last */
    VEC(struct probe_argument) arguments;
    VEC(struct probe_file) files;
    VEC(struct omission) omissions;
    struct intern_pool texts;
    struct hit_shape shape;
};

void probe_set_free(struct probe_set *set);

static inline const struct probe_argument *probe_argument(const struct probe_set *set,
                                                          const struct probe *probe, size_t index)
{
    return &set->arguments.items[probe->first_argument + index];
}

/* "entry", "return", or its own name. */
static inline const char *probe_point(const struct probe *probe, bool is_return)
{
    return probe->point ?: is_return ? "return" : "entry";
}
