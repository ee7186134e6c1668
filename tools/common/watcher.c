#include "tools/common/watcher.h"

static void ask(void *context)
{
    const struct watcher *watcher = context;
    errand_ask(watcher->errand, NULL, 0);
}

void watcher_start(struct watcher *watcher, struct loop *loop, struct errand *errand)
{
    *watcher = (struct watcher){loop, errand};
    ask(watcher);
}

void watcher_ask_after(struct watcher *watcher, int64_t rest_ns)
{
    loop_cancel(&watcher->timer);
    watcher->timer = loop_timer(watcher->loop, rest_ns, 0, (struct callback){ask, watcher});
}

void watcher_stop(struct watcher *watcher)
{
    loop_cancel(&watcher->timer);
    errand_stop(watcher->errand);
}
