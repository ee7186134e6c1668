#include "tools/ptop/monitor.h"

#include "libcore/base/clock.h"
#include "libcore/base/shortage.h"
#include "libcore/process/control.h"
#include "libcore/record/event_records.h"

#define FIRST_INTERVAL_NS (250 * MILLISECOND_NS)
#define HISTORY_NS (600 * SECOND_NS)
enum { HISTORY_BYTES = 8 << 20 };

static void tell(const struct monitor *monitor, enum monitor_news news)
{
    if (monitor->tell)
        monitor->tell(monitor->listener, news);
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

static void ask(struct monitor *monitor, enum scan_kind kind)
{
    monitor->busy = true;
    monitor->wants_touch_up = kind == SCAN_GLANCE;
    monitor->request.kind = kind;
    monitor->request.priming = monitor->due_ns == 0;
    job_ask(monitor->scanner, &monitor->request, sizeof monitor->request);
}

/* One scan at a time. One that ran late is followed by a whole interval, not by a rush. */
static void schedule(void *context)
{
    struct monitor *monitor = context;
    const int64_t now_ns = clock_now_ns(), interval_ns = monitor->request.interval_ns;
    loop_cancel(&monitor->timer);
    if (monitor->busy)
        return;
    /* A printer asks for a touch-up only to complete the refresh that it has yet to print. */
    if (monitor->due_ns && now_ns >= monitor->due_ns &&
        (monitor->is_live_view || !monitor->wants_touch_up)) {
        const bool is_late = now_ns - monitor->due_ns > interval_ns / 4;
        monitor->due_ns = (is_late ? now_ns : monitor->due_ns) + interval_ns;
        ask(monitor, SCAN_REFRESH);
    } else if (monitor->wants_touch_up) {
        ask(monitor, SCAN_TOUCH_UP);
    } else {
        monitor->due_ns = monitor->due_ns ?: now_ns + FIRST_INTERVAL_NS;
        monitor->timer = loop_timer(monitor->loop, monitor->due_ns - now_ns, 0,
                                    (struct callback){schedule, monitor});
    }
}

void monitor_clear_shortage(const struct monitor *monitor)
{
    if (monitor->survives_shortages && !monitor->keeps_shortage)
        shortage_clear();
}

static void receive(void *owner, void *result)
{
    struct monitor *monitor = owner;
    const struct buffer *snapshot = result;
    monitor_clear_shortage(monitor);
    apply(monitor, snapshot->data, snapshot->size);
    scan_result_free(result);
    monitor->busy = false;
    schedule(monitor);
}

static void take_stream_type(void *context, const struct event *event)
{
    struct monitor *monitor = context;
    monitor->foreign_stream_type = event->label->stream_type ?: UINT64_MAX;
}

static bool take_record(void *context, const struct record *record)
{
    struct monitor *monitor = context;
    if (record->kind == RECORD_READY) {
        CLEANUP(event_reader_free) struct event_reader reader = {0};
        return event_read(&reader, record, (struct event_sink){take_stream_type, monitor});
    }
    return record->kind != RECORD_SNAPSHOT || apply(context, record->bytes, record->size);
}

static void end_replay(void *context, const struct error *error)
{
    struct monitor *monitor = context;
    monitor->failure = *error;
    if (monitor->foreign_stream_type == STREAM_FILE_CALLS ||
        monitor->foreign_stream_type == STREAM_CALL_TOTALS)
        error_set(&monitor->failure, ERROR_FAILED,
                  "%s is another tool's recording; replay it with fsusage or scusage",
                  monitor->replay_path);
    else if (monitor->foreign_stream_type)
        replay_refuse(monitor->replay_path, monitor->foreign_stream_type, &monitor->failure);
    tell(monitor, MONITOR_FAILURE);
}

static void recording_failed(void *context)
{
    const struct monitor *monitor = context;
    end_replay(context, recording_error(monitor->recording));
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
    if (monitor->replay_path) {
        monitor->replay =
            replay_open(monitor->loop, monitor->replay_path,
                        (struct replay_listener){take_record, end_replay, monitor}, error);
        return monitor->replay;
    }
    control_protect_self();
    monitor->history = (struct history){.max_bytes = HISTORY_BYTES, .max_age_ns = HISTORY_NS};
    monitor->scanner =
        scanner_start(monitor->loop, &monitor->scope->pids,
                      monitor->scope->has_user ? &monitor->scope->uid : NULL, receive, monitor);
    ask(monitor, monitor->is_live_view ? SCAN_GLANCE : SCAN_REFRESH);
    return true;
}

void monitor_touch_up(struct monitor *monitor)
{
    monitor->wants_touch_up = true;
    if (monitor->scanner)
        schedule(monitor);
}

void monitor_set_interval(struct monitor *monitor, int64_t interval_ns)
{
    if (monitor->due_ns)
        monitor->due_ns += interval_ns - monitor->request.interval_ns;
    monitor->request.interval_ns = interval_ns;
    monitor_touch_up(monitor);
}

bool monitor_stop(struct monitor *monitor, bool spares_old, struct error *error)
{
    loop_cancel(&monitor->timer);
    job_stop(monitor->scanner);
    monitor->keeps_shortage = false;
    monitor_clear_shortage(monitor);
    replay_close(monitor->replay);
    history_free(&monitor->history);
    machine_free(&monitor->machine);
    return !monitor->recording || recording_close(monitor->recording, spares_old, error);
}
