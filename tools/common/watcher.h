#pragma once

/* An errand that a view repeats, with a rest between one result and the next request. */

#include "libcore/base/errand.h"

struct watcher {
    struct loop *loop;
    struct errand *errand;
    struct watch *timer;
};

/* Takes over the errand, and asks it at once. */
void watcher_start(struct watcher *watcher, struct loop *loop, struct errand *errand);
/* For when a result has come. */
void watcher_ask_after(struct watcher *watcher, int64_t rest_ns);
void watcher_stop(struct watcher *watcher);
