#include "libcore/linux/proc/maps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/base/worker.h"
#include "libcore/linux/proc/procfs.h"

static const char deleted_suffix[] = " (deleted)";

static bool strip_deleted(char *path)
{
    const size_t length = strlen(path), suffix_length = sizeof deleted_suffix - 1;
    if (length < suffix_length || strcmp(path + length - suffix_length, deleted_suffix) != 0)
        return false;
    path[length - suffix_length] = '\0';
    return true;
}

static uint64_t inode_of(int directory, const char *path)
{
    struct statx status;
    return statx(directory, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status) == 0
               ? status.stx_ino
               : 0;
}

/* A file that is in use is in the kernel's cache of names, so no file system has to be asked. */
static bool leads_to(const char *root, const char *path, uint64_t inode)
{
    const struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                                 .resolve = RESOLVE_CACHED | RESOLVE_NO_SYMLINKS};
    AUTO_CLOSE int directory = open(root, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int fd = (int)syscall(SYS_openat2, directory, path + 1, &how, sizeof how);
    return fd >= 0 && inode_of(fd, "") == inode;
}

/* The kernel gives a path from our root if it can, as for a chroot, and else from the target's. */
static bool is_name_of(pid_t tid, const char *path, uint64_t inode)
{
    return *path == '/' &&
           (leads_to("/", path, inode) || leads_to(proc_path(tid, 0, "root").text, path, inode));
}

bool maps_strip_unless_named(pid_t tid, uint64_t inode, char *path)
{
    return strstr(path, deleted_suffix) && !is_name_of(tid, path, inode) && strip_deleted(path);
}

bool maps_strip_if_deleted(pid_t tid, const char *link, char *path)
{
    return strstr(path, deleted_suffix) && !is_name_of(tid, path, inode_of(AT_FDCWD, link)) &&
           strip_deleted(path);
}

/* A newline is the one byte that the kernel escapes in these paths. */
static void restore_newlines(char *path)
{
    static const char escape[] = "\\012";
    for (char *found = path; (found = strstr(found, escape)); found++) {
        const char *rest = found + sizeof escape - 1;
        *found = '\n';
        memmove(found + 1, rest, strlen(rest) + 1);
    }
}

static bool parse_heading(char *line, struct region_map *map, struct region *region)
{
    enum { MODE_LENGTH = sizeof " rwxp" - 1 };
    const char *cursor = line;
    if (!scan_hex(&cursor, &region->start) || !scan_char(&cursor, '-') ||
        !scan_hex(&cursor, &region->end) || region->end <= region->start ||
        strnlen(cursor, MODE_LENGTH) < MODE_LENGTH)
        return false;
    region->protection = protection_parse(cursor + 1);
    region->shared = cursor[4] == 's';
    region->use.virtual_bytes = region->end - region->start;
    cursor += MODE_LENGTH;

    uint64_t major, minor;
    if (!scan_hex(&cursor, &region->file_offset) || !scan_hex(&cursor, &major) ||
        !scan_char(&cursor, ':') || !scan_hex(&cursor, &minor) ||
        !scan_unsigned(&cursor, &region->inode))
        return false;
    region->device = makedev((unsigned)major, (unsigned)minor);

    char *path = line + (cursor - line) + strspn(cursor, " ");
    if (*path) {
        region->deleted = strip_deleted(path);
        restore_newlines(path);
        region->path = intern_text(&map->texts, path);
    }
    return true;
}

/*
 * The kernel drops its lock between pieces of the file, so a mapping that grew or merged meanwhile
 * can overlap ones that it has already listed. The later line is believed.
 */
static void add_region(struct region_map *map, const struct region *region)
{
    while (map->regions.count && map->regions.items[map->regions.count - 1].end > region->start)
        map->regions.count--;
    vec_push(&map->regions, *region);
}

/* Two letters and a blank each. */
static void parse_flags(const char *flags, struct region *region)
{
    for (; flags[0] && flags[1] && flags[2]; flags += 3) {
        const char first = flags[1], second = flags[2];
        if (first == 'm')
            region->max_protection |= second == 'r'   ? PROTECT_READ
                                      : second == 'w' ? PROTECT_WRITE
                                      : second == 'e' ? PROTECT_EXECUTE
                                                      : 0;
        region->grows_down |= first == 'g' && second == 'd';
        region->hugetlb |= first == 'h' && second == 't';
        region->is_device |= (first == 'i' && second == 'o') || (first == 'p' && second == 'f');
    }
}

