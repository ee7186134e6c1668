#pragma once

/* System calls: their names in each ABI, and what their arguments mean. */

#include "libcore/base/macros.h"
#include "libcore/record/call_path.h"

enum { SYSCALL_ARGUMENTS = 6, SYSCALL_NUMBERS = 512 };

/* Each numbers its calls in its own way. The last two hold work that is shown like a call. */
enum call_table { TABLE_NATIVE, TABLE_COMPAT, TABLE_RING, TABLE_DISK, CALL_TABLES };

struct syscall_id {
    uint32_t number;
    enum call_table table;
};

static inline struct syscall_id syscall_id(uint64_t number, bool compat)
{
    return (struct syscall_id){(uint32_t)number, compat ? TABLE_COMPAT : TABLE_NATIVE};
}

/* The letters of a signature. Those for flags are in instruments/files/model/call_flags.c. */
enum argument_kind {
    ARGUMENT_FD = 'f',
    ARGUMENT_DIRECTORY_FD = 'd', /* where the path after it starts from */
    ARGUMENT_PATH = 'p',
    ARGUMENT_TEXT = 't', /* a name that is not looked up, as a symbolic link's: shown as it is */

    /* These three have 64 bits, and in the 32-bit ABI a high half follows them. */
    ARGUMENT_OFFSET = 'o',
    ARGUMENT_LONG_LENGTH = 'l',
    ARGUMENT_LONG_OTHER = 'j',
    ARGUMENT_HIGH_HALF = 'h',

    ARGUMENT_LENGTH = 'n',
    ARGUMENT_PAGE_OFFSET = 'q',
    ARGUMENT_MODE = 'm',
    ARGUMENT_UID = 'u',
    ARGUMENT_GID = 'g',
    ARGUMENT_IPC_KEY = 'e',
    ARGUMENT_IPC_ID = 'k',
    ARGUMENT_LAST_FD = 'b', /* of a range */
    ARGUMENT_OPEN_FLAGS = 'O',
    ARGUMENT_MAP_FLAGS = 'M',
    ARGUMENT_COMMAND = 'C',
    ARGUMENT_DEVICE = 'v',
    ARGUMENT_SECTOR = 's',

    /* These three point to a call's detail. */
    ARGUMENT_OPEN_HOW = 'H',
    ARGUMENT_LOCK = 'K',
    ARGUMENT_ADDRESS = 'a',
    ARGUMENT_ADDRESS_SIZE = 'z',

    ARGUMENT_OTHER = '-',
};

enum result_kind { RESULT_OTHER, RESULT_BYTES, RESULT_FD, RESULT_OFFSET };

enum call_trait {
    CALL_NETWORK = 1 << 0,
    CALL_EXECUTES = 1 << 1,
    CALL_ADVANCES = 1 << 2, /* it moves its file's position by its result */
    CALL_IDLES = 1 << 3,    /* it is how a thread waits when it has nothing to do */
};

enum { NO_ARGUMENT = 0xff };

/* One file that a call works on: the positions of its descriptor and its path, if it has them. */
struct operand {
    uint8_t fd, path;
    bool verbatim; /* the path is not looked up, so it has no starting directory */
};

/* The descriptor that an operand is or starts from: AT_FDCWD for a path alone, or else -1. */
int operand_fd(const struct operand *operand, const uint64_t *arguments);

/* A structure that an argument points to, and that has to be copied as the call begins. */
struct call_detail {
    uint8_t address, size_argument; /* positions */
    uint8_t size;                   /* the most there can be; 0 if the call has no detail */
};

enum { MAX_DETAIL_SIZE = 112 };

struct syscall {
    const char *name; /* NULL for a number that we do not know */
    /* A letter an argument; empty unless it is about files. */
    char signature[SYSCALL_ARGUMENTS + 1];
    enum result_kind result;
    unsigned traits; /* of enum call_trait */

    /* What follows from the signature. */
    struct operand operands[SYSCALL_OPERANDS];
    struct call_detail detail;
    uint8_t operand_count;
};

/* Never NULL. */
const struct syscall *syscall_find(struct syscall_id id);

/* The kernel's name, or "syscall_N". */
struct syscall_name {
    char text[32];
};
struct syscall_name syscall_name(struct syscall_id id);

/* Whether fsusage shows it. A call that we do not know may be about a file. */
static inline bool syscall_is_shown(const struct syscall *call)
{
    return !call->name || *call->signature;
}

static inline bool syscall_is(const struct syscall *call, const char *name)
{
    return call->name && __builtin_strcmp(call->name, name) == 0;
}

/* The position of the first argument of a kind, or -1. */
int syscall_argument(const struct syscall *call, enum argument_kind kind);
/* Whether the call, with these arguments, is a mapping that has no file. */
bool syscall_maps_no_file(const struct syscall *call, const uint64_t *arguments);

/* From the first to the last, the kernel's own codes for a call that a signal has cut short. */
enum { ERESTARTSYS = 512, ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };

/* "ENOENT", with the kernel's internal restart codes too; NULL if the number has no name. */
const char *errno_name(int number);

/* Names by number, generated from the kernel's headers. */
extern const char *const native_syscall_names[SYSCALL_NUMBERS];
extern const char *const compat_syscall_names[SYSCALL_NUMBERS];

/* Whether it is one of those with which an allocator changes its mappings. */
bool syscall_maps_memory(const struct syscall *call);
