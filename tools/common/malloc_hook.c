/*
 * Makes the libraries' allocations as certain as our own. When malloc fails, libelf answers "no
 * such section" and libbpf "not supported", which would end as frames without names or a weaker
 * source.
 *
 * These take the place of the C library's functions in each tool, and call whichever come next.
 * They have an archive to themselves, so that they are left out where a sanitizer defines malloc.
 * tools/common/rescue.c does the same for the static executable.
 */

#include <dlfcn.h>
#include <stdlib.h>

#include "libcore/base/alloc.h"

#define NEXT(name)                                                                                 \
    ({                                                                                             \
        static __typeof__(name) *next;                                                             \
        if (!__atomic_load_n(&next, __ATOMIC_RELAXED))                                             \
            __atomic_store_n(&next, dlsym(RTLD_NEXT, #name), __ATOMIC_RELAXED);                    \
        __atomic_load_n(&next, __ATOMIC_RELAXED);                                                  \
    })

void *malloc(size_t size)
{
    return ALLOC_FOR_LIBRARY(NEXT(malloc)(size), 1, size);
}

void *calloc(size_t nmemb, size_t size)
{
    return ALLOC_FOR_LIBRARY(NEXT(calloc)(nmemb, size), nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return ALLOC_FOR_LIBRARY(NEXT(realloc)(ptr, size), 1, size);
}
