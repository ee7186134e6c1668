#include "tools/ptop/monitor.h"

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/process/control.h"

#define HISTORY_NS (600 * SECOND_NS)
enum { HISTORY_BYTES = 8 << 20 };

static void tell(const struct monitor *monitor, enum monitor_change change)
{
    if (monitor->tell)
        monitor->tell(monitor->listener, change);
}

static bool apply(struct monitor *monitor, const void *snapshot, size_t size)
{
    const bool is_refresh = snapshot_is_refresh(snapshot, size);
    if (size == 0) {
        if (!monitor->is_live_view)
            tell(monitor, MONITOR_TOUCHED_UP);
        return true;
    }
    tell(monitor, MONITOR_WILL_CHANGE);
    const bool sound = monitor->is_live_view
                           ? history_advance(&monitor->history, &monitor->machine, snapshot, size)
                           : machine_apply(&monitor->machine, snapshot, size);
    if (monitor->recording)
        recording_take(monitor->recording, &monitor->machine, snapshot, size);
    if (is_refresh)
        monitor->refreshed_ns = clock_now_ns();
    tell(monitor, is_refresh && sound ? MONITOR_REFRESHED : MONITOR_TOUCHED_UP);
    return sound;
}

void monitor_clear_shortage(const struct monitor *monitor)
{
    if (monitor->survives_shortages && !monitor->keeps_shortage)
        shortage_clear();
}

static void fail_with(struct monitor *monitor, const struct error *error)
{
    monitor->failure = *error;
    tell(monitor, MONITOR_FAILURE);
}

/* Only a replay can be damaged, or end. */
static void take(void *context, const struct event *event)
{
    struct monitor *monitor = context;
    if (event->kind == EVENT_SNAPSHOT) {
        monitor_clear_shortage(monitor);
        if (!apply(monitor, event->snapshot.bytes, event->snapshot.size) && monitor->replay_path)
            replay_reject(monitor->source);
    } else if (event->kind == EVENT_END) {
        fail_with(monitor, &replay_status(monitor->source)->fault);
    }
}

static void recording_failed(void *context)
{
    struct monitor *monitor = context;
    fail_with(monitor, recording_error(monitor->recording));
}

bool monitor_start(struct monitor *monitor, struct error *error)
{
    if (monitor->record_path) {
        monitor->recording = recording_open(monitor->loop, monitor->record_path, monitor->scope,
                                            monitor->survives_shortages,
                                            (struct callback){recording_failed, monitor}, error);
        if (!monitor->recording)
            return false;
    }
    if (!monitor->replay_path) {
        control_protect_self();
        monitor->history = (struct history){.max_bytes = HISTORY_BYTES, .max_age_ns = HISTORY_NS};
    }
    const struct source_kind *kind = monitor->replay_path ? &replay_source : &scan_source;
    monitor->scan_source_options =
        (struct scan_source_options){.request = &monitor->request,
                                     .pids = &monitor->scope->pids,
                                     .user = monitor->scope->has_user ? &monitor->scope->uid : NULL,
                                     .is_for_view = monitor->is_live_view};
    monitor->source_request = (struct source_request){.stream_type = STREAM_SNAPSHOTS,
                                                      .replay_path = monitor->replay_path,
                                                      .scan = &monitor->scan_source_options};
    monitor->source = kind->open(kind, monitor->loop, &monitor->source_request, NULL,
                                 (struct event_sink){take, monitor}, error);
    return monitor->source;
}

void monitor_touch_up(struct monitor *monitor)
{
    if (!monitor->replay_path)
        scan_source_touch_up(monitor->source);
}

void monitor_set_interval(struct monitor *monitor, int64_t interval_ns)
{
    if (!monitor->replay_path)
        scan_source_postpone(monitor->source, interval_ns - monitor->request.interval_ns);
    monitor->request.interval_ns = interval_ns;
    monitor_touch_up(monitor);
}

bool monitor_stop(struct monitor *monitor, bool spares_old, struct error *error)
{
    if (monitor->source)
        monitor->source->kind->close(monitor->source);
    monitor->keeps_shortage = false;
    monitor_clear_shortage(monitor);
    history_free(&monitor->history);
    machine_free(&monitor->machine);
    return !monitor->recording || recording_close(monitor->recording, spares_old, error);
}
