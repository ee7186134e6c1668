#include "libcore/linux/sockets/endpoints.h"

#include <arpa/inet.h>
#include <sys/un.h>

void endpoints_add_inet(struct buffer *out, int family, const void *address, unsigned port)
{
    char text[INET6_ADDRSTRLEN];
    if (family == AF_INET) {
        for (size_t i = 0; i < sizeof(struct in_addr); i++) {
            buffer_add_text(out, i ? "." : "");
            buffer_add_unsigned(out, ((const uint8_t *)address)[i], 1);
        }
    } else {
        buffer_printf(out, "[%s]", inet_ntop(AF_INET6, address, text, sizeof text));
    }
    buffer_add_char(out, ':');
    buffer_add_unsigned(out, port, 1);
}

/* An abstract name starts with a NUL and may hold more; /proc/net/unix shows them as @ too. */
static void add_unix_name(struct buffer *out, const char *name, size_t size)
{
    size = size && *name ? strnlen(name, size) : size;
    for (size_t i = 0; i < size; i++)
        buffer_add_char(out, (char)(name[i] ?: '@'));
}

static void describe_unix(struct buffer *out, const struct socket_ends *ends)
{
    buffer_add_text(out, "unix");
    if (ends->path_size) {
        buffer_add_text(out, ends->path_is_peers ? " -> " : " ");
        add_unix_name(out, ends->path, MIN(ends->path_size, sizeof ends->path));
    }
    if (ends->peer_pid) {
        buffer_add_text(out, ends->path_is_peers ? " pid " : " -> pid ");
        buffer_add_unsigned(out, ends->peer_pid, 1);
    }
}

static void describe_inet(struct buffer *out, const struct socket_ends *ends)
{
    const char *name = ends->type == SOCK_RAW          ? "raw"
                       : ends->protocol == IPPROTO_TCP ? "tcp"
                       : ends->protocol == IPPROTO_UDP ? "udp"
                                                       : "inet";
    buffer_add_text(out, name);
    buffer_add_text(out, ends->family == AF_INET6 ? "6" : "");
    for (size_t end = 0; end < COUNT_OF(ends->ports) && ends->type != SOCK_RAW; end++) {
        if (ends->ports[end]) {
            buffer_add_text(out, end ? " -> " : " ");
            endpoints_add_inet(out, ends->family, ends->addresses[end], ends->ports[end]);
        }
    }
}

void endpoints_describe(struct buffer *out, const struct socket_ends *ends)
{
    if (ends->family == AF_UNIX)
        describe_unix(out, ends);
    else if (ends->family == AF_INET || ends->family == AF_INET6)
        describe_inet(out, ends);
    else if (ends->family == AF_NETLINK || ends->family == AF_PACKET)
        buffer_add_text(out, ends->family == AF_NETLINK ? "netlink" : "packet");
    else
        buffer_printf(out, "socket of family %u", ends->family);
}

bool endpoints_describe_address(struct buffer *out, const void *address, size_t size)
{
    union {
        struct sockaddr_in inet;
        struct sockaddr_in6 inet6;
        struct sockaddr_un local;
    } copy;
    memset(&copy, 0, sizeof copy);
    size = MIN(size, sizeof copy.local);
    memcpy(&copy, address, size);

    const int family = copy.local.sun_family;
    const size_t path_at = offsetof(struct sockaddr_un, sun_path);
    if (family == AF_INET && size >= sizeof copy.inet)
        endpoints_add_inet(out, family, &copy.inet.sin_addr, ntohs(copy.inet.sin_port));
    else if (family == AF_INET6 && size >= offsetof(struct sockaddr_in6, sin6_scope_id))
        endpoints_add_inet(out, family, &copy.inet6.sin6_addr, ntohs(copy.inet6.sin6_port));
    else if (family == AF_UNIX && size > path_at)
        add_unix_name(out, copy.local.sun_path, size - path_at);
    else
        return false;
    return true;
}
