#pragma once

/* Sockets by their endpoints, from the tables of a process's network namespace. */

#include <sys/types.h>

#include "libcore/base/map.h"

/* Set the pid and zero the rest. The tables are read when the first socket is asked for. */
struct sockets {
    pid_t pid;
    bool omits_states; /* for one that is kept long enough for them to change */
    bool loaded;
    struct map descriptions; /* by inode */
    struct map unsent; /* the inodes of TCP sockets with bytes that their peers have not taken */
};

void sockets_free(struct sockets *sockets);

/* The 7 of a name like "socket:[7]"; 0 for any other name. */
uint64_t socket_inode(const char *name);
/* Like "tcp 127.0.0.1:80 LISTEN" for such a name; NULL if it is no socket that we know. */
const char *sockets_describe(struct sockets *sockets, const char *name);

/* Adds one table, such as "tcp6" or "unix". Changes `text`. */
void sockets_parse(struct sockets *sockets, const char *protocol, char *text);
