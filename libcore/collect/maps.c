#include "libcore/collect/maps.h"

#include <inttypes.h>
#include <sys/sysmacros.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/collect/procfs.h"

bool maps_strip_deleted(char *path)
{
    static const char suffix[] = " (deleted)";
    const size_t length = strlen(path), suffix_length = sizeof suffix - 1;
    if (length < suffix_length || strcmp(path + length - suffix_length, suffix) != 0)
        return false;
    path[length - suffix_length] = '\0';
    return true;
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
        region->deleted = maps_strip_deleted(path);
        restore_newlines(path);
        region->path = intern_text(&map->texts, path);
    }
    return true;
}

/*
 * The kernel drops its lock between pieces of the file, so a mapping that grew or merged meanwhile
 * can overlap ones that it has already listed. The later word stands.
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

struct read_result maps_read(struct reader *reader, pid_t tid, const char *file,
                             struct region_map *map)
{
    CLEANUP(maps_parser_free) struct maps_parser parser = {.map = map};
    return reader_read_at(reader, proc_path(tid, 0, file).text, 0, UINT64_MAX,
                          (struct read_sink){.data = feed_parser, .context = &parser});
}

static int open_first(struct reader *reader, const struct buffer *paths, uint64_t inode,
                      uint64_t limit, struct read_result *result)
{
    int fd = -1;
    for (size_t at = 0; at < paths->size && fd < 0 && !result->blocked;) {
        fd = reader_open(reader, paths->data + at, inode, limit, result);
        at += strlen(paths->data + at) + 1;
    }
    return fd;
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
    *result = (struct read_result){0};
    return open_first(reader, &paths, region->inode, limit, result);
}
