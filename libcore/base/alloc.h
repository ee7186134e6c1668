#pragma once

/* Allocation that cannot fail, and scope-exit cleanup. */

#include <errno.h>

#include "libcore/base/macros.h"

void *alloc_bytes(size_t size) __attribute__((returns_nonnull));
void *alloc_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *alloc_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
void *alloc_copy(const void *memory, size_t size) __attribute__((returns_nonnull));
char *alloc_text(const char *text) __attribute__((returns_nonnull));

/* NEW(struct point, .x = 1) is a point on the heap with its other members zero. */
#define NEW(type, ...) ((type *)alloc_copy(&(type){__VA_ARGS__}, sizeof(type)))

/* Sets what ends the process when memory has run out; without one, that aborts. */
void alloc_on_failure(void (*end_process)(void));
/* Sets memory aside, so that a run that uses up the rest can still finish its recording. */
void alloc_keep_reserve(void);
/* After a failed allocation: notes the shortage, and frees the reserve or else ends the process. */
void alloc_make_room(void);
/* Calls that and returns true, unless the size is 0 or so large that a file must be damaged. */
bool alloc_make_room_for(size_t count, size_t size);

/* Repeats a library's allocation as we do our own. malloc may leave ENOMEM even if it succeeds. */
#define ALLOC_FOR_LIBRARY(call, count, size)                                                       \
    ({                                                                                             \
        const int errno_before = errno;                                                            \
        void *allocated;                                                                           \
        while (!(allocated = (call)) && alloc_make_room_for(count, size))                          \
            continue;                                                                              \
        errno = errno_before;                                                                      \
        allocated;                                                                                 \
    })

void free_indirect(void *pointer_to_pointer);
/* Closes *fd unless it is negative, and sets it to -1. Leaves errno alone. */
void close_fd(int *fd);
/* Duplicates a descriptor; -1 for -1, or on failure. */
int copy_fd(int fd);
/* A file in memory that holds a copy of these bytes, or -1. */
int fd_of_bytes(const void *bytes, size_t size);
/* Moves a descriptor out of an AUTO_CLOSE variable. */
int take_fd(int *fd);

#define AUTO_FREE CLEANUP(free_indirect)
#define AUTO_CLOSE CLEANUP(close_fd)
