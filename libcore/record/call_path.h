#pragma once

/* The files and the result of a system call, as both raw and recorded calls hold them. */

#include <stdbool.h>
#include <stdint.h>

enum { SYSCALL_OPERANDS = 2 };

/* A file that a call named, or whose descriptor it was given. */
struct call_path {
    const char *text; /* absolute, or like "pipe:[7]"; NULL if there is none or it is unknown */
    const char *endpoints; /* of a socket or pipe; NULL if unknown */
    bool cut;              /* it could not be had whole: "..." stands for what is missing */
    bool deleted;
    bool by_descriptor; /* the call gave no name, or an empty one */
    bool has_links;     /* it is as a program gave it, so ".." cannot be taken off it */
};

/* The error number in a call's result, or 0 if it succeeded. */
static inline int syscall_errno(int64_t result)
{
    return result < 0 && result >= -4095 ? (int)-result : 0;
}
