#pragma once

/* Takes the calls of processes that run under our ledger, one at a time. The caller waits
 * meanwhile. */

#include "libcore/base/error.h"
#include "libcore/base/loop.h"
#include "libcore/instruments/heap/model/ledger.h"
#include "libcore/record/process.h"

struct warden;

struct warden_listener {
    /* warden_dismiss() has to follow, there or later. */
    void (*take)(void *context, const struct process_label *caller,
                 const struct ledger_message *message);
    void *context;
};

/* Fills in the settings that tell a process how to call. */
struct warden *warden_open(struct loop *loop, struct ledger_settings *settings,
                           struct warden_listener listener, struct error *error);
/* Lets the caller go on, if there is one. */
void warden_dismiss(struct warden *warden);
/* Whether a caller is being served, or waits to be. */
bool warden_is_busy(const struct warden *warden);
/* Keeps every caller waiting until the warden is closed. */
void warden_suspend(struct warden *warden);
void warden_close(struct warden *warden);
