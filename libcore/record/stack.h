#pragma once

/* Stacks as module and offset, and the names that are put to them later. */

#include <sys/types.h>

#include "libcore/base/macros.h"

/* A runtime's name for a thread can be much longer than the kernel's. */
enum { THREAD_NAME_SIZE = 256 };
enum { MAX_STACK_FRAMES = 4096, BUILD_ID_TEXT_SIZE = 2 * 64 + 1 };

/* A frame in this module is no code but a pseudo-frame, and its offset is an enum pseudo_frame. */
#define MODULE_PSEUDO UINT32_MAX
/* The offset is an address in the kernel. */
#define MODULE_KERNEL (UINT32_MAX - 1)
/* It is the number of a label: the name of a function of the kernel's, or some other words. */
#define MODULE_KERNEL_LABEL (UINT32_MAX - 2)
#define MODULE_LABEL (UINT32_MAX - 3)
/* It is the number of an EVENT_RUNTIME_LOCATION. */
#define MODULE_RUNTIME (UINT32_MAX - 4)

/* The numbers are part of the recording format. */
enum pseudo_frame {
    PSEUDO_CUT = 0,            /* the frames further out could not be found */
    PSEUDO_RUNNING_UNSEEN = 1, /* the thread was running, but gave no sample */
    PSEUDO_BLOCKED_UNSEEN = 2, /* the thread was blocked, and its stack could not be read */
    PSEUDO_PRUNED = 3,         /* calls with too few samples to show */
    PSEUDO_CHARGED = 4,        /* every frame was to be charged to its caller */
    PSEUDO_TORN = 5,           /* a runtime's frames changed while they were read */
    PSEUDO_RUNTIME_UNSEEN = 6, /* a runtime's frames are missing here */
    PSEUDO_NATIVE_UNSEEN = 7,  /* the native frames were of another moment than the runtime's */
    PSEUDO_COUNT,
};

/* Has no padding, so that stacks compare as bytes. */
struct frame {
    /*
     * From the module's load address to the instruction. In a caller's frame that is the last byte
     * of the call, since the return address may already belong to the next function or line.
     */
    uint64_t offset;
    uint32_t module;         /* modules are numbered from 0 as they are announced */
    uint16_t guessed;        /* 1 if it was found without the unwind tables */
    uint16_t is_interpreter; /* 1 for a runtime's own native code, which only --native shows */
};

static inline bool frame_is_in_module(struct frame frame)
{
    return frame.module < MODULE_RUNTIME;
}

/* A thread's part in the lock that lets one thread run at a time: Python's GIL, or Ruby's GVL. */
enum gil_state { GIL_UNUSED, GIL_HELD, GIL_AWAITED };

static inline struct frame frame_of_pseudo(enum pseudo_frame pseudo_frame)
{
    return (struct frame){.offset = pseudo_frame, .module = MODULE_PSEUDO};
}

/* A file of code in the target, or all of its code that has no file. */
struct module {
    const char *path;
    uint64_t load_address, end_address;
    char build_id[BUILD_ID_TEXT_SIZE]; /* empty if it has none */
    int fd;                            /* the very file that is mapped, or -1 */
    int debug_fd;                      /* its separate debug file, or -1 */
    pid_t pid;                         /* the first process that it was seen in */
    bool is_kernel;
};

bool module_is_libc(const struct module *module);

/* Of a process and its machine. A text is empty, and a size 0, where that is unknown. */
struct process_info {
    char program[4096], kernel[256], distribution[128];
    uint64_t virtual_bytes, resident_bytes, peak_bytes, swapped_bytes;
    uint64_t footprint_bytes; /* what no file backs, in memory or swapped */
};

/* There is one of these for each function, so their addresses can be compared. */
struct function {
    const char *name;            /* NULL if it has no symbol */
    const struct module *module; /* NULL for a pseudo-frame */
    uint64_t offset;             /* of its start, or of the instruction where that is unknown */
    const char *short_name;      /* without long template arguments */
    bool is_inlined;
    /* Only for a function of a language runtime: its source file, which tells equal names apart. */
    const char *runtime_file;
};

static inline bool function_is_kernel(const struct function *function)
{
    return function->module && function->module->is_kernel;
}

/* Whether its frames' offsets are those of code. A runtime's module is named like "[python]". */
static inline bool function_has_offsets(const struct function *function)
{
    return function->module && !function->module->is_kernel &&
           !(function->runtime_file && *function->module->path == '[');
}

/*
 * The end of a source file's path, for a text. It is the base name unless that is a common one:
 * then "cart/index.js", "semver/classes/range.js" in a package of npm, or "node:internal/timers".
 */
const char *source_short_name(const char *path);

struct source_location {
    const struct function *function;
    const char *file; /* NULL without line information */
    unsigned line;
    const struct source_location *outer; /* where its function was inlined, or NULL */
};

static inline bool location_has_line(const struct source_location *location)
{
    return location->file && (location->line || !location->function->runtime_file);
}

/* A runtime's frames are told apart by their lines, as in its own dumps; others by function. */
static inline uint64_t location_identity(const struct source_location *location)
{
    const struct function *function = location->function;
    return (uintptr_t)function ^ (function->runtime_file ? (uint64_t)location->line << 48 : 0);
}

/* Where it is in the function that was compiled. */
static inline const struct source_location *
location_outermost(const struct source_location *location)
{
    while (location->outer)
        location = location->outer;
    return location;
}

const struct source_location *location_of_pseudo(enum pseudo_frame pseudo_frame);

/* A frame with plain names, for when it leaves the process that has its namer. */
struct named_frame {
    const char *function, *module, *file; /* each NULL if unknown */
    int64_t offset, line;                 /* or -1 */
    bool guessed;
    bool is_runtime, is_interpreter; /* as in a named_location */
};

/* Gives a frame's innermost location, which stays valid while the namer lives. */
struct namer {
    const struct source_location *(*name)(void *context, struct frame frame);
    void *context;
};
