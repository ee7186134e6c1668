#include "libcore/instruments/files/model/call_flags.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "libcore/record/kernel_shared.h"

/* The C library defines it as 0, since the kernel sets it by itself for a 64-bit program. */
#ifdef __aarch64__
enum { KERNEL_LARGEFILE = 0400000 };
#else
enum { KERNEL_LARGEFILE = 0100000 };
#endif

struct word {
    uint32_t value;
    const char *name;
};

/* An argument holds one of `choices` in the bits of `mask`, and any `flags` in the others. */
struct flag_set {
    const struct word *flags, *choices;
    uint32_t mask;
    const char *none;
};

/* clang-format off */
#define W(name) {name, #name}
#define WORDS(...) (const struct word[]){__VA_ARGS__, {0}}
#define CHOICE(...) {.choices = WORDS(__VA_ARGS__), .mask = UINT32_MAX}

static const struct flag_set flag_sets[128] = {
    /* O_TMPFILE and O_SYNC contain other flags, and so come before them. */
    ['O'] = {WORDS(W(O_CREAT), W(O_EXCL), W(O_TRUNC), W(O_APPEND), W(O_TMPFILE), W(O_DIRECTORY),
                   W(O_SYNC), W(O_DSYNC), W(O_DIRECT), W(O_PATH), W(O_NOFOLLOW), W(O_NONBLOCK),
                   W(O_NOATIME), W(O_NOCTTY), W(O_ASYNC), W(O_CLOEXEC), {KERNEL_LARGEFILE, "O_LARGEFILE"}),
             WORDS(W(O_RDONLY), W(O_WRONLY), W(O_RDWR), W(O_ACCMODE)), O_ACCMODE},
    ['c'] = {WORDS(W(O_NONBLOCK), W(O_DIRECT), W(O_CLOEXEC))},
    ['A'] = {WORDS(W(AT_SYMLINK_NOFOLLOW), W(AT_SYMLINK_FOLLOW), W(AT_NO_AUTOMOUNT),
                   W(AT_EMPTY_PATH), W(AT_STATX_FORCE_SYNC), W(AT_STATX_DONT_SYNC))},
    ['U'] = {WORDS(W(AT_REMOVEDIR))},
    ['X'] = {WORDS(W(R_OK), W(W_OK), W(X_OK)), .none = "F_OK"},
    ['x'] = {WORDS(W(AT_EACCESS), W(AT_SYMLINK_NOFOLLOW), W(AT_EMPTY_PATH))},
    ['R'] = {WORDS(W(RENAME_NOREPLACE), W(RENAME_EXCHANGE), W(RENAME_WHITEOUT))},
    ['W'] = CHOICE(W(SEEK_SET), W(SEEK_CUR), W(SEEK_END), W(SEEK_DATA), W(SEEK_HOLE)),
    ['w'] = {WORDS(W(RWF_HIPRI), W(RWF_DSYNC), W(RWF_SYNC), W(RWF_NOWAIT), W(RWF_APPEND))},
    ['y'] = {WORDS({1, "IORING_FSYNC_DATASYNC"})},
    ['F'] = {WORDS(W(FALLOC_FL_KEEP_SIZE), W(FALLOC_FL_PUNCH_HOLE), W(FALLOC_FL_COLLAPSE_RANGE),
                   W(FALLOC_FL_ZERO_RANGE), W(FALLOC_FL_INSERT_RANGE), W(FALLOC_FL_UNSHARE_RANGE))},
    ['V'] = CHOICE(W(POSIX_FADV_NORMAL), W(POSIX_FADV_RANDOM), W(POSIX_FADV_SEQUENTIAL),
                   W(POSIX_FADV_WILLNEED), W(POSIX_FADV_DONTNEED), W(POSIX_FADV_NOREUSE)),
    ['Z'] = {WORDS(W(SYNC_FILE_RANGE_WAIT_BEFORE), W(SYNC_FILE_RANGE_WRITE),
                   W(SYNC_FILE_RANGE_WAIT_AFTER))},

    ['L'] = {WORDS(W(LOCK_SH), W(LOCK_EX), W(LOCK_UN), W(LOCK_NB))},
    ['C'] = CHOICE(W(F_DUPFD), W(F_GETFD), W(F_SETFD), W(F_GETFL), W(F_SETFL), W(F_GETLK),
                   W(F_SETLK), W(F_SETLKW), W(F_SETOWN), W(F_GETOWN), W(F_SETSIG), W(F_GETSIG),
                   {12, "F_GETLK64"}, {13, "F_SETLK64"}, {14, "F_SETLKW64"}, W(F_SETOWN_EX),
                   W(F_GETOWN_EX), W(F_OFD_GETLK), W(F_OFD_SETLK), W(F_OFD_SETLKW), W(F_SETLEASE),
                   W(F_GETLEASE), W(F_NOTIFY), W(F_DUPFD_CLOEXEC), W(F_SETPIPE_SZ),
                   W(F_GETPIPE_SZ), W(F_ADD_SEALS), W(F_GET_SEALS)),
    ['I'] = CHOICE(W(TCGETS), W(TCSETS), W(TCSETSW), W(TCSETSF), W(TIOCGWINSZ), W(TIOCSWINSZ),
                   W(TIOCGPGRP), W(TIOCSPGRP), W(TIOCSCTTY), W(FIONREAD), W(FIONBIO), W(FIOCLEX),
                   W(FIONCLEX), W(FIOASYNC)),
    ['J'] = CHOICE(W(IPC_RMID), W(IPC_SET), W(IPC_STAT), W(SHM_LOCK), W(SHM_UNLOCK)),
    ['r'] = CHOICE(W(F_RDLCK), W(F_WRLCK), W(F_UNLCK)),

    ['P'] = {WORDS(W(PROT_READ), W(PROT_WRITE), W(PROT_EXEC)), .none = "PROT_NONE"},
    ['M'] = {WORDS(W(MAP_FIXED), W(MAP_ANONYMOUS), W(MAP_DENYWRITE), W(MAP_LOCKED),
                   W(MAP_NORESERVE), W(MAP_POPULATE), W(MAP_HUGETLB), W(MAP_SYNC),
                   W(MAP_FIXED_NOREPLACE)),
             WORDS(W(MAP_SHARED), W(MAP_PRIVATE), W(MAP_SHARED_VALIDATE)), MAP_TYPE},
    ['Y'] = {WORDS(W(MS_ASYNC), W(MS_INVALIDATE), W(MS_SYNC))},
    ['B'] = {WORDS(W(MFD_CLOEXEC), W(MFD_ALLOW_SEALING), W(MFD_HUGETLB))},

    ['D'] = CHOICE(W(AF_UNIX), W(AF_INET), W(AF_INET6), W(AF_NETLINK), W(AF_PACKET), W(AF_VSOCK)),
    ['T'] = {WORDS(W(SOCK_NONBLOCK), W(SOCK_CLOEXEC)),
             WORDS(W(SOCK_STREAM), W(SOCK_DGRAM), W(SOCK_RAW), W(SOCK_SEQPACKET)), 0xf},
    ['N'] = {WORDS(W(MSG_OOB), W(MSG_PEEK), W(MSG_TRUNC), W(MSG_DONTWAIT), W(MSG_WAITALL),
                   W(MSG_ERRQUEUE), W(MSG_NOSIGNAL), W(MSG_MORE), W(MSG_ZEROCOPY),
                   W(MSG_FASTOPEN), W(MSG_CMSG_CLOEXEC))},
    ['S'] = CHOICE(W(SHUT_RD), W(SHUT_WR), W(SHUT_RDWR)),
    ['E'] = CHOICE(W(EPOLL_CTL_ADD), W(EPOLL_CTL_DEL), W(EPOLL_CTL_MOD)),

    ['Q'] = {WORDS({DISK_SYNC, "SYNC"}, {DISK_META, "META"}, {DISK_READAHEAD, "READAHEAD"},
                   {DISK_FUA, "FUA"}, {DISK_PREFLUSH, "PREFLUSH"})},
};
/* clang-format on */

bool call_flags_has(char letter)
{
    const struct flag_set *flag_set = &flag_sets[letter & 0x7f];
    return flag_set->flags || flag_set->choices;
}

static void add_word(struct buffer *out, size_t start, const char *name)
{
    if (out->size > start)
        buffer_add_char(out, '|');
    buffer_add_text(out, name);
}

void call_flags_add(struct buffer *out, char letter, uint32_t value)
{
    const struct flag_set *flag_set = &flag_sets[letter & 0x7f];
    const size_t start = out->size;
    if (!value && flag_set->none)
        add_word(out, start, flag_set->none);
    for (const struct word *word = flag_set->choices; word && word->name; word++) {
        if ((value & flag_set->mask) == word->value) {
            add_word(out, start, word->name);
            value &= ~flag_set->mask;
            break;
        }
    }
    for (const struct word *word = flag_set->flags; value && word && word->name; word++) {
        if ((value & word->value) == word->value) {
            add_word(out, start, word->name);
            value &= ~word->value;
        }
    }
    if (value) {
        add_word(out, start, "0x");
        buffer_add_hex(out, value, 1);
    }
}
