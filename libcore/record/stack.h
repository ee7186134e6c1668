#pragma once

/* Stacks as module and offset, and the names that are put to them later. */

#include <sys/types.h>

#include "libcore/base/macros.h"

enum { MAX_STACK_FRAMES = 4096, BUILD_ID_TEXT_SIZE = 2 * 64 + 1 };

/* A frame in this module is no code but a pseudo-frame, and its offset is an enum pseudo_frame. */
#define MODULE_PSEUDO UINT32_MAX
/* The offset is an address in the kernel. */
#define MODULE_KERNEL (UINT32_MAX - 1)
/* It is the number of a label: the name of a function of the kernel's, or some other words. */
#define MODULE_KERNEL_LABEL (UINT32_MAX - 2)
#define MODULE_LABEL (UINT32_MAX - 3)

/* The numbers are part of the recording format. */
enum pseudo_frame {
    PSEUDO_CUT = 0,            /* the frames further out could not be found */
    PSEUDO_RUNNING_UNSEEN = 1, /* the thread was running, but gave no sample */
    PSEUDO_BLOCKED_UNSEEN = 2, /* the thread was blocked, and its stack could not be read */
    PSEUDO_PRUNED = 3,         /* calls with too few samples to show */
    PSEUDO_CHARGED = 4,        /* every frame was to be charged to its caller */
    PSEUDO_COUNT,
};

/* Has no padding, so that stacks compare as bytes. */
struct frame {
    /*
     * From the module's load address to the instruction. In a caller's frame that is the last byte
     * of the call, since the return address may already belong to the next function or line.
     */
    uint64_t offset;
    uint32_t module;  /* modules are numbered from 0 as they are announced */
    uint32_t guessed; /* 1 if it was found without the unwind tables */
};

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
};

static inline bool function_is_kernel(const struct function *function)
{
    return function->module && function->module->is_kernel;
}

bool function_is_unnamed_jit_code(const struct function *function);

struct source_location {
    const struct function *function;
    const char *file; /* NULL without line information */
    unsigned line;
    const struct source_location *outer; /* where its function was inlined, or NULL */
};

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
};

/* Gives a frame's innermost location, which stays valid while the namer lives. */
struct namer {
    const struct source_location *(*name)(void *context, struct frame frame);
    void *context;
};
