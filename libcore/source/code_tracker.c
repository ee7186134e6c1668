#include "libcore/source/code_tracker.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/collect/maps.h"
#include "libcore/collect/procfs.h"
#include "libcore/collect/remote_memory.h"

#define PATIENCE_NS SECOND_NS
#define MAX_COPIED_BYTES (UINT64_C(1) << 30)
enum { MAX_VDSO_SIZE = 1 << 20 };

void code_tracker_init(struct code_tracker *tracker, const struct process_label *process,
                       struct event_sink sink)
{
    *tracker =
        (struct code_tracker){.process = *process, .sink = sink, .reader.patience_ns = PATIENCE_NS};
}

void code_tracker_free(struct code_tracker *tracker)
{
    reader_close(&tracker->reader);
    code_map_free(&tracker->map);
}

/* A 64-bit target has the same vDSO as we do, and our own can be read whatever it does. */
static int copy_vdso(pid_t tid, const struct region *region)
{
    const size_t size = MIN(region->end - region->start, MAX_VDSO_SIZE);
    AUTO_FREE char *bytes = alloc_bytes(size);
    const bool is_like_ours = region->start > UINT32_MAX;
    const size_t length = is_like_ours
                              ? remote_read(getpid(), getauxval(AT_SYSINFO_EHDR), bytes, size)
                              : remote_read(tid, region->start, bytes, size);
    AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
    return fd >= 0 && write(fd, bytes, length) == (ssize_t)size ? take_fd(&fd) : -1;
}

static int open_code(struct code_tracker *tracker, pid_t tid, const struct region *region)
{
    if (region->path && strcmp(region->path, "[vdso]") == 0)
        return copy_vdso(tid, region);
    if (!region_has_file(region))
        return -1;

    struct read_result result;
    const int fd = maps_open_file(&tracker->reader, tid, region, MAX_COPIED_BYTES, &result);
    if (result.blocked) {
        /* The next file is likely on the same dead mount, and the run has to end on time. */
        tracker->reader.patience_ns = PATIENCE_NS / 50;
        AUTO_BUFFER struct buffer text = {0};
        buffer_printf(&text, "%s does not answer, so its frames have no names", region->path);
        event_send(tracker->sink, (struct event){.kind = EVENT_NOTICE, .text = buffer_text(&text)});
    }
    return fd;
}

struct code_module *code_tracker_module(struct code_tracker *tracker, pid_t tid,
                                        const struct region *region)
{
    struct code_module *module = code_map_find_module(&tracker->map, region);
    if (!module) {
        module = code_map_add_module(&tracker->map, region, open_code(tracker, tid, region));
        event_send(tracker->sink, (struct event){.kind = EVENT_MODULE, .module = &module->module});
    }
    return module;
}

void code_tracker_add(struct code_tracker *tracker, pid_t tid, const struct region *region)
{
    code_map_add_range(&tracker->map, region, code_tracker_module(tracker, tid, region));
}

/* cmdline takes the same lock as process_vm_readv(), where maps may get by with a finer one. */
bool code_tracker_check_access(struct code_tracker *tracker, struct error *error)
{
    const pid_t tid = proc_live_thread(tracker->process.id.pid);
    AUTO_BUFFER struct buffer unused = {0};
    const struct read_result result =
        reader_read_at(&tracker->reader, proc_path(tid, 0, "cmdline").text, 0, 1,
                       (struct read_sink){.data = read_into_buffer, .context = &unused});
    return !result.error || process_fail_read(&tracker->process, "the stacks", &result, error);
}

struct read_result code_tracker_read_process(struct code_tracker *tracker, pid_t pid,
                                             struct code_map *ranges)
{
    AUTO_REGION_MAP struct region_map map = {0};
    const pid_t tid = proc_live_thread(pid);
    const struct read_result result = maps_read(&tracker->reader, tid, "maps", &map);
    vec_each (region, &map.regions)
        if (!result.error && region->protection & PROTECT_EXECUTE)
            code_map_add_range(ranges, region, code_tracker_module(tracker, tid, region));
    return result;
}

bool code_tracker_read_maps(struct code_tracker *tracker, struct error *error)
{
    const struct read_result result =
        code_tracker_read_process(tracker, tracker->process.id.pid, &tracker->map);
    return !result.error || process_fail_read(&tracker->process, "the mappings", &result, error);
}

bool code_tracker_is_compat(const struct code_tracker *tracker, uint64_t address)
{
    const struct code_range *range = code_map_find(&tracker->map, address);
    return range && range->module->image &&
           image_layout(range->module->image)->word_size == sizeof(uint32_t);
}
