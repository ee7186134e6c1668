/*
 * C++'s new and delete, which other allocators replace too. A program may replace the basic forms
 * itself, so as in the standard library each further form calls a basic one by its public name.
 */

#include <dlfcn.h>
#include <stdlib.h>

#include "libcore/preload/malloc/preload.h"

#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

typedef void *any_new(size_t size, size_t second, size_t third);

/* Only C++ can call the new handler and throw. A library that dlopen brought in keeps to itself. */
COLD static any_new *standard(const char *symbol)
{
    static const char *const libraries[] = {"libstdc++.so.6", "libc++abi.so.1"};
    any_new *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(libraries); i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        found = library ? dlsym(library, symbol) : NULL;
    }
    if (!found && !(found = dlsym(RTLD_NEXT, symbol))) {
        message_print("new has failed, and there is no C++ library to throw the exception");
        abort();
    }
    return found;
}

DEFINE_AS(void *, new_plain, "_Znwm", size_t size)
{
    return allocate(size, 0, ALLOC_LOG_NEW, CALLER) ?: standard("_Znwm")(size, 0, 0);
}

DEFINE_AS(void *, new_aligned, "_Znwm" ALIGNED, size_t size, size_t alignment)
{
    return allocate(size, alignment, ALLOC_LOG_NEW, CALLER)
               ?: standard("_Znwm" ALIGNED)(size, alignment, 0);
}

DEFINE_AS(void, delete_plain, "_ZdlPv", void *memory)
{
    release(memory, ALLOC_LOG_DELETE, CALLER);
}

DEFINE_AS(void, delete_aligned, "_ZdlPv" ALIGNED, void *memory, UNUSED size_t alignment)
{
    release(memory, ALLOC_LOG_DELETE, CALLER);
}

/* clang-format off */
DEFINE_AS(void *, new_array, "_Znam", size_t size) { return new_plain(size); }
DEFINE_AS(void *, new_aligned_array, "_Znam" ALIGNED, size_t size, size_t alignment) { return new_aligned(size, alignment); }

DEFINE_AS(void, delete_array, "_ZdaPv", void *memory) { delete_plain(memory); }
DEFINE_AS(void, delete_sized, "_ZdlPvm", void *memory) { delete_plain(memory); }
DEFINE_AS(void, delete_quietly, "_ZdlPv" NOTHROW, void *memory) { delete_plain(memory); }
DEFINE_AS(void, delete_sized_array, "_ZdaPvm", void *memory) { delete_array(memory); }
DEFINE_AS(void, delete_array_quietly, "_ZdaPv" NOTHROW, void *memory) { delete_array(memory); }

DEFINE_AS(void, delete_aligned_array, "_ZdaPv" ALIGNED, void *memory, size_t alignment) { delete_aligned(memory, alignment); }
DEFINE_AS(void, delete_sized_aligned, "_ZdlPvm" ALIGNED, void *memory, UNUSED size_t size, size_t alignment) { delete_aligned(memory, alignment); }
DEFINE_AS(void, delete_aligned_quietly, "_ZdlPv" ALIGNED NOTHROW, void *memory, size_t alignment) { delete_aligned(memory, alignment); }
DEFINE_AS(void, delete_sized_aligned_array, "_ZdaPvm" ALIGNED, void *memory, UNUSED size_t size, size_t alignment) { delete_aligned_array(memory, alignment); }
DEFINE_AS(void, delete_aligned_array_quietly, "_ZdaPv" ALIGNED NOTHROW, void *memory, size_t alignment) { delete_aligned_array(memory, alignment); }
/* clang-format on */

/* The program may have replaced it. */
static bool is_ours(const void *function)
{
    struct dl_find_object found, own;
    return _dl_find_object((void *)function, &found) == 0 &&
           _dl_find_object(&settings, &own) == 0 && found.dlfo_link_map == own.dlfo_link_map;
}

/* The forms that do not throw have to catch, so all but the easy case is left to the library's. */
#define QUIET_NEW(name, symbol, alignment, is_easy)                                                \
    DEFINE_AS(void *, name, symbol, size_t size, size_t second, size_t third)                      \
    {                                                                                              \
        static any_new *found;                                                                     \
        void *memory = (is_easy) ? allocate(size, alignment, ALLOC_LOG_NEW, CALLER) : NULL;        \
        if (!memory && !FETCH(found))                                                              \
            PUBLISH(found, standard(symbol));                                                      \
        return memory ?: FETCH(found)(size, second, third);                                        \
    }

QUIET_NEW(new_quietly, "_Znwm" NOTHROW, 0, is_ours(new_plain))
QUIET_NEW(new_array_quietly, "_Znam" NOTHROW, 0, is_ours(new_plain) && is_ours(new_array))
QUIET_NEW(new_aligned_quietly, "_Znwm" ALIGNED NOTHROW, second, is_ours(new_aligned))
QUIET_NEW(new_aligned_array_quietly, "_Znam" ALIGNED NOTHROW, second,
          is_ours(new_aligned) && is_ours(new_aligned_array))
