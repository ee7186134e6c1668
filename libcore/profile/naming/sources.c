#include "libcore/profile/naming/sources.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"

enum { MAX_SOURCE_SIZE = 64 << 20, TAB_CELLS = 4 };

struct source_file {
    struct buffer path, text;
    VEC(size_t) starts;
    int64_t modified_ns;
    const char *obstacle;
};

static void free_file(void *pointer)
{
    struct source_file *file = pointer;
    buffer_free(&file->path);
    buffer_free(&file->text);
    vec_free(&file->starts);
    free(file);
}

void sources_free(struct sources *sources)
{
    map_free_with(&sources->files, free_file);
}

static void remap(struct buffer *out, const pattern_list *remappings, const char *path)
{
    vec_each (remapping, remappings) {
        const char *old = *remapping;
        const size_t length = strcspn(old, "=");
        if (strncmp(path, old, length) == 0 &&
            (!length || old[length - 1] == '/' || path[length] == '/' || !path[length])) {
            const char *rest = path + length;
            buffer_printf(out, "%s%s%s", old + length + 1, *rest && *rest != '/' ? "/" : "", rest);
            return;
        }
    }
    buffer_add_text(out, path);
}

static void split(struct source_file *file, struct buffer *raw)
{
    for (char *rest = buffer_text(raw), *line; (line = strsep(&rest, "\n"));) {
        const size_t start = *vec_push(&file->starts, file->text.size);
        for (; *line; line++) {
            if (*line == '\t')
                buffer_add_repeated(&file->text, ' ',
                                    TAB_CELLS - (file->text.size - start) % TAB_CELLS);
            else
                buffer_add_char(&file->text, *line);
        }
        buffer_add_char(&file->text, '\0');
    }
}

static bool is_ancestor(const char *directory, const char *here)
{
    const char *rest = text_after(here ?: "", directory);
    return rest && (!*rest || *rest == '/');
}

/*
 * A program could name any secret file as its source, so root shows only what everyone can read.
 * The working directory and its ancestors count as searchable.
 */
static bool is_public(int fd, const char *path, const char *here)
{
    char link[32];
    struct stat status;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    /* What was read from a network is a copy, without a path. */
    AUTO_FREE char *real = realpath(link, NULL) ?: realpath(path, NULL);
    if (!real || stat(real, &status) < 0 || !(status.st_mode & S_IROTH))
        return false;
    for (char *slash; (slash = strrchr(real, '/')) > real;) {
        *slash = '\0';
        if (!is_ancestor(real, here) && (stat(real, &status) < 0 || !(status.st_mode & S_IXOTH)))
            return false;
    }
    return true;
}

/* Returns why it cannot be shown, or NULL. */
static const char *read_file(struct source_file *file, struct reader *reader)
{
    struct read_result result;
    struct stat status;
    AUTO_BUFFER struct buffer raw = {0};
    AUTO_BUFFER struct buffer absolute = {0};
    AUTO_FREE char *directory = getcwd(NULL, 0);
    if (directory && *buffer_text(&file->path) != '/')
        buffer_printf(&absolute, "%s/", directory);
    buffer_add_text(&absolute, buffer_text(&file->path));
    AUTO_CLOSE int fd = reader_open(reader, buffer_text(&absolute), 0, MAX_SOURCE_SIZE, &result);
    if (fd < 0 || fstat(fd, &status) < 0)
        return result.blocked ? "does not answer"
                              : "cannot be read; --source-map OLD=NEW says where it is";
    if (geteuid() == 0 && !is_public(fd, absolute.data, directory))
        return "is private, so root does not show it";
    if (status.st_size > MAX_SOURCE_SIZE)
        return "is larger than 64 MiB";
    const size_t size = (size_t)status.st_size;
    raw.size = (size_t)MAX(pread(fd, buffer_reserve(&raw, size), size, 0), 0);
    if (!text_normalize_file(&raw))
        return "is no text";
    split(file, &raw);
    file->modified_ns =
        MIN(status.st_mtime, INT64_MAX / SECOND_NS - 1) * SECOND_NS + status.st_mtim.tv_nsec;
    return NULL;
}

static const struct source_file *find_file(struct sources *sources, const char *path)
{
    union map_value *slot = map_put(&sources->files, hash_bytes(path, strlen(path)));
    if (slot->pointer)
        return slot->pointer;
    struct source_file *file = slot->pointer = alloc_zeroed(1, sizeof *file);
    remap(&file->path, sources->remappings, path);
    file->obstacle = read_file(file, sources->reader);
    return file;
}

void sources_fill(struct sources *sources, struct annotation *annotation, struct buffer *notes)
{
    const int64_t built_ns = annotation->disassembly->modified_ns;
    const struct source_file *previous = NULL;
    vec_each (line, &annotation->lines) {
        const struct source_file *file = find_file(sources, line->file);
        if (line->line - 1 < file->starts.count)
            line->text = file->text.data + file->starts.items[line->line - 1];
        if (file != previous && (file->obstacle || (built_ns && file->modified_ns > built_ns)))
            buffer_printf(notes, "%s %s\n", file->path.data,
                          file->obstacle
                              ?: "is newer than the program, so its lines may be others");
        previous = file;
    }
}
