#pragma once

/* Which socket is at the other end of one. */

#include "libcore/linux/sockets/sockets.h"

/* Zero is one that has read nothing. */
struct socket_peers {
    struct sockets tables;
    uint32_t network;  /* the namespace whose tables they are */
    pid_t pid;         /* the last that was found to be in it */
    struct map inodes; /* by the hash of a description */
};

void socket_peers_free(struct socket_peers *peers);

enum socket_role {
    SOCKET_UNKNOWN,     /* also if its peer is on another machine */
    SOCKET_LISTENING,   /* for connections */
    SOCKET_UNCONNECTED, /* it takes datagrams from anyone */
    SOCKET_CONNECTED,
};

/* `name` is like "socket:[7]", in the process `pid`. If it is connected, `peer` gets an inode. */
enum socket_role socket_peers_find(struct socket_peers *peers, pid_t pid, const char *name,
                                   uint64_t *peer);
/* False only if the socket is known to have room for more output. */
bool socket_peers_may_be_full(struct socket_peers *peers, pid_t pid, const char *name);
