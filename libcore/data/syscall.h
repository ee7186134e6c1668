#pragma once

/* System calls: their names in each ABI, and what their arguments mean. */

#include "libcore/base/macros.h"

enum { SYSCALL_ARGUMENTS = 6, SYSCALL_NUMBERS = 512 };

struct syscall_id {
    uint32_t number;
    bool compat; /* made through the 32-bit ABI, which numbers its calls differently */
};

/* The letters of a signature. */
enum argument_kind {
    ARGUMENT_FD = 'f',
    ARGUMENT_DIRECTORY_FD = 'd', /* where the path after it starts from */
    ARGUMENT_PATH = 'p',
    ARGUMENT_LINK_TEXT = 't', /* what a symbolic link will hold: shown as it is */
    ARGUMENT_OFFSET = 'o',
    ARGUMENT_OPEN_FLAGS = 'O',
    ARGUMENT_MAP_FLAGS = 'M',
    ARGUMENT_OTHER = '-',
};

enum result_kind { RESULT_OTHER, RESULT_BYTES, RESULT_FD, RESULT_OFFSET };

struct syscall {
    const char *name;      /* NULL for a number that we do not know */
    const char *signature; /* a letter an argument; empty unless the call works on a file */
    enum result_kind result;
};

/* Never NULL. */
const struct syscall *syscall_find(struct syscall_id id);

/* The kernel's name, or "syscall_N". */
struct syscall_name {
    char text[32];
};
struct syscall_name syscall_name(struct syscall_id id);

/* The position of the first argument of a kind, or -1. */
int syscall_argument(const struct syscall *call, enum argument_kind kind);

/* The error number in a call's result, or 0 if it succeeded. */
static inline int syscall_errno(int64_t result)
{
    return result < 0 && result >= -4095 ? (int)-result : 0;
}

/* "ENOENT", with the kernel's internal restart codes too; NULL if the number has no name. */
const char *errno_name(int number);

/* Names by number, generated from the kernel's headers. */
extern const char *const native_syscall_names[SYSCALL_NUMBERS];
extern const char *const compat_syscall_names[SYSCALL_NUMBERS];
