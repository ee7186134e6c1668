#pragma once

/* Stacks as module and offset, and the names that are put to them later. */

#include <sys/types.h>

#include "libcore/base/macros.h"

enum { MAX_STACK_FRAMES = 4096, BUILD_ID_TEXT_SIZE = 2 * 64 + 1 };

/* A frame in this module is no code but a remark, and its offset is an enum remark. */
#define MODULE_REMARK UINT32_MAX
/* The offset is an address in the kernel. */
#define MODULE_KERNEL (UINT32_MAX - 1)
/* It is the number of a label: the name of a function of the kernel's, or some other words. */
#define MODULE_KERNEL_LABEL (UINT32_MAX - 2)
#define MODULE_LABEL (UINT32_MAX - 3)

enum remark {
    REMARK_CUT,            /* the frames further out could not be found */
    REMARK_RUNNING_UNSEEN, /* the thread was running, but gave no sample */
    REMARK_BLOCKED_UNSEEN, /* the thread was blocked, and its stack could not be read */
    REMARK_PRUNED,         /* calls with too few samples to show */
    REMARK_CHARGED,        /* every frame was to be charged to its caller */
    REMARK_COUNT,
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

static inline struct frame frame_of_remark(enum remark remark)
{
    return (struct frame){.offset = remark, .module = MODULE_REMARK};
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
    const struct module *module; /* NULL for a remark */
    uint64_t offset;             /* of its start, or of the instruction where that is unknown */
    const char *short_name;      /* without long template arguments */
    bool is_inlined;
};

static inline bool function_is_kernel(const struct function *function)
{
    return function->module && function->module->is_kernel;
}

bool function_is_unnamed_jit_code(const struct function *function);

struct place {
    const struct function *function;
    const char *file; /* NULL without line information */
    unsigned line;
    const struct place *outer; /* where its function was inlined, or NULL */
};

/* Where it is in the function that was compiled. */
static inline const struct place *place_outermost(const struct place *place)
{
    while (place->outer)
        place = place->outer;
    return place;
}

const struct place *place_of_remark(enum remark remark);

/* Gives a frame's innermost place, which stays valid while the namer lives. */
struct namer {
    const struct place *(*name)(void *context, struct frame frame);
    void *context;
};
