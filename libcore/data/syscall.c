#include "libcore/data/syscall.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libcore/base/text.h"

/* Every call that takes a path or works on a descriptor, in any ABI, in the order of strcmp(). */
static const struct syscall file_calls[] = {
#include "libcore/data/file_calls.inc"
};

/* Calls since Linux 5.1 have one number in every ABI. These may be newer than our headers. */
static const char *const recent_names[SYSCALL_NUMBERS] = {
    [451] = "cachestat",         [452] = "fchmodat2",        [453] = "map_shadow_stack",
    [454] = "futex_wake",        [455] = "futex_wait",       [456] = "futex_requeue",
    [457] = "statmount",         [458] = "listmount",        [459] = "lsm_get_self_attr",
    [460] = "lsm_set_self_attr", [461] = "lsm_list_modules", [462] = "mseal",
    [463] = "setxattrat",        [464] = "getxattrat",       [465] = "listxattrat",
    [466] = "removexattrat",     [467] = "open_tree_attr",   [468] = "file_getattr",
    [469] = "file_setattr",
};

static struct syscall by_number[2][SYSCALL_NUMBERS];

static int compare_name(const void *name, const void *call)
{
    return strcmp(name, ((const struct syscall *)call)->name);
}

static struct syscall describe(const char *name, bool compat)
{
    /* The 32-bit call of this name has its arguments in memory; programs use mmap2. */
    const bool usable = name && !(compat && strcmp(name, "mmap") == 0);
    const struct syscall *known =
        usable ? bsearch(name, file_calls, COUNT_OF(file_calls), sizeof *file_calls, compare_name)
               : NULL;
    return known ? *known : (struct syscall){name, "", RESULT_OTHER};
}

static void index_by_number(void)
{
    for (size_t number = 0; number < SYSCALL_NUMBERS; number++) {
        by_number[false][number] =
            describe(native_syscall_names[number] ?: recent_names[number], false);
        by_number[true][number] =
            describe(compat_syscall_names[number] ?: recent_names[number], true);
    }
}

const struct syscall *syscall_find(struct syscall_id id)
{
    static const struct syscall unknown = {.signature = ""};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_by_number);
    return id.number < SYSCALL_NUMBERS ? &by_number[id.compat][id.number] : &unknown;
}

struct syscall_name syscall_name(struct syscall_id id)
{
    struct syscall_name name;
    const char *known = syscall_find(id)->name;
    if (known)
        text_copy(name.text, sizeof name.text, known);
    else
        snprintf(name.text, sizeof name.text, "syscall_%d", (int)id.number);
    return name;
}

int syscall_argument(const struct syscall *call, enum argument_kind kind)
{
    const char *letter = strchr(call->signature, (int)kind);
    return letter ? (int)(letter - call->signature) : -1;
}

const char *errno_name(int number)
{
    enum { FIRST_INTERNAL = 512 };
    static const char *const internal[] = {"ERESTARTSYS", "ERESTARTNOINTR", "ERESTARTNOHAND",
                                           "ENOIOCTLCMD", "ERESTART_RESTARTBLOCK"};
    if (number >= FIRST_INTERNAL && number < FIRST_INTERNAL + (int)COUNT_OF(internal))
        return internal[number - FIRST_INTERNAL];
    return number ? strerrorname_np(number) : NULL;
}
