#pragma once

/* A socket's ends, from the kernel's own structures. */

#include "libcore/instruments/syscalls/bpf/program/tasks.h"

enum { AF_UNIX = 1, AF_INET = 2, AF_INET6 = 10 };

static __always_inline void read_unix_ends(struct socket_ends *ends, const struct sock *sock)
{
    const struct unix_sock *own = (const void *)sock;
    const struct unix_sock *peer = (const void *)BPF_CORE_READ(own, peer);
    const struct unix_address *address = BPF_CORE_READ(own, addr);
    if (peer)
        ends->peer_pid = visible_id(BPF_CORE_READ(sock, sk_peer_pid));
    if (peer && !address) {
        address = BPF_CORE_READ(peer, addr);
        ends->path_is_peers = address != NULL;
    }
    const __u64 family_size = sizeof ends->family;
    const __u64 size = BOUNDED(BPF_CORE_READ(address, len) - family_size, sizeof ends->path);
    if (address && !bpf_probe_read_kernel(ends->path, size,
                                          (const void *)address + family_size +
                                              bpf_core_field_offset(struct unix_address, name)))
        ends->path_size = size;
}

static __always_inline void read_socket_ends(struct socket_ends *ends, const struct inode *inode)
{
    const struct socket *socket =
        (const void *)inode - bpf_core_field_offset(struct socket_alloc, vfs_inode);
    const struct sock *sock = BPF_CORE_READ(socket, sk);
    const struct sock_common *common = (const void *)sock;
    ends->family = BPF_CORE_READ(common, skc_family);
    ends->type = BPF_CORE_READ(sock, sk_type);
    ends->protocol = BPF_CORE_READ(sock, sk_protocol);
    ends->path_size = ends->path_is_peers = ends->peer_pid = 0;
    if (ends->family == AF_UNIX) {
        if (bpf_core_type_exists(struct unix_sock))
            read_unix_ends(ends, sock);
        return;
    }
    ends->ports[0] = BPF_CORE_READ(common, skc_num);
    ends->ports[1] = __builtin_bswap16(BPF_CORE_READ(common, skc_dport));
    if (ends->family == AF_INET6 && bpf_core_field_exists(common->skc_v6_daddr)) {
        bpf_core_read(ends->addresses[0], sizeof ends->addresses[0], &common->skc_v6_rcv_saddr);
        bpf_core_read(ends->addresses[1], sizeof ends->addresses[1], &common->skc_v6_daddr);
    } else {
        bpf_core_read(ends->addresses[0], sizeof(__u32), &common->skc_rcv_saddr);
        bpf_core_read(ends->addresses[1], sizeof(__u32), &common->skc_daddr);
    }
}
