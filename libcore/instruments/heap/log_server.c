#include "libcore/instruments/heap/log_server.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"

/* Anyone can connect, and one who says nothing must not keep the others out. */
#define MESSAGE_TIMEOUT_NS SECOND_NS

struct log_server {
    struct loop *loop;
    struct log_server_listener listener;
    uint64_t password;
    int socket, caller;
    struct watch *watch, *timeout;
};

static void accept_caller(void *context);

static void close_caller(void *context)
{
    struct log_server *server = context;
    loop_cancel(&server->timeout);
    loop_cancel(&server->watch);
    close_fd(&server->caller);
    server->watch =
        loop_on_readable(server->loop, server->socket, (struct callback){accept_caller, server});
}

static void receive(void *context)
{
    struct log_server *server = context;
    struct alloc_log_message message;
    struct ucred peer;
    loop_cancel(&server->timeout);
    loop_cancel(&server->watch);
    if (recv(server->caller, &message, sizeof message, 0) == sizeof message &&
        message.password == server->password && message.reason < ALLOC_LOG_REASONS &&
        getsockopt(server->caller, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0)
        server->listener.take(server->listener.context, &(struct process_label){.id.pid = peer.pid},
                              &message);
    else
        close_caller(server);
}

static void accept_caller(void *context)
{
    struct log_server *server = context;
    server->caller = accept4(server->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    /* A caller that we cannot take would wait for good. Once the socket is closed it goes on. */
    if (shortage_check(server->caller) < 0 && shortage_noted()) {
        loop_cancel(&server->watch);
        close_fd(&server->socket);
    }
    if (server->caller < 0)
        return;
    loop_cancel(&server->watch);
    server->watch =
        loop_on_readable(server->loop, server->caller, (struct callback){receive, server});
    server->timeout =
        loop_timer(server->loop, MESSAGE_TIMEOUT_NS, 0, (struct callback){close_caller, server});
}

struct log_server *log_server_open(struct loop *loop, struct alloc_log_settings *settings,
                                   struct log_server_listener listener, struct error *error)
{
    struct sockaddr_un address = {AF_UNIX};
    uint64_t random[2] = {0};
    const bool is_random = getrandom(random, sizeof random, GRND_INSECURE) == sizeof random;
    const int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1,
                                ALLOC_LOG_SOCKET_FORMAT, random[0]);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (!is_random || fd < 0 ||
        bind(fd, &address,
             (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)) < 0 ||
        listen(fd, SOMAXCONN) < 0) {
        error_set(error, ERROR_FAILED, "cannot make a socket for the command to call: %s",
                  strerror(errno));
        return NULL;
    }
    settings->socket = random[0];
    settings->password = random[1];
    settings->socket_owner = geteuid();
    struct log_server *server = NEW(struct log_server, loop, listener, .password = random[1],
                                    .socket = take_fd(&fd), .caller = -1);
    close_caller(server);
    return server;
}

void log_server_dismiss(struct log_server *server)
{
    if (server->caller >= 0 && !server->watch) {
        send(server->caller, "", 1, MSG_NOSIGNAL);
        close_caller(server);
    }
}

bool log_server_is_busy(const struct log_server *server)
{
    return server->caller >= 0 ||
           poll(&(struct pollfd){.fd = server->socket, .events = POLLIN}, 1, 0) > 0;
}

void log_server_suspend(struct log_server *server)
{
    loop_cancel(&server->watch);
    loop_cancel(&server->timeout);
}

void log_server_close(struct log_server *server)
{
    if (!server)
        return;
    log_server_suspend(server);
    close_fd(&server->caller);
    close_fd(&server->socket);
    free(server);
}
