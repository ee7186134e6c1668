#include "libcore/unwind/module_cache.h"

#include <sys/auxv.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/linux/proc/maps.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/proc/remote_memory.h"
#include "libcore/symbol/debug_files.h"

#define TIMEOUT_NS SECOND_NS
#define MAX_COPIED_BYTES (UINT64_C(1) << 30)
enum { MAX_VDSO_SIZE = 1 << 20 };

void module_cache_init(struct module_cache *cache, struct event_sink sink)
{
    *cache = (struct module_cache){.sink = sink, .reader.timeout_ns = TIMEOUT_NS};
}

void module_cache_free(struct module_cache *cache)
{
    reader_close(&cache->reader);
    vec_each (module, &cache->items)
        code_module_free(*module);
    vec_free(&cache->items);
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
static void note_blocked_open(struct module_cache *cache, const char *path)
{
    cache->reader.timeout_ns = TIMEOUT_NS / 50;
    event_notify(cache->sink, "%s does not answer, so its frames have no names", path);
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
        note_blocked_open(cache, region->path);
    return fd;
}

/*
 * The places are the target's to choose, so the reader looks there: in its root, and then in ours.
 */
int module_cache_open_debug_file(struct module_cache *cache, pid_t tid, const struct image *image,
                                 const char *image_path)
{
    AUTO_BUFFER struct buffer places = {0};
    AUTO_BUFFER struct buffer paths = {0};
    struct read_result result = {0};
    debug_files_list_paths(image, image_path, &places);
    for (size_t at = 0; at < places.size; at += strlen(places.data + at) + 1)
        buffer_printf(&paths, "%s%s%c%s%c", proc_path(tid, 0, "root").text, places.data + at, 0,
                      places.data + at, 0);
    for (struct bytes untried = bytes_of(paths.data, paths.size); untried.next != untried.end;) {
        AUTO_CLOSE int fd =
            reader_open_first(&cache->reader, &untried, 0, MAX_COPIED_BYTES, &result);
        if (fd >= 0 && debug_files_match(image, fd))
            return take_fd(&fd);
    }
    if (result.blocked)
        note_blocked_open(cache, buffer_format(&paths, "the debug file of %s", image_path));
    return -1;
}

struct code_range module_cache_load(struct module_cache *cache, pid_t pid, pid_t tid,
                                    const struct region *region)
{
    /* Code without a file is each process's own, and the two ABIs have a vDSO each. */
    struct region identity = *region;
    if (!region_has_file(region))
        identity.inode = is_vdso(region) ? region->start > UINT32_MAX : (uint64_t)pid;
    vec_each (known, &cache->items)
        if (code_module_is_of(*known, &identity))
            return code_module_range(*known, region);
    struct code_module *module = code_module_new((uint32_t)cache->items.count, &identity,
                                                 module_cache_open(cache, tid, region));
    vec_push(&cache->items, module);
    struct module announced = module->module;
    announced.pid = pid;
    if (module->image && region_has_file(region) && !cache->skips_debug_files)
        announced.debug_fd =
            module_cache_open_debug_file(cache, tid, module->image, module->module.path);
    event_send(cache->sink, (struct event){.kind = EVENT_MODULE, .module = &announced});
    close_fd(&announced.debug_fd);
    return code_module_range(module, region);
}
