/* Warns, once each, where the kernel's events would mislead and the cause of that is present. */

#include "libcore/base/text.h"
#include "libcore/instruments/sched/sched_tracer.h"
#include "libcore/linux/proc/procfs.h"

void notices_send(struct sched_tracer *tracer, enum notice notice)
{
    static const char *const texts[NOTICES] = {
        [NOTICE_SWAP_CACHE] = "some memory is swapped out; a fault that finds its page in the swap "
                              "cache is counted as zero-fill or page-cache",
        [NOTICE_NUMA_HINTS] = "NUMA balancing is at work; its hinting faults are counted as "
                              "zero-fill or page-cache",
        [NOTICE_WRITE_BACK] =
            "the disk requests lack write-back and whatever a cgroup's limit held "
            "back; trace the whole system to see those",
        [NOTICE_MUSL] = "in a musl program, waits for a condition or a join are listed as mutexes",
        [NOTICE_FUTEX_WAITV] = "waits in futex_waitv are listed as calls, and not among the locks",
    };
    if (!tracer->notices.is_sent[notice])
        event_notify(tracer->writer.sink, "%s", texts[notice]);
    tracer->notices.is_sent[notice] = true;
}

static bool has_swapped_memory(const struct sched_tracer *tracer)
{
    if (!proc_read_field("/proc/meminfo", "SwapCached:"))
        return false;
    map_each (slot, &tracer->follower.unwinder.processes.by_pid)
        if (proc_read_field(proc_path((pid_t)slot->key, 0, "status").text, "VmSwap:"))
            return true;
    return false;
}

/* This includes reaped children. Reading /proc/PID/io blocks during an exec, hence the reader. */
static uint64_t read_written_bytes(struct sched_tracer *tracer, const pid_t *targets, size_t count)
{
    uint64_t total = 0, bytes;
    for (size_t i = 0; i < count; i++) {
        AUTO_BUFFER struct buffer text = {0};
        const struct read_result result =
            reader_read_into(&tracer->reader.reader, proc_path(targets[i], 0, "io").text, 0,
                             READER_SMALL_FILE, &text);
        /* Waiting again would cost events, so assume the worse. */
        if (result.blocked)
            return UINT64_MAX;
        total += proc_field(buffer_text(&text), "write_bytes:", &bytes) ? bytes : 0;
    }
    return total;
}

static bool has_musl(const struct sched_tracer *tracer)
{
    return vec_any(module, &tracer->follower.unwinder.modules.items,
                   text_after(text_base_name((*module)->module.path), "ld-musl") ||
                       strstr((*module)->module.path, "-musl/libc.so") ||
                       ((*module)->image && image_is_static_musl((*module)->image)));
}

void notices_check(struct sched_tracer *tracer, const pid_t *targets, size_t count)
{
    struct notices *notices = &tracer->notices;
    const unsigned topics = tracer->events.topics;
    if (topics & TOPIC_FAULTS && !notices->is_sent[NOTICE_SWAP_CACHE] && has_swapped_memory(tracer))
        notices_send(tracer, NOTICE_SWAP_CACHE);
    if (topics & TOPIC_FAULTS && !notices->is_sent[NOTICE_NUMA_HINTS]) {
        const uint64_t hints = proc_read_field("/proc/vmstat", "numa_hint_faults ");
        if (notices->has_checked && hints > notices->numa_hints)
            notices_send(tracer, NOTICE_NUMA_HINTS);
        notices->numa_hints = hints;
    }
    if (topics & TOPIC_DISK && !notices->is_sent[NOTICE_WRITE_BACK]) {
        const uint64_t bytes = read_written_bytes(tracer, targets, count);
        if (bytes == UINT64_MAX || (notices->has_checked && bytes > notices->written_bytes))
            notices_send(tracer, NOTICE_WRITE_BACK);
        notices->written_bytes = bytes;
    }
    if (topics & TOPIC_CALLS && !notices->is_sent[NOTICE_MUSL] && has_musl(tracer))
        notices_send(tracer, NOTICE_MUSL);
    notices->has_checked = true;
}
