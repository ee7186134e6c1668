#pragma once

/* Types that BPF programs fill in and other layers read. For BPF's sake it includes nothing. */

/* The numbers of TABLE_DISK. */
enum disk_call { DISK_PAGE_IN, DISK_PAGE_OUT, DISK_READ, DISK_WRITE, DISK_FLUSH, DISK_DISCARD };
/* Their arguments. The device is the kernel's own: 12 bits of major over 20 of minor. */
enum { DISK_DEVICE, DISK_SECTOR, DISK_FLAGS, DISK_FILE_OFFSET };
enum { DISK_SYNC = 1, DISK_META = 2, DISK_READAHEAD = 4, DISK_FUA = 8, DISK_PREFLUSH = 16 };

/* Failures are counted by slot: the usual numbers, the kernel's restart codes, and 0 for others. */
enum { USUAL_ERRNOS = 136, FIRST_INTERNAL_ERRNO = 512, ERRNO_SLOTS = USUAL_ERRNOS + 8 };

static inline unsigned errno_slot(unsigned number)
{
    if (number < USUAL_ERRNOS)
        return number;
    number -= FIRST_INTERNAL_ERRNO;
    return number < ERRNO_SLOTS - USUAL_ERRNOS ? USUAL_ERRNOS + number : 0;
}

static inline int errno_of_slot(unsigned slot)
{
    return (int)(slot < USUAL_ERRNOS ? slot : slot - USUAL_ERRNOS + FIRST_INTERNAL_ERRNO);
}

enum { SOCKET_PATH_SIZE = 108 };

struct socket_ends {
    unsigned short family, type, protocol;
    unsigned short ports[2];        /* ours and the peer's, in this CPU's byte order */
    unsigned char addresses[2][16]; /* likewise, in the network's */
    unsigned short path_size;       /* of a Unix socket's name, or else of its peer's */
    unsigned char path_is_peers;
    char path[SOCKET_PATH_SIZE];
    unsigned peer_pid;
};
