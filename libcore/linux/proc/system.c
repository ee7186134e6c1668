#include "libcore/linux/proc/system.h"

#include <dirent.h>
#include <fnmatch.h>
#include <libproc2/diskstats.h>
#include <libproc2/meminfo.h>
#include <libproc2/stat.h>
#include <libproc2/vmstat.h>
#include <limits.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <unistd.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/linux/proc/cgroup.h"
#include "libcore/linux/proc/procfs.h"

enum { KIB = 1024, SECTOR_SIZE = 512, AMPLE_FILES = 64 };

/* The *_VAL macros changed in libproc2 4.0.5, so results are taken from their stacks directly. */
struct system_reader {
    struct stat_info *stat;
    struct meminfo_info *memory;
    struct vmstat_info *paging;
    struct diskstats_info *disks;
    struct buffer text;
};

struct system_reader *system_reader_new(void)
{
    return alloc_zeroed(1, sizeof(struct system_reader));
}

static void close_files(struct system_reader *reader)
{
    procps_stat_unref(&reader->stat);
    procps_meminfo_unref(&reader->memory);
    procps_vmstat_unref(&reader->paging);
    procps_diskstats_unref(&reader->disks);
}

void system_reader_free(struct system_reader *reader)
{
    close_files(reader);
    buffer_free(&reader->text);
    free(reader);
}

static void add_cpu(struct buffer *out, const struct stat_result *results)
{
    enum { ID, USER, NICE, SYSTEM, IRQ, SOFTIRQ, IDLE, IOWAIT, STOLEN };
#define TICKS(index) results[index].result.ull_int
    snapshot_begin(out, ENTRY_CPU, (uint64_t)results[ID].result.s_int, 0);
    snapshot_number(out, CPU_USER, TICKS(USER) + TICKS(NICE));
    snapshot_number(out, CPU_SYSTEM, TICKS(SYSTEM) + TICKS(IRQ) + TICKS(SOFTIRQ));
    snapshot_number(out, CPU_IDLE, TICKS(IDLE));
    snapshot_number(out, CPU_IOWAIT, TICKS(IOWAIT));
    snapshot_number(out, CPU_STEAL, TICKS(STOLEN));
    snapshot_end(out);
#undef TICKS
}

static struct system_tasks read_cpus(struct system_reader *reader, struct buffer *out,
                                     struct buffer *cpus)
{
    enum stat_item items[] = {STAT_TIC_ID,           STAT_TIC_USER,        STAT_TIC_NICE,
                              STAT_TIC_SYSTEM,       STAT_TIC_IRQ,         STAT_TIC_SOFTIRQ,
                              STAT_TIC_IDLE,         STAT_TIC_IOWAIT,      STAT_TIC_STOLEN,
                              STAT_SYS_PROC_RUNNING, STAT_SYS_PROC_CREATED};
    const struct stat_reaped *reaped =
        reader->stat || procps_stat_new(&reader->stat) == 0
            ? procps_stat_reap(reader->stat, STAT_REAP_CPUS_ONLY, items, COUNT_OF(items))
            : NULL;
    if (!reaped)
        return (struct system_tasks){0};
    for (int i = 0; i < reaped->cpus->total; i++)
        add_cpu(cpus, reaped->cpus->stacks[i]->head);
    const struct stat_result *last = &reaped->summary->head[COUNT_OF(items) - 1];
    snapshot_number(out, SYSTEM_FORKS, last->result.ul_int);
    return (struct system_tasks){.forks = last->result.ul_int, .runnable = last[-1].result.ul_int};
}

