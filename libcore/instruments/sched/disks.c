#include "libcore/instruments/sched/disks.h"

#include "libcore/linux/proc/mounts.h"

enum { SECTOR_SIZE = 512, MAX_PENDING = 4096 };

void disks_free(struct disks *disks)
{
    vec_free(&disks->pending);
    map_free(&disks->labels);
}

/* The letters are those of blktrace: an F for a flush that comes first, and then the operation. */
static enum disk_work work_of(struct trace_text letters, uint64_t sectors)
{
    const bool flushes = letters.size > 1 && letters.bytes[0] == 'F';
    if (flushes && !sectors)
        return WORK_FLUSH;
    const int operation = letters.size ? letters.bytes[flushes] : 0;
    return operation == 'R' ? WORK_READ : operation == 'W' ? WORK_WRITE : WORK_OTHER;
}

static uint32_t label_of(struct disks *disks, struct trace_writer *writer, uint64_t device)
{
    uint64_t *label = &map_put(&disks->labels, device)->number;
    if (!*label) {
        AUTO_FREE char *name = block_device_name(device);
        *label = trace_writer_label(writer, name, strlen(name));
    }
    return trace_writer_use(writer, (uint32_t)*label);
}

void disks_begin(struct disks *disks, struct trace_writer *writer, const struct sched_event *event,
                 uint64_t thread)
{
    const uint64_t device = event->values[0], sector = event->values[1], sectors = event->values[2];
    if (disks->pending.count == MAX_PENDING)
        vec_remove(&disks->pending, 0);
    vec_push(&disks->pending, (struct disk_request){.number = ++disks->count,
                                                    .device = device,
                                                    .start = sector,
                                                    .end = sector + sectors,
                                                    .sectors_left = sectors});
    const uint32_t label = label_of(disks, writer, device);
    NOTE(writer, TRACE_DISK, event->cpu, .thread = thread,
         TRACE_VALUES(disks->count, label, work_of(event->texts[0], sectors), sector,
                      sectors * SECTOR_SIZE));
}

/* A flush has no sectors, and ends with the first completion that has none. */
static bool is_completed(struct disk_request *request, const struct sched_event *event)
{
    const uint64_t start = event->values[1], end = start + event->values[2];
    const uint64_t from = MAX(start, request->start), to = MIN(end, request->end);
    if (request->device != event->values[0] ||
        (request->start == request->end ? start != end : from >= to))
        return false;
    request->error = request->error ?: (uint32_t)-event->values[3];
    request->sectors_left -= MIN(request->sectors_left, to - from);
    /* Device-mapper splits a bio by trimming it, and tells only of what is left, after the rest. */
    return !request->sectors_left ||
           (event->texts[0].size && start >= request->start && end == request->end);
}

void disks_end(struct disks *disks, struct trace_writer *writer, const struct sched_event *event)
{
    size_t kept = 0;
    vec_each (request, &disks->pending) {
        if (is_completed(request, event))
            NOTE(writer, TRACE_DISK_END, event->cpu, TRACE_VALUES(request->number, request->error));
        else
            disks->pending.items[kept++] = *request;
    }
    disks->pending.count = kept;
}
