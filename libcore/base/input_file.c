#include "libcore/base/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "libcore/base/alloc.h"

enum { PIECE_SIZE = 1 << 16 };

bool input_file_read(const char *path, unsigned limit_mib, struct buffer *text, struct error *error)
{
    AUTO_CLOSE int fd =
        strcmp(path, "-") == 0 ? copy_fd(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = -1;
    while (fd >= 0 && (size = read(fd, buffer_reserve(text, PIECE_SIZE), PIECE_SIZE)) > 0) {
        const bool is_binary = memchr(text->data + text->size, '\0', (size_t)size);
        text->size += (size_t)size;
        if (is_binary)
            return true;
        if (text->size > (size_t)limit_mib << 20)
            return fail(error, ERROR_FAILED, "%s has more than %u MiB; give one report", path,
                        limit_mib);
    }
    return size == 0 || fail(error, ERROR_FAILED, "cannot read %s: %s", path, strerror(errno));
}