static void read_memory(struct system_reader *reader, struct buffer *out)
{
    /* Neighbours with the same field are added up. */
    static const struct {
        enum system_field field;
        enum meminfo_item item;
    } parts[] = {
        {SYSTEM_MEMORY_TOTAL, MEMINFO_MEM_TOTAL},
        {SYSTEM_MEMORY_ACTIVE, MEMINFO_MEM_ACTIVE_ANON},
        {SYSTEM_MEMORY_INACTIVE, MEMINFO_MEM_INACTIVE_ANON},
        {SYSTEM_MEMORY_CACHE, MEMINFO_MEM_ACTIVE_FILE},
        {SYSTEM_MEMORY_CACHE, MEMINFO_MEM_INACTIVE_FILE},
        {SYSTEM_MEMORY_CACHE, MEMINFO_MEM_SLAB_RECLAIM},
        {SYSTEM_MEMORY_FREE, MEMINFO_MEM_FREE},
        {SYSTEM_MEMORY_AVAILABLE, MEMINFO_MEM_AVAILABLE},
        {SYSTEM_MEMORY_COMMITTED, MEMINFO_MEM_COMMITTED_AS},
        {SYSTEM_SWAP_TOTAL, MEMINFO_SWAP_TOTAL},
        {SYSTEM_SWAP_FREE, MEMINFO_SWAP_FREE},
    };
    enum meminfo_item items[COUNT_OF(parts)];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        items[i] = parts[i].item;
    const struct meminfo_stack *stack =
        reader->memory || procps_meminfo_new(&reader->memory) == 0
            ? procps_meminfo_select(reader->memory, items, COUNT_OF(items))
            : NULL;
    uint64_t sum = 0;
    for (size_t i = 0; stack && i < COUNT_OF(parts); i++) {
        sum += stack->head[i].result.ul_int;
        if (i + 1 < COUNT_OF(parts) && parts[i + 1].field == parts[i].field)
            continue;
        snapshot_number(out, parts[i].field, sum * KIB);
        sum = 0;
    }
}

static void read_paging(struct system_reader *reader, struct buffer *out)
{
    enum vmstat_item items[] = {VMSTAT_PGPGIN, VMSTAT_PGPGOUT, VMSTAT_PSWPIN, VMSTAT_PSWPOUT,
                                VMSTAT_OOM_KILL};
    static const enum system_field fields[] = {SYSTEM_PAGED_IN, SYSTEM_PAGED_OUT, SYSTEM_SWAPPED_IN,
                                               SYSTEM_SWAPPED_OUT, SYSTEM_OOM_KILLS};
    const uint64_t page = (uint64_t)getpagesize(), units[] = {KIB, KIB, page, page, 1};
    const struct vmstat_stack *stack =
        reader->paging || procps_vmstat_new(&reader->paging) == 0
            ? procps_vmstat_select(reader->paging, items, COUNT_OF(items))
            : NULL;
    for (unsigned i = 0; stack && i < COUNT_OF(items); i++)
        snapshot_number(out, fields[i], stack->head[i].result.ul_int * units[i]);
}

static bool has_entry(const char *path, const char *pattern)
{
    DIR *directory = opendir(path);
    bool found = false;
    for (const struct dirent *entry; directory && !found && (entry = readdir(directory));)
        found = fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0;
    if (directory)
        closedir(directory);
    return found;
}

/* The paths to nvme0n1 are disks like nvme0c2n1. Older kernels count only on those. */
static bool is_multipath_nvme(const char *disk, const struct diskstats_reaped *disks)
{
    const char *subsystem = text_after(disk, "nvme");
    const char *namespace = subsystem ? subsystem + strspn(subsystem, "0123456789") : "";
    char pattern[NAME_MAX];
    if (*namespace != 'n')
        return false;
    snprintf(pattern, sizeof pattern, "%.*sc*%s", (int)(namespace - disk), disk, namespace);
    for (int i = 0; i < disks->total; i++)
        if (fnmatch(pattern, disks->stacks[i]->head->result.str, 0) == 0)
            return true;
    return false;
}

/* What these move is counted again on the disks below them, or reaches none. zd is ZFS's. */
static bool is_stacked(const char *disk, const struct diskstats_reaped *disks)
{
    static const char *const prefixes[] = {"loop", "dm-",    "md",   "zram",
                                           "ram",  "bcache", "drbd", "zd"};
    char path[NAME_MAX];
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_after(disk, prefixes[i]))
            return true;
    snprintf(path, sizeof path, "/sys/block/%s/slaves", disk);
    return is_multipath_nvme(disk, disks) || has_entry(path, "*");
}

static void read_disks(struct system_reader *reader, struct buffer *out)
{
    enum diskstats_item items[] = {DISKSTATS_NAME, DISKSTATS_TYPE, DISKSTATS_READ_SECTORS,
                                   DISKSTATS_WRITE_SECTORS};
    const struct diskstats_reaped *reaped =
        reader->disks || procps_diskstats_new(&reader->disks) == 0
            ? procps_diskstats_reap(reader->disks, items, COUNT_OF(items))
            : NULL;
    if (!reaped)
        return;
    uint64_t read = 0, written = 0;
    for (int i = 0; i < reaped->total; i++) {
        const struct diskstats_result *disk = reaped->stacks[i]->head;
        if (disk[1].result.s_int == DISKSTATS_TYPE_DISK &&
            !is_stacked(disk[0].result.str, reaped)) {
            read += disk[2].result.ul_int;
            written += disk[3].result.ul_int;
        }
    }
    snapshot_number(out, SYSTEM_DISK_READ, read * SECTOR_SIZE);
    snapshot_number(out, SYSTEM_DISK_WRITTEN, written * SECTOR_SIZE);
}

