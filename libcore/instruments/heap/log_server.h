#pragma once

/* Takes the messages of processes that run with our library, one at a time. The sender waits. */

#include "libcore/base/error.h"
#include "libcore/base/loop.h"
#include "libcore/instruments/heap/model/alloc_log.h"
#include "libcore/record/process.h"

struct log_server;

struct log_server_listener {
    /* log_server_dismiss() has to follow, there or later. */
    void (*take)(void *context, const struct process_label *caller,
                 const struct alloc_log_message *message);
    void *context;
};

/* Fills in the settings that tell a process how to call. */
struct log_server *log_server_open(struct loop *loop, struct alloc_log_settings *settings,
                                   struct log_server_listener listener, struct error *error);
/* Lets the caller go on, if there is one. */
void log_server_dismiss(struct log_server *server);
/* Whether a caller is being served, or waits to be. */
bool log_server_is_busy(const struct log_server *server);
/* Keeps every caller waiting until the log server is closed. */
void log_server_suspend(struct log_server *server);
void log_server_close(struct log_server *server);