static void parse_field(const char *line, size_t length, struct region *region)
{
#define FIELD(label, member, share)                                                                \
    {                                                                                              \
        label, sizeof(label) - 1, offsetof(struct memory_use, member), share                       \
    }
    static const struct {
        const char *label;
        size_t length, offset;
        bool is_shared;
    } fields[] = {
        FIELD("Rss:", resident_bytes, false),
        FIELD("Pss:", pss_bytes, false),
        FIELD("Shared_Clean:", shared_bytes, false),
        FIELD("Shared_Dirty:", dirty_bytes, true),
        FIELD("Private_Dirty:", dirty_bytes, false),
        FIELD("Anonymous:", anonymous_bytes, false),
        FIELD("Swap:", swapped_bytes, false),
        FIELD("AnonHugePages:", huge_bytes, false),
        FIELD("ShmemPmdMapped:", huge_bytes, false),
        FIELD("FilePmdMapped:", huge_bytes, false),
        FIELD("Shared_Hugetlb:", hugetlb_bytes, false),
        FIELD("Private_Hugetlb:", hugetlb_bytes, false),
    };
#undef FIELD
    static const char flags[] = "VmFlags:";
    if (line[0] == 'V' && text_after(line, flags))
        parse_flags(line + sizeof flags - 1, region);
#pragma GCC unroll 16
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const size_t label_length = fields[i].length;
        if (line[0] != fields[i].label[0] || label_length > length ||
            line[label_length - 1] != ':' || memcmp(line, fields[i].label, label_length) != 0)
            continue;
        const char *value = line + label_length;
        uint64_t kibibytes = 0;
        scan_unsigned(&value, &kibibytes);
        *(uint64_t *)((char *)&region->use + fields[i].offset) += kibibytes * 1024;
        region->use.shared_bytes += fields[i].is_shared ? kibibytes * 1024 : 0;
        return;
    }
}

/* Field names start with a capital, and addresses never do. */
static void parse_line(struct maps_parser *parser, char *line, size_t length)
{
    struct region_map *map = parser->map;
    if (line[0] >= 'A' && line[0] <= 'Z') {
        if (parser->in_region)
            parse_field(line, length, &map->regions.items[map->regions.count - 1]);
        return;
    }
    struct region region = {0};
    parser->in_region = parse_heading(line, map, &region);
    if (parser->in_region)
        add_region(map, &region);
}

/* Most lines are an amount of 0, and all of those have the same length. */
static size_t skip_zeros(const char *text, size_t start, size_t size)
{
    enum { LENGTH = sizeof "Swap:                  0 kB\n" - 1 };
    static const char ending[] = "   0 kB\n";
    while (start + LENGTH <= size && text[start] >= 'A' && text[start] <= 'Z' &&
           memcmp(text + start + LENGTH - strlen(ending), ending, strlen(ending)) == 0)
        start += LENGTH;
    return start;
}

void maps_parser_feed(struct maps_parser *parser, const char *bytes, size_t size)
{
    size_t searched = parser->line.size, start = 0;
    buffer_add(&parser->line, bytes, size);
    char *text = buffer_text(&parser->line);
    size = parser->line.size;
    for (char *end; (end = memchr(text + searched, '\n', size - searched));) {
        *end = '\0';
        parse_line(parser, text + start, (size_t)(end - text) - start);
        searched = start = skip_zeros(text, (size_t)(end - text) + 1, size);
    }
    buffer_consume(&parser->line, start);
}

void maps_parser_free(struct maps_parser *parser)
{
    buffer_free(&parser->line);
}

static void feed_parser(void *parser, UNUSED size_t index, const char *bytes, size_t size)
{
    maps_parser_feed(parser, bytes, size);
}

/* The kernel's own files for shared memory always count as deleted. */
static bool has_ambiguous_name(const struct region *region)
{
    static const char *const unnamed[] = {"/memfd:", "/SYSV", "/dev/zero", "/anon_hugepage",
                                          "/[aio]"};
    if (!region_has_file(region))
        return false;
    bool may_be_named = region->deleted;
    for (size_t i = 0; i < COUNT_OF(unnamed) && may_be_named; i++)
        may_be_named = !text_after(region->path, unnamed[i]);
    return may_be_named || strchr(region->path, '\n');
}

