#include "libcore/unwind/module_cache.h"

#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/proc/remote_memory.h"
#include "libcore/symbol/debug_files.h"

#define TIMEOUT_NS SECOND_NS
#define LOCK_TIMEOUT_NS (400 * MILLISECOND_NS)
#define MAX_COPIED_BYTES (UINT64_C(1) << 30)
enum { MAX_VDSO_SIZE = 1 << 20 };

void module_cache_init(struct module_cache *cache, struct event_sink sink)
{
    *cache = (struct module_cache){.sink = sink, .reader.timeout_ns = TIMEOUT_NS};
}

void module_cache_free(struct module_cache *cache)
{
    reader_close(&cache->reader);
    code_map_free(&cache->modules);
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
    return length == size ? fd_of_bytes(bytes, size) : -1;
}

static bool is_vdso(const struct region *region)
{
    return region->path && strcmp(region->path, "[vdso]") == 0;
}

/* The next file is likely on the same dead mount, and the run has to end on time. */
static void note_silence(struct module_cache *cache, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    cache->reader.timeout_ns = TIMEOUT_NS / 50;
    buffer_printf(&text, "%s does not answer, so its frames have no names", path);
    event_send(cache->sink, (struct event){.kind = EVENT_NOTICE, .text = buffer_text(&text)});
}

int module_cache_open(struct module_cache *cache, pid_t tid, const struct region *region)
{
    if (is_vdso(region))
        return copy_vdso(tid, region);
    if (!region_has_file(region))
        return -1;
    struct read_result result;
    const int fd = maps_open_file(&cache->reader, tid, region, MAX_COPIED_BYTES, &result);
    if (result.blocked)
        note_silence(cache, region->path);
    return fd;
}

/*
 * The places are the target's to choose, so the reader looks there: in its root, and then in ours.
 */
int module_cache_open_debug_file(struct module_cache *cache, pid_t tid, const struct image *image,
                                 const char *image_path)
{
    AUTO_BUFFER struct buffer places = {0};
    AUTO_BUFFER struct buffer path = {0};
    struct read_result result = {0};
    debug_files_list_places(image, image_path, &places);
    for (size_t at = 0; at < places.size && !result.blocked; at += strlen(places.data + at) + 1) {
        for (int ours = false; ours <= true && !result.blocked; ours++) {
            path.size = 0;
            buffer_printf(&path, "%s%s", ours ? "" : proc_path(tid, 0, "root").text,
                          places.data + at);
            AUTO_CLOSE int fd =
                reader_open(&cache->reader, buffer_text(&path), 0, MAX_COPIED_BYTES, &result);
            if (fd >= 0 && debug_files_match(image, fd))
                return take_fd(&fd);
        }
    }
    if (result.blocked)
        note_silence(cache, path.data);
    return -1;
}

void module_cache_add(struct module_cache *cache, pid_t pid, pid_t tid, const struct region *region,
                      struct code_map *ranges)
{
    /* Code without a file is each process's own, and the two ABIs have a vDSO each. */
    struct region identity = *region;
    if (!region_has_file(region))
        identity.inode = is_vdso(region) ? region->start > UINT32_MAX : (uint64_t)pid;
    struct code_module *module = code_map_find_module(&cache->modules, &identity);
    if (!module) {
        module =
            code_map_add_module(&cache->modules, &identity, module_cache_open(cache, tid, region));
        struct module announced = module->module;
        announced.pid = pid;
        if (module->image && region_has_file(region) && !cache->skips_debug_files)
            announced.debug_fd =
                module_cache_open_debug_file(cache, tid, module->image, module->module.path);
        event_send(cache->sink, (struct event){.kind = EVENT_MODULE, .module = &announced});
        close_fd(&announced.debug_fd);
    }
    code_map_add_range(ranges, region, module);
}

/* cmdline takes the same lock as process_vm_readv(), where maps may get by with a finer one. */
struct read_result module_cache_check_access(struct module_cache *cache, pid_t pid)
{
    AUTO_BUFFER struct buffer unused = {0};
    const int64_t timeout_ns = cache->reader.timeout_ns;
    cache->reader.timeout_ns = MIN(timeout_ns, LOCK_TIMEOUT_NS);
    const struct read_result result =
        reader_read_at(&cache->reader, proc_path(proc_live_thread(pid), 0, "cmdline").text, 0, 1,
                       (struct read_sink){.data = read_into_buffer, .context = &unused});
    cache->reader.timeout_ns = timeout_ns;
    return result;
}

struct read_result module_cache_read_maps(struct module_cache *cache, pid_t pid,
                                          struct code_map *ranges)
{
    AUTO_REGION_MAP struct region_map map = {0};
    const pid_t tid = proc_live_thread(pid);
    const struct read_result result = maps_read(&cache->reader, tid, "maps", &map);
    vec_each (region, &map.regions)
        if (!result.error && region->protection & PROTECT_EXECUTE)
            module_cache_add(cache, pid, tid, region, ranges);
    return result;
}

/* Anyone can make a file in /tmp, and an earlier process of that pid may have left one. */
static bool is_trustworthy(int fd, const struct jit_search *search)
{
    struct stat status;
    const int64_t booted_ns = clock_read_ns(CLOCK_REALTIME) - clock_read_ns(CLOCK_BOOTTIME);
    const int64_t started_ns =
        booted_ns + (int64_t)search->process.start_ticks * (SECOND_NS / sysconf(_SC_CLK_TCK));
    return fstat(fd, &status) == 0 && (status.st_uid == search->owner || status.st_uid == 0) &&
           status.st_mtime + 1 >= started_ns / SECOND_NS;
}

void module_cache_find_jit_map(struct module_cache *cache, struct jit_search *search)
{
    const pid_t pid = search->process.pid, tid = proc_live_thread(pid);
    struct stat status;
    if (!search->inner_pid && stat(proc_path(pid, 0, "").text, &status) == 0) {
        search->inner_pid = proc_innermost_id(pid, pid);
        search->owner = status.st_uid;
    }
    /* Once it has gone we cannot get into its root, and ours is the same only if the pids are. */
    if (search->is_found || !search->inner_pid || (!tid && search->inner_pid != pid))
        return;
    char path[128];
    snprintf(path, sizeof path, "%s/tmp/perf-%d.map", tid ? proc_path(tid, 0, "root").text : "",
             search->inner_pid);
    AUTO_CLOSE int fd =
        reader_open(&cache->reader, path, 0, MAX_COPIED_BYTES, &(struct read_result){0});
    search->is_found = fd >= 0 && is_trustworthy(fd, search);
    if (search->is_found)
        event_send(cache->sink, (struct event){.kind = EVENT_JIT_MAP, .pid = pid, .fd = fd});
}
