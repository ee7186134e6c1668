#pragma once

/* Which mount a file is on, told from mountinfo and never by touching the file. */

#include <stdbool.h>

struct mount_point {
    char path[4096], type[64];
    unsigned minor; /* of its device */
};

/* From the text of a mountinfo, the mount that an absolute path is on. */
bool mounts_find(const char *mounts, const char *path, struct mount_point *mount);
/* The same for the only mount whose type starts so. */
bool mounts_find_only(const char *mounts, const char *type, struct mount_point *mount);