struct checked_name {
    uint64_t start, end, inode;
    char *path; /* with the suffix, until it is checked */
    bool deleted;
};

struct name_check {
    pid_t tid;
    VEC(struct checked_name) names;
};

/* The link in map_files has no escapes. Reading it can wait for the mmap lock. */
static void check_names(void *data)
{
    const struct name_check *check = data;
    vec_each (name, &check->names) {
        AUTO_BUFFER struct buffer link = {0};
        char exact[PATH_MAX];
        buffer_printf(&link, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, check->tid, name->start,
                      name->end);
        if (strchr(name->path, '\n') && proc_read_link(buffer_text(&link), exact, sizeof exact)) {
            free(name->path);
            name->path = alloc_text(exact);
        }
        name->deleted = maps_strip_unless_named(check->tid, name->inode, name->path);
    }
}

static uint64_t file_key(const struct region *region)
{
    return hash_mix(hash_mix((uintptr_t)region->path, region->inode), region->deleted);
}

/* If the check blocks, the names stay as they were parsed, and its thread keeps the list. */
static void settle_names(pid_t tid, struct region_map *map, int64_t timeout_ns)
{
    struct name_check check = {.tid = tid};
    AUTO_MAP struct map numbers = {0};
    vec_each (region, &map->regions) {
        if (!has_ambiguous_name(region) || map_find(&numbers, file_key(region)))
            continue;
        struct buffer path = {0};
        buffer_printf(&path, "%s%s", region->path, region->deleted ? deleted_suffix : "");
        map_put(&numbers, file_key(region))->number = check.names.count;
        vec_push(&check.names, (struct checked_name){.start = region->start,
                                                     .end = region->end,
                                                     .inode = region->inode,
                                                     .path = buffer_text(&path)});
    }
    if (!check.names.count || !worker_call(check_names, &check, sizeof check, timeout_ns))
        return;
    vec_each (region, &map->regions) {
        const union map_value *number = map_find(&numbers, file_key(region));
        if (!number)
            continue;
        region->path = intern_text(&map->texts, check.names.items[number->number].path);
        region->deleted = check.names.items[number->number].deleted;
    }
    vec_each (name, &check.names)
        free(name->path);
    vec_free(&check.names);
}

struct read_result maps_read(struct reader *reader, pid_t tid, const char *file,
                             struct region_map *map)
{
    CLEANUP(maps_parser_free) struct maps_parser parser = {.map = map};
    const struct proc_path path = proc_path(tid, 0, file);
    const struct read_result result =
        reader_read(reader, &(const char *){path.text}, 1, 0, UINT64_MAX,
                    (struct read_sink){.data = feed_parser, .context = &parser});
    if (!result.error)
        settle_names(tid, map, reader->timeout_ns);
    return result;
}

int maps_open_file(struct reader *reader, pid_t tid, const struct region *region, uint64_t limit,
                   struct read_result *result)
{
    /*
     * map_files is exact but needs privilege. The path may be the target's or, for a chroot or a
     * target that has gone, ours. The program itself can be had even when deleted. Device numbers
     * differ between maps and stat on btrfs and overlayfs, so only the inode is compared.
     */
    AUTO_BUFFER struct buffer paths = {0};
    buffer_printf(&paths, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64 "%c", tid, region->start,
                  region->end, 0);
    if (!region->deleted)
        buffer_printf(&paths, "/proc/%d/root%s%c%s%c", tid, region->path, 0, region->path, 0);
    buffer_printf(&paths, "/proc/%d/exe%c", tid, 0);
    struct bytes untried = bytes_of(paths.data, paths.size);
    return reader_open_first(reader, &untried, region->inode, limit, result);
}

/* cmdline takes the same lock as process_vm_readv(), where maps may get by with a finer one. */
struct read_result maps_check_access(struct reader *reader, pid_t pid)
{
    AUTO_BUFFER struct buffer unused = {0};
    const int64_t timeout_ns = reader->timeout_ns;
    reader->timeout_ns = MIN(timeout_ns, 400 * MILLISECOND_NS);
    const struct read_result result = reader_read_into(
        reader, proc_path(proc_live_thread(pid), 0, "cmdline").text, 0, 1, &unused);
    reader->timeout_ns = timeout_ns;
    return result;
}
