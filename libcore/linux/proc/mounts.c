#include "libcore/linux/proc/mounts.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "libcore/base/parse.h"
#include "libcore/base/path.h"
#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"

#define CACHE_LIFE_NS SECOND_NS

/* Copies a word, undoing the octal escapes, and returns what follows it. */
static const char *take_word(const char *text, char *out, size_t capacity)
{
    size_t size = 0;
    for (; *text && *text != ' ' && *text != '\n'; text++) {
        char c = *text;
        if (c == '\\' && strspn(text + 1, "01234567") >= 3) {
            c = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
            text += 3;
        }
        if (size + 1 < capacity)
            out[size++] = c;
    }
    out[size] = '\0';
    return text + (*text == ' ');
}

/* A line is "ID PARENT MAJOR:MINOR ROOT POINT OPTIONS [TAGS] - TYPE SOURCE OPTIONS". */
bool mounts_next(const char **cursor, struct mount_point *mount)
{
    while (**cursor) {
        const char *line = *cursor, *end = strchrnul(line, '\n');
        const char *separator = memmem(line, (size_t)(end - line), " - ", 3);
        uint64_t major, number;
        *cursor = end + (*end == '\n');
        if (separator && scan_unsigned(&line, &number) && scan_unsigned(&line, &number) &&
            scan_unsigned(&line, &major) && scan_char(&line, ':') &&
            scan_unsigned(&line, &number)) {
            mount->major = (unsigned)major;
            mount->minor = (unsigned)number;
            line = take_word(line + (*line == ' '), mount->root, sizeof mount->root);
            take_word(line, mount->path, sizeof mount->path);
            take_word(separator + 3, mount->type, sizeof mount->type);
            return true;
        }
    }
    return false;
}

/* Of mounts on the same point, the later covers the earlier. */
bool mounts_find(const char *mounts, const char *path, struct mount_point *mount)
{
    bool found = false;
    for (struct mount_point next; mounts_next(&mounts, &next);) {
        if ((strcmp(next.path, "/") == 0 ? *path == '/' : path_below(path, next.path) != NULL) &&
            (!found || strlen(next.path) >= strlen(mount->path))) {
            *mount = next;
            found = true;
        }
    }
    return found;
}

static void replace_start(struct buffer *path, size_t size, const char *start)
{
    AUTO_FREE char *rest = alloc_text(buffer_text(path) + size);
    path->size = 0;
    buffer_add_text(path, *rest && strcmp(start, "/") == 0 ? "" : start);
    buffer_add_text(path, rest);
}

bool mounts_add_prefix(const char *mounts, dev_t device, struct buffer *path)
{
    for (struct mount_point next; mounts_next(&mounts, &next);) {
        const char *rest = path_below(buffer_text(path), strcmp(next.root, "/") ? next.root : "");
        if (makedev(next.major, next.minor) == device && rest) {
            replace_start(path, (size_t)(rest - path->data), next.path);
            return true;
        }
    }
    return false;
}

bool mount_cache_add_prefix(struct mount_cache *cache, pid_t pid, dev_t device, struct buffer *path)
{
    const int64_t now_ns = clock_now_ns();
    for (int ours = false; ours <= true; ours++) {
        __typeof__(cache->ours) *table = ours ? &cache->ours : &cache->target;
        pid = ours ? getpid() : pid;
        if (table->pid != pid || now_ns - table->read_ns > CACHE_LIFE_NS) {
            proc_read_all(proc_path(pid, 0, "mountinfo").text, &table->text);
            table->pid = pid;
            table->read_ns = now_ns;
        }
        if (mounts_add_prefix(buffer_text(&table->text), device, path))
            return true;
    }
    replace_start(path, 0, "...");
    return false;
}

char *block_device_name(uint64_t number)
{
    const dev_t device = device_from_kernel(number);
    char path[64], link[PATH_MAX];
    snprintf(path, sizeof path, "/sys/dev/block/%u:%u", major(device), minor(device));
    return alloc_text(text_base_name(proc_read_link(path, link, sizeof link) ? link : path));
}
