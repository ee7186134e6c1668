#pragma once

/* The ends of a socket, as text. */

#include "libcore/base/buffer.h"
#include "libcore/record/kernel_shared.h"

/* Like "tcp 127.0.0.1:40000 -> 127.0.0.1:80", "unix -> /run/log" or "udp". */
void endpoints_describe(struct buffer *out, const struct socket_ends *ends);
/* An untrusted struct sockaddr. False, with nothing added, if we cannot read its family. */
bool endpoints_describe_address(struct buffer *out, const void *address, size_t size);
/* "127.0.0.1:80" or "[::1]:80". */
void endpoints_add_inet(struct buffer *out, int family, const void *address, unsigned port);
