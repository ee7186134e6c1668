#include "libcore/base/path.h"

static void climb(struct buffer *path)
{
    const char *slash = path->size ? memrchr(path->data, '/', path->size) : NULL;
    path->size = slash ? (size_t)(slash - path->data) : 0;
}

static void append(struct buffer *path, const char *name, bool resolved)
{
    if (path->size == 1 && path->data[0] == '/')
        path->size = 0;
    while (*name) {
        const size_t length = (size_t)(strchrnul(name, '/') - name);
        if (resolved && length == 2 && name[0] == '.' && name[1] == '.') {
            climb(path);
        } else if (length > 1 || (length == 1 && name[0] != '.')) {
            buffer_add_char(path, '/');
            buffer_add(path, name, length);
            resolved = false;
        }
        name += length + (name[length] == '/');
    }
    if (path->size == 0)
        buffer_add_char(path, '/');
}

void path_append(struct buffer *path, const char *name)
{
    append(path, name, path->size == 0 || path->data[0] == '/');
}

void path_extend(struct buffer *path, const char *name)
{
    append(path, name, false);
}

const char *path_below(const char *path, const char *directory)
{
    const size_t length = strlen(directory);
    return strncmp(path, directory, length) == 0 && (!path[length] || path[length] == '/')
               ? path + length
               : NULL;
}
