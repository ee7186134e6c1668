#pragma once

/*
 * A process's open descriptors, each with its type and name. holders.h finds who has the other end
 * of one. Only /proc is read: no file of the target's is touched, since its mount may be dead.
 */

#include "libcore/linux/proc/fdinfo.h"
#include "libcore/record/descriptor_type.h"

struct descriptor {
    int fd;
    enum descriptor_type type;
    char *name; /* its link, like "/etc/passwd" or "pipe:[7]"; NULL if that could not be read */
};

struct descriptor descriptor_read(pid_t tid, int fd);
void descriptor_free(struct descriptor *descriptor);
#define AUTO_DESCRIPTOR CLEANUP(descriptor_free)

enum file_use { USE_READ, USE_WRITE, USE_ANY };

bool descriptor_is_open_for(pid_t tid, int fd, enum file_use use);

typedef VEC(struct descriptor) descriptor_list;

/*
 * Appends descriptors, from the lowest, until the list has `limit`. One that is closed meanwhile is
 * left out. If the table cannot be read, it returns false with the reason in errno.
 */
bool descriptor_list_read(descriptor_list *list, pid_t tid, size_t limit);
void descriptor_list_free(descriptor_list *list);
#define AUTO_DESCRIPTOR_LIST CLEANUP(descriptor_list_free)
