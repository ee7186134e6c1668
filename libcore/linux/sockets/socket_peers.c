#include "libcore/linux/sockets/socket_peers.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>

#include "libcore/base/alloc.h"
#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"

void socket_peers_free(struct socket_peers *peers)
{
    sockets_free(&peers->tables);
    map_free(&peers->inodes);
    *peers = (struct socket_peers){0};
}

struct unix_reply {
    struct nlmsghdr header;
    struct unix_diag_msg body;
    struct nlattr attribute; /* what was asked for comes first, if the socket has it */
    uint32_t values[SK_MEMINFO_VARS];
};

/* sock_diag tells what /proc does not, within our network namespace. `show` is one UDIAG_SHOW_. */
static bool ask_about_unix(uint64_t inode, uint32_t show, struct unix_reply *reply)
{
    const struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {.header = {.nlmsg_len = sizeof request,
                            .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                            .nlmsg_flags = NLM_F_REQUEST},
                 .body = {.sdiag_family = AF_UNIX,
                          .udiag_ino = (uint32_t)inode,
                          .udiag_show = show,
                          .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    *reply = (struct unix_reply){0};
    return fd >= 0 && send(fd, &request, sizeof request, MSG_DONTWAIT) >= 0 &&
           recv(fd, reply, sizeof *reply, MSG_DONTWAIT) >= 0 &&
           reply->header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
}

static enum socket_role find_unix_peer(uint64_t inode, uint64_t *peer)
{
    struct unix_reply reply;
    if (!ask_about_unix(inode, UDIAG_SHOW_PEER, &reply))
        return SOCKET_UNKNOWN;
    if (reply.body.udiag_state == TCP_LISTEN)
        return SOCKET_LISTENING;
    if (reply.attribute.nla_type != UNIX_DIAG_PEER)
        return reply.body.udiag_type == SOCK_DGRAM ? SOCKET_UNCONNECTED : SOCKET_UNKNOWN;
    *peer = reply.values[0];
    return *peer ? SOCKET_CONNECTED : SOCKET_UNKNOWN;
}

/* The peer of "tcp A -> B ESTABLISHED" is "tcp B -> A ESTABLISHED". */
static enum socket_role find_inet_peer(struct socket_peers *peers, const char *description,
                                       uint64_t *peer)
{
    char protocol[8], local[64], remote[64], mirror[192];
    if (strstr(description, " LISTEN"))
        return SOCKET_LISTENING;
    if (sscanf(description, "%7s %63s -> %63s", protocol, local, remote) != 3)
        return text_after(description, "udp") ? SOCKET_UNCONNECTED : SOCKET_UNKNOWN;
    if (!peers->inodes.count)
        map_each (slot, &peers->tables.descriptions)
            map_put(&peers->inodes, hash_bytes(slot->value.pointer, strlen(slot->value.pointer)))
                ->number = slot->key;
    snprintf(mirror, sizeof mirror, "%s %s -> %s ESTABLISHED", protocol, remote, local);
    const union map_value *found = map_find(&peers->inodes, hash_bytes(mirror, strlen(mirror)));
    *peer = found ? found->number : 0;
    return *peer ? SOCKET_CONNECTED : SOCKET_UNKNOWN;
}

static void enter_network(struct socket_peers *peers, pid_t pid)
{
    if (peers->pid == pid)
        return;
    const uint32_t network = proc_namespace(proc_path(pid, 0, "ns/net").text);
    if (!network || network != peers->network) {
        socket_peers_free(peers);
        peers->network = network;
        peers->tables.pid = pid;
    }
    peers->pid = pid;
}

enum socket_role socket_peers_find(struct socket_peers *peers, pid_t pid, const char *name,
                                   uint64_t *peer)
{
    enter_network(peers, pid);
    const char *description = sockets_describe(&peers->tables, name);
    if (!description)
        return SOCKET_UNKNOWN;
    return text_after(description, "unix") ? find_unix_peer(socket_inode(name), peer)
                                           : find_inet_peer(peers, description, peer);
}

/*
 * The kernel calls a Unix socket writable while at most a quarter of its buffer is in use. A
 * datagram socket is also held up by the length of its peer's queue.
 */
static bool unix_may_be_full(uint64_t inode)
{
    struct unix_reply reply;
    if (!ask_about_unix(inode, UDIAG_SHOW_MEMINFO, &reply) ||
        reply.attribute.nla_type != UNIX_DIAG_MEMINFO)
        return true;
    return reply.values[SK_MEMINFO_WMEM_ALLOC] >
           (reply.body.udiag_type == SOCK_DGRAM ? 0 : reply.values[SK_MEMINFO_SNDBUF] / 4);
}

bool socket_peers_may_be_full(struct socket_peers *peers, pid_t pid, const char *name)
{
    enter_network(peers, pid);
    const char *description = sockets_describe(&peers->tables, name);
    if (!description)
        return true;
    if (text_after(description, "unix"))
        return unix_may_be_full(socket_inode(name));
    return map_find(&peers->tables.unsent, socket_inode(name));
}