/*
 * A packet is counted on each interface that it passes, so only the lowest layer that is there is
 * added up: hardware, or in a container its veth, or else whatever there is.
 */
enum layer { LAYER_HARDWARE, LAYER_VIRTUAL_ETHERNET, LAYER_STACKED, LAYERS };

/* Once hardware has been seen, the rest are not looked into: a host may have thousands of veths. */
static enum layer layer_of(const char *interface, enum layer lowest)
{
    char directory[NAME_MAX], path[PATH_MAX], type[16];
    snprintf(directory, sizeof directory, "/sys/class/net/%.32s", interface);
    snprintf(path, sizeof path, "%s/device", directory);
    const bool has_device = access(path, F_OK) == 0;
    if ((!has_device && lowest == LAYER_HARDWARE) || has_entry(directory, "lower_*"))
        return LAYER_STACKED;
    if (has_device)
        return LAYER_HARDWARE;
    snprintf(path, sizeof path, "%s/type", directory);
    const char *cursor = proc_read(path, type, sizeof type) ? type : "";
    uint64_t number;
    return scan_unsigned(&cursor, &number) && number == ARPHRD_ETHER ? LAYER_VIRTUAL_ETHERNET
                                                                     : LAYER_STACKED;
}

void system_parse_network(struct buffer *out, char *rest)
{
    enum { SENT_BYTES = 8 };
    uint64_t received[LAYERS] = {0}, sent[LAYERS] = {0};
    enum layer lowest = LAYER_STACKED;
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *colon = strrchr(line, ':');
        line += strspn(line, " ");
        if (!colon || text_after(line, "lo:"))
            continue;
        *colon = '\0';
        const enum layer layer = layer_of(line, lowest);
        const char *cursor = colon + 1;
        uint64_t number;
        lowest = MIN(lowest, layer);
        for (size_t i = 0; i <= SENT_BYTES && scan_unsigned(&cursor, &number); i++) {
            received[layer] += i == 0 ? number : 0;
            sent[layer] += i == SENT_BYTES ? number : 0;
        }
    }
    snapshot_number(out, SYSTEM_NETWORK_IN, received[lowest]);
    snapshot_number(out, SYSTEM_NETWORK_OUT, sent[lowest]);
}

static void read_network(struct system_reader *reader, struct buffer *out)
{
    if (proc_read_all("/proc/net/dev", &reader->text))
        system_parse_network(out, buffer_text(&reader->text));
}

void system_parse_hundredths(struct buffer *out, const char *cursor, enum system_field field,
                             unsigned count)
{
    uint64_t whole, fraction;
    for (unsigned i = 0; i < count && scan_unsigned(&cursor, &whole) && scan_char(&cursor, '.') &&
                         scan_unsigned(&cursor, &fraction);
         i++)
        snapshot_number(out, field + i, whole * 100 + fraction);
}

static void read_hundredths(struct buffer *out, const char *path, const char *prefix,
                            enum system_field field, unsigned count)
{
    char text[256];
    if (proc_read(path, text, sizeof text))
        system_parse_hundredths(out, text_after(text, prefix) ?: "", field, count);
}

struct system_tasks system_read(struct system_reader *reader, struct buffer *out,
                                struct buffer *cpus)
{
    const struct system_tasks tasks = read_cpus(reader, out, cpus);
    /* libproc2 keeps its files open, and with few descriptors the processes come first. */
    void (*const parts[])(struct system_reader *, struct buffer *) = {read_memory, read_paging,
                                                                      read_disks, read_network};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (sysconf(_SC_OPEN_MAX) < AMPLE_FILES)
            close_files(reader);
        parts[i](reader, out);
    }
    read_hundredths(out, "/proc/loadavg", "", SYSTEM_LOAD_1, 3);
    read_hundredths(out, "/proc/pressure/cpu", "some avg10=", SYSTEM_PRESSURE_CPU, 1);
    read_hundredths(out, "/proc/pressure/memory", "some avg10=", SYSTEM_PRESSURE_MEMORY, 1);
    read_hundredths(out, "/proc/pressure/io", "some avg10=", SYSTEM_PRESSURE_IO, 1);
    cgroup_read_own_limits(out);
    return tasks;
}
