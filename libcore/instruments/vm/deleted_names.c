/* The kernel writes "x (deleted)" both for a deleted x and for a live file of that name. */

#include <errno.h>

#include "libcore/base/clock.h"
#include "libcore/instruments/vm/scan_steps.h"
#include "libcore/linux/proc/procfs.h"

#define LOOKUP_TIMEOUT_NS (100 * MILLISECOND_NS)

enum { MOST_LOOKUPS = 1024 };

/* maps_read() has asked only the kernel's cache of names, which does not say why it has none. */
void region_scan_check_deleted(struct reader *reader, pid_t tid, struct region_scan *scan)
{
    const int64_t timeout_ns = reader->timeout_ns;
    AUTO_MAP struct map tried = {0};
    AUTO_BUFFER struct buffer path = {0};
    reader->timeout_ns = LOOKUP_TIMEOUT_NS;
    vec_each (region, &scan->map.regions) {
        /* A memfd and the like have a name in the root. */
        if (!region->deleted || *region->path != '/' || !strchr(region->path + 1, '/') ||
            tried.count == MOST_LOOKUPS || map_put(&tried, (uintptr_t)region->path)->number++)
            continue;
        struct read_result result;
        buffer_format(&path, "%s%s (deleted)", proc_path(tid, 0, "root").text, region->path);
        AUTO_CLOSE int fd = reader_open(reader, buffer_text(&path), region->inode, 0, &result);
        if (fd < 0 && result.error != EACCES && !result.blocked)
            continue;
        region_scan_warn(scan,
                         "a file shown as deleted, such as %s, may be a live one whose "
                         "name ends in \" (deleted)\": %s",
                         region->path,
                         result.error == EACCES
                             ? "its directory may not be searched; run with sudo"
                             : "its file system cannot be asked without waiting");
        break;
    }
    reader->timeout_ns = timeout_ns;
}
