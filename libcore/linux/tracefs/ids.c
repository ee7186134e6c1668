#include "libcore/linux/tracefs/ids.h"

#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>

#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"

#define EVENT "sched/sched_process_wait"

enum { BUFFER_BYTES = 16 << 10, MAX_BIRTHS = 512 };

struct id_lookup {
    struct trace_field field;
    int32_t id;
};

static void take_id(void *context, const struct trace_data *data)
{
    struct id_lookup *lookup = context;
    lookup->id = lookup->field.size ? (int32_t)trace_data_number(data, lookup->field)
                                    : trace_data_task(data);
}

static int32_t read_id(struct trace_ids *ids)
{
    struct id_lookup lookup = {.field = ids->waited_for};
    trace_ring_read(&ids->ring, take_id, &lookup);
    return lookup.id;
}

/* A marker is recorded with its writer's id. */
static bool watch_ourselves(struct trace_ids *ids)
{
    CLEANUP(trace_format_free) struct trace_format format = {0};
    char self[16];
    if (!tracefs_write(&ids->instance, "tracing_on", "1") ||
        !tracefs_write(&ids->instance, "trace_marker", "?") ||
        !trace_format_read(&format, &ids->instance, EVENT))
        return false;
    const int32_t id = read_id(ids);
    snprintf(self, sizeof self, "%d", id);
    ids->waited_for = trace_format_field(&format, "pid");
    return id && tracefs_write(&ids->instance, "set_event_pid", self) &&
           trace_event_enable(&ids->instance, EVENT);
}

bool trace_ids_open(struct trace_ids *ids, struct error *error)
{
    const uint32_t namespace = proc_pid_namespace();
    *ids = (struct trace_ids){.differ = namespace && namespace != FIRST_PID_NAMESPACE};
    return !ids->differ || (tracefs_open(&ids->instance, BUFFER_BYTES, error) &&
                            trace_ring_open(&ids->ring, &ids->instance, BUFFER_BYTES, error) &&
                            (watch_ourselves(ids) || tracefs_fail(EVENT, error)));
}

void trace_ids_close(struct trace_ids *ids)
{
    if (!ids->differ)
        return;
    trace_ring_close(&ids->ring);
    tracefs_close(&ids->instance);
}

int32_t trace_ids_global(struct trace_ids *ids, pid_t visible)
{
    if (!ids->differ)
        return visible;
    read_id(ids);
    waitid(P_PID, (id_t)visible, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT);
    return read_id(ids);
}

pid_t trace_ids_visible(struct trace_ids *ids, int32_t global)
{
    if (!ids->differ)
        return global;
    const pid_t youngest = proc_last_pid();
    for (pid_t id = youngest; id > 0 && youngest - id < MAX_BIRTHS; id--)
        if (trace_ids_global(ids, id) == global)
            return id;
    return 0;
}

bool trace_ids_are_shared(pid_t pid)
{
    const uint32_t ours = proc_pid_namespace();
    return ours && ours == proc_namespace(proc_path(pid, 0, "ns/pid_for_children").text);
}

/* A program's own clone() may have CLONE_UNTRACED too, so all the flags have to match. */
bool kernel_worker_has_flags(uint64_t clone_flags)
{
    const uint64_t only_for_io_uring = CLONE_FILES | CLONE_IO;
    return (clone_flags & ~only_for_io_uring) ==
           (CLONE_UNTRACED | CLONE_THREAD | CLONE_VM | CLONE_FS | CLONE_SIGHAND);
}

bool kernel_worker_has_name(const char *name)
{
    return text_after(name, "iou-") || text_after(name, "vhost-");
}
