#include "libcore/instruments/heap/warden.h"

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
#define SILENCE_NS SECOND_NS

struct warden {
    struct loop *loop;
    struct warden_listener listener;
    uint64_t password;
    int socket, caller;
    struct watch *watch, *timeout;
};

static void accept_caller(void *context);

static void hang_up(void *context)
{
    struct warden *warden = context;
    loop_cancel(&warden->timeout);
    loop_cancel(&warden->watch);
    close_fd(&warden->caller);
    warden->watch =
        loop_on_readable(warden->loop, warden->socket, (struct callback){accept_caller, warden});
}

static void hear(void *context)
{
    struct warden *warden = context;
    struct ledger_message message;
    struct ucred peer;
    loop_cancel(&warden->timeout);
    loop_cancel(&warden->watch);
    if (recv(warden->caller, &message, sizeof message, 0) == sizeof message &&
        message.password == warden->password && message.reason < LEDGER_REASONS &&
        getsockopt(warden->caller, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0)
        warden->listener.take(warden->listener.context, &(struct process_label){{peer.pid}},
                              &message);
    else
        hang_up(warden);
}

static void accept_caller(void *context)
{
    struct warden *warden = context;
    warden->caller = accept4(warden->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    /* A caller that we cannot take would wait for good. Once the socket is closed it goes on. */
    if (shortage_check(warden->caller) < 0 && shortage_noted()) {
        loop_cancel(&warden->watch);
        close_fd(&warden->socket);
    }
    if (warden->caller < 0)
        return;
    loop_cancel(&warden->watch);
    warden->watch = loop_on_readable(warden->loop, warden->caller, (struct callback){hear, warden});
    warden->timeout = loop_timer(warden->loop, SILENCE_NS, 0, (struct callback){hang_up, warden});
}

struct warden *warden_open(struct loop *loop, struct ledger_settings *settings,
                           struct warden_listener listener, struct error *error)
{
    struct sockaddr_un address = {AF_UNIX};
    uint64_t random[2] = {0};
    const bool is_random = getrandom(random, sizeof random, GRND_INSECURE) == sizeof random;
    const int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1,
                                LEDGER_SOCKET_FORMAT, random[0]);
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
    struct warden *warden = NEW(struct warden, loop, listener, random[1], take_fd(&fd), -1);
    hang_up(warden);
    return warden;
}

void warden_dismiss(struct warden *warden)
{
    if (warden->caller >= 0 && !warden->watch) {
        send(warden->caller, "", 1, MSG_NOSIGNAL);
        hang_up(warden);
    }
}

bool warden_is_busy(const struct warden *warden)
{
    return warden->caller >= 0 ||
           poll(&(struct pollfd){.fd = warden->socket, .events = POLLIN}, 1, 0) > 0;
}

void warden_suspend(struct warden *warden)
{
    loop_cancel(&warden->watch);
    loop_cancel(&warden->timeout);
}

void warden_close(struct warden *warden)
{
    if (!warden)
        return;
    warden_suspend(warden);
    close_fd(&warden->caller);
    close_fd(&warden->socket);
    free(warden);
}
