#include "libcore/linux/syscall.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "libcore/base/text.h"
#include "libcore/record/kernel_shared.h"

/* The calls of any ABI that we know more of than their names, in the order of strcmp(). */
static const struct syscall known_calls[] = {
#include "libcore/linux/known_calls.inc"
};

static const struct syscall ring_calls[] = {
#include "libcore/linux/ring_calls.inc"
};

static const struct syscall disk_calls[] = {
    [DISK_PAGE_IN] = {"page_in", "vsQo", RESULT_BYTES},
    [DISK_PAGE_OUT] = {"page_out", "vsQo", RESULT_BYTES},
    [DISK_READ] = {"disk_read", "vsQ", RESULT_BYTES},
    [DISK_WRITE] = {"disk_write", "vsQ", RESULT_BYTES},
    [DISK_FLUSH] = {"disk_flush", "v", RESULT_OTHER},
    [DISK_DISCARD] = {"disk_discard", "vsQ", RESULT_BYTES},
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

static struct syscall by_number[CALL_TABLES][SYSCALL_NUMBERS];

static int compare_name(const void *name, const void *call)
{
    return strcmp(name, ((const struct syscall *)call)->name);
}

static void insert_high_halves(char *signature)
{
    for (size_t i = 0; signature[i] && i + 1 < SYSCALL_ARGUMENTS; i++) {
        const bool is_long = signature[i] == ARGUMENT_OFFSET ||
                             signature[i] == ARGUMENT_LONG_LENGTH ||
                             signature[i] == ARGUMENT_LONG_OTHER;
        if (is_long && signature[i + 1] != ARGUMENT_HIGH_HALF) {
            memmove(&signature[i + 2], &signature[i + 1], SYSCALL_ARGUMENTS - i - 2);
            signature[i + 1] = ARGUMENT_HIGH_HALF;
        }
    }
}

static struct syscall describe(const char *name, bool compat)
{
    /* The 32-bit call of this name has its arguments in memory; programs use mmap2. */
    const bool usable = name && !(compat && strcmp(name, "mmap") == 0);
    const struct syscall *known = usable ? bsearch(name, known_calls, COUNT_OF(known_calls),
                                                   sizeof *known_calls, compare_name)
                                         : NULL;
    struct syscall call = known ? *known : (struct syscall){.name = name};
    if (compat)
        insert_high_halves(call.signature);
    return call;
}

/* A text comes last, so that a symbolic link is shown before what it leads to. */
static void find_operands(struct syscall *call)
{
    for (size_t i = 0; i < SYSCALL_OPERANDS; i++)
        call->operands[i] = (struct operand){.fd = NO_ARGUMENT, .path = NO_ARGUMENT};
    for (uint8_t at = 0; call->signature[at] && call->operand_count < SYSCALL_OPERANDS; at++) {
        const char letter = call->signature[at];
        struct operand *next = &call->operands[call->operand_count];
        if (letter == ARGUMENT_FD || letter == ARGUMENT_DIRECTORY_FD)
            next->fd = at;
        else if (letter == ARGUMENT_PATH)
            next->path = at;
        call->operand_count += letter == ARGUMENT_FD || letter == ARGUMENT_PATH;
    }
    const int text = syscall_argument(call, ARGUMENT_TEXT);
    if (text >= 0)
        call->operands[call->operand_count++] =
            (struct operand){.fd = NO_ARGUMENT, .path = (uint8_t)text, .verbatim = true};
}

static void find_detail(struct syscall *call)
{
    static const struct {
        enum argument_kind kind;
        uint8_t size;
    } details[] = {
        {ARGUMENT_OPEN_HOW, 16}, {ARGUMENT_LOCK, 24}, {ARGUMENT_ADDRESS, MAX_DETAIL_SIZE}};
    for (size_t i = 0; i < COUNT_OF(details); i++) {
        const int position = syscall_argument(call, details[i].kind);
        if (position >= 0)
            call->detail = (struct call_detail){
                .address = (uint8_t)position,
                .size_argument = (uint8_t)syscall_argument(call, ARGUMENT_ADDRESS_SIZE),
                .size = details[i].size};
    }
}

static void finish_table(enum call_table table)
{
    for (size_t number = 0; number < SYSCALL_NUMBERS; number++) {
        find_operands(&by_number[table][number]);
        find_detail(&by_number[table][number]);
    }
}

static void index_native_calls(void)
{
    for (size_t number = 0; number < SYSCALL_NUMBERS; number++)
        by_number[TABLE_NATIVE][number] =
            describe(native_syscall_names[number] ?: recent_names[number], false);
    finish_table(TABLE_NATIVE);
}

/* Most runs never need these. */
static void index_other_calls(void)
{
    memcpy(by_number[TABLE_RING], ring_calls, sizeof ring_calls);
    memcpy(by_number[TABLE_DISK], disk_calls, sizeof disk_calls);
    for (size_t number = 0; number < SYSCALL_NUMBERS; number++)
        by_number[TABLE_COMPAT][number] =
            describe(compat_syscall_names[number] ?: recent_names[number], true);
    finish_table(TABLE_COMPAT);
    finish_table(TABLE_RING);
    finish_table(TABLE_DISK);
}

/* The last number is unassigned, and stands for those beyond. */
const struct syscall *syscall_find(struct syscall_id id)
{
    static pthread_once_t once[] = {PTHREAD_ONCE_INIT, PTHREAD_ONCE_INIT};
    static _Thread_local bool is_indexed[COUNT_OF(once)];
    const bool is_other = id.table != TABLE_NATIVE;
    if (!is_indexed[is_other])
        is_indexed[is_other] =
            pthread_once(&once[is_other], is_other ? index_other_calls : index_native_calls) == 0;
    return &by_number[id.table][MIN(id.number, SYSCALL_NUMBERS - 1U)];
}

struct syscall_name syscall_name(struct syscall_id id)
{
    struct syscall_name name;
    const char *known = syscall_find(id)->name;
    if (known)
        text_copy(name.text, sizeof name.text, known);
    else
        snprintf(name.text, sizeof name.text, "%s_%d", id.table == TABLE_RING ? "uring" : "syscall",
                 (int)id.number);
    return name;
}

int syscall_argument(const struct syscall *call, enum argument_kind kind)
{
    const char *letter = strchr(call->signature, (int)kind);
    return letter ? (int)(letter - call->signature) : -1;
}

int operand_fd(const struct operand *operand, const uint64_t *arguments)
{
    const int fd = operand->fd == NO_ARGUMENT ? AT_FDCWD : (int)arguments[operand->fd];
    return fd >= 0 || (fd == AT_FDCWD && operand->path != NO_ARGUMENT) ? fd : -1;
}

bool syscall_maps_no_file(const struct syscall *call, const uint64_t *arguments)
{
    const int flags = syscall_argument(call, ARGUMENT_MAP_FLAGS);
    return flags >= 0 && arguments[flags] & MAP_ANONYMOUS;
}

const char *errno_name(int number)
{
    static const char *const internal[] = {"ERESTARTSYS", "ERESTARTNOINTR", "ERESTARTNOHAND",
                                           "ENOIOCTLCMD", "ERESTART_RESTARTBLOCK"};
    if (number >= FIRST_INTERNAL_ERRNO && number < FIRST_INTERNAL_ERRNO + (int)COUNT_OF(internal))
        return internal[number - FIRST_INTERNAL_ERRNO];
    return number ? strerrorname_np(number) : NULL;
}

bool syscall_maps_memory(const struct syscall *call)
{
    static const char *const names[] = {"brk", "mmap", "munmap", "mremap", "mprotect", "madvise"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (syscall_is(call, names[i]))
            return true;
    return false;
}
