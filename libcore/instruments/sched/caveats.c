/* Warns, once each, where the kernel's events would mislead and the cause of that is present. */

#include "libcore/base/text.h"
#include "libcore/instruments/sched/sched_tracer.h"
#include "libcore/linux/proc/procfs.h"

void caveats_tell(struct sched_tracer *tracer, enum caveat caveat)
{
    static const char *const texts[CAVEATS] = {
        [CAVEAT_SWAP_CACHE] = "some memory is swapped out; a fault that finds its page in the swap "
                              "cache is counted as zero-fill or page-cache",
        [CAVEAT_NUMA_HINTS] = "NUMA balancing is at work; its hinting faults are counted as "
                              "zero-fill or page-cache",
        [CAVEAT_WRITE_BACK] =
            "the disk requests lack write-back and whatever a cgroup's limit held "
            "back; trace the whole system to see those",
        [CAVEAT_MUSL] = "in a musl program, waits for a condition or a join are listed as mutexes",
        [CAVEAT_FUTEX_WAITV] = "waits in futex_waitv are listed as calls, and not among the locks",
    };
    if (!tracer->caveats.is_told[caveat])
        trace_writer_tell(&tracer->writer, "%s", texts[caveat]);
    tracer->caveats.is_told[caveat] = true;
}

/* 0 where the file or the field is missing. */
static uint64_t read_field(const char *path, const char *label)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t number;
    return proc_read_all(path, &text) && proc_field(buffer_text(&text), label, &number) ? number
                                                                                        : 0;
}

static bool has_swapped_memory(const struct sched_tracer *tracer)
{
    if (!read_field("/proc/meminfo", "SwapCached:"))
        return false;
    map_each (slot, &tracer->follower.unwinder.processes.by_pid)
        if (read_field(proc_path((pid_t)slot->key, 0, "status").text, "VmSwap:"))
            return true;
    return false;
}

/* It includes the children that they have reaped. The file waits for an exec, hence the reader. */
static uint64_t read_written_bytes(struct sched_tracer *tracer, const pid_t *targets, size_t count)
{
    uint64_t total = 0, bytes;
    for (size_t i = 0; i < count; i++) {
        AUTO_BUFFER struct buffer text = {0};
        const struct read_result result = reader_read_at(
            &tracer->reader.reader, proc_path(targets[i], 0, "io").text, 0, READER_SMALL_FILE,
            (struct read_sink){.data = read_into_buffer, .context = &text});
        /* Waiting again would cost events, so assume the worse. */
        if (result.blocked)
            return UINT64_MAX;
        total += proc_field(buffer_text(&text), "write_bytes:", &bytes) ? bytes : 0;
    }
    return total;
}

static bool has_musl(const struct sched_tracer *tracer)
{
    vec_each (module, &tracer->follower.unwinder.modules.items)
        if (text_after(text_base_name((*module)->module.path), "ld-musl") ||
            strstr((*module)->module.path, "-musl/libc.so") ||
            ((*module)->image && image_is_static_musl((*module)->image)))
            return true;
    return false;
}

void caveats_look(struct sched_tracer *tracer, const pid_t *targets, size_t count)
{
    struct caveats *caveats = &tracer->caveats;
    const unsigned topics = tracer->events.topics;
    if (topics & TOPIC_FAULTS && !caveats->is_told[CAVEAT_SWAP_CACHE] && has_swapped_memory(tracer))
        caveats_tell(tracer, CAVEAT_SWAP_CACHE);
    if (topics & TOPIC_FAULTS && !caveats->is_told[CAVEAT_NUMA_HINTS]) {
        const uint64_t hints = read_field("/proc/vmstat", "numa_hint_faults ");
        if (caveats->has_looked && hints > caveats->numa_hints)
            caveats_tell(tracer, CAVEAT_NUMA_HINTS);
        caveats->numa_hints = hints;
    }
    if (topics & TOPIC_DISK && !caveats->is_told[CAVEAT_WRITE_BACK]) {
        const uint64_t bytes = read_written_bytes(tracer, targets, count);
        if (bytes == UINT64_MAX || (caveats->has_looked && bytes > caveats->written_bytes))
            caveats_tell(tracer, CAVEAT_WRITE_BACK);
        caveats->written_bytes = bytes;
    }
    if (topics & TOPIC_CALLS && !caveats->is_told[CAVEAT_MUSL] && has_musl(tracer))
        caveats_tell(tracer, CAVEAT_MUSL);
    caveats->has_looked = true;
}
