#include "libcore/process/descriptor_list.h"

#include <limits.h>
#include <sys/stat.h>

#include "libcore/linux/proc/procfs.h"

struct descriptor descriptor_read(pid_t tid, int fd)
{
    char link[PATH_MAX];
    char *name = proc_read_link(proc_fd_path(tid, "fd", fd).text, link, sizeof link)
                     ? alloc_text(link)
                     : NULL;
    return (struct descriptor){.fd = fd, .type = descriptor_type_of(name), .name = name};
}

void descriptor_free(struct descriptor *descriptor)
{
    free(descriptor->name);
}

/* The link's own permissions tell how the file was opened. */
bool descriptor_is_open_for(pid_t tid, int fd, enum file_use use)
{
    struct stat link;
    return use == USE_ANY || (lstat(proc_fd_path(tid, "fd", fd).text, &link) == 0 &&
                              link.st_mode & (use == USE_READ ? S_IRUSR : S_IWUSR));
}

bool descriptor_list_read(descriptor_list *list, pid_t tid, size_t limit)
{
    AUTO_VEC pid_list fds = {0};
    const bool is_whole = proc_list(proc_path(tid, 0, "fd").text, &fds);
    const int reason = errno;
    for (size_t i = 0; i < fds.count && list->count < limit; i++) {
        const struct descriptor descriptor = descriptor_read(tid, fds.items[i]);
        if (descriptor.name)
            vec_push(list, descriptor);
    }
    errno = reason;
    return is_whole;
}

void descriptor_list_free(descriptor_list *list)
{
    vec_each (descriptor, list)
        descriptor_free(descriptor);
    vec_free(list);
}
