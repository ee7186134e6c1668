#include "libcore/linux/tracefs/instance.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/alloc.h"
#include "libcore/base/clock.h"
#include "libcore/base/map.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/linux/kernel_clock.h"
#include "libcore/linux/proc/procfs.h"

#define PREFIX "auscult_"

enum { MAX_TRIES = 8 };

static bool write_at(int directory, const char *file, const char *text)
{
    /* Truncating a list would clear it, and some lists are the whole machine's. */
    AUTO_CLOSE int fd = shortage_check(openat(directory, file, O_WRONLY | O_APPEND | O_CLOEXEC));
    ssize_t written = -1;
    for (size_t left = strlen(text); fd >= 0 && (written = write(fd, text, left)) > 0;) {
        text += written;
        if ((left -= (size_t)written) == 0)
            return true;
    }
    errno = written == 0 ? EINVAL : errno;
    return false;
}

bool tracefs_write(const struct tracefs_instance *instance, const char *file, const char *text)
{
    return write_at(instance->directory, file, text);
}

bool tracefs_read(const struct tracefs_instance *instance, const char *file, struct buffer *text)
{
    return proc_read_all_at(instance->directory, file, text);
}

bool tracefs_fail(const char *file, struct error *error)
{
    if (errno == EPERM || errno == EACCES)
        return fail(error, ERROR_DENIED, "tracefs needs root, outside a container; run with sudo");
    return fail(error, ERROR_FAILED,
                "tracefs has no usable %s (%s); check the kernel's configuration", file,
                strerror(errno));
}

static int open_root(void)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    if (access("/sys/kernel/tracing/instances", F_OK) == 0)
        return open("/sys/kernel/tracing", flags);
    AUTO_CLOSE int context = fsopen("tracefs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

static int open_instances(int root)
{
    return openat(root, "instances", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool is_ours(const char *name)
{
    const char *id = text_after(name, PREFIX);
    return id && strlen(id) == 16 && strspn(id, "0123456789abcdef") == 16;
}

/*
 * While an instance is being made, its owner holds a read lock on one byte of the instances
 * directory, chosen by its name. Only read locks are taken, so nobody waits.
 */
static struct flock lock_on(const char *name, short type)
{
    const uint64_t id = strtoull(name + strlen(PREFIX), NULL, 16);
    return (struct flock){.l_type = type, .l_start = (off_t)(id >> 2), .l_len = 1};
}

static bool is_being_made(int instances, const char *name)
{
    struct flock lock = lock_on(name, F_WRLCK);
    return fcntl(instances, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/*
 * A probe is made after its instance, so one that has none is left over. Lines are "e:GROUP/NAME".
 */
static void remove_leftover_probes(int root, int instances)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer removal = {0};
    proc_read_all_at(root, "dynamic_events", &text);
    for (char *rest = buffer_text(&text), *line; (line = strsep(&rest, "\n"));) {
        char *name = text_after(line, "e:") ? line + strlen("e:") : NULL;
        const char *group = strsep(&name, "/");
        if (!name || !group || !is_ours(group) || faccessat(instances, group, F_OK, 0) == 0)
            continue;
        buffer_format(&removal, "-:%s/%.*s\n", group, (int)strcspn(name, " "), name);
        write_at(root, "dynamic_events", buffer_text(&removal));
    }
}

/* Removes leftover instances. The kernel refuses that for one whose owner has a file open. */
static void remove_leftovers(int root)
{
    const int instances = open_instances(root);
    DIR *entries = instances < 0 ? NULL : fdopendir(instances);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (is_ours(entry->d_name) && !is_being_made(instances, entry->d_name))
            unlinkat(instances, entry->d_name, AT_REMOVEDIR);
    remove_leftover_probes(root, instances);
    closedir(entries);
}

/* The lock keeps other runs from removing it until a file is open. Older releases ignore it, hence
 * the tries. */
static bool create(struct tracefs_instance *instance)
{
    AUTO_CLOSE int instances = open_instances(instance->root);
    for (int tries = 0; instances >= 0 && tries < MAX_TRIES; tries++) {
        snprintf(instance->name, sizeof instance->name, PREFIX "%016" PRIx64,
                 hash_mix((uint64_t)clock_now_ns(), (uint64_t)getpid()));
        const struct flock lock = lock_on(instance->name, F_RDLCK);
        fcntl(instances, F_OFD_SETLK, &lock);
        if (mkdirat(instances, instance->name, 0700) < 0)
            return false;
        instance->directory = openat(instances, instance->name, O_PATH | O_DIRECTORY | O_CLOEXEC);
        instance->free_buffer = openat(instance->directory, "free_buffer", O_WRONLY | O_CLOEXEC);
        if (instance->free_buffer >= 0)
            return true;
        close_fd(&instance->directory);
    }
    return false;
}

bool tracefs_open(struct tracefs_instance *instance, size_t cpu_buffer_bytes, struct error *error)
{
    *instance = (struct tracefs_instance){.root = open_root(), .directory = -1, .free_buffer = -1};
    if (instance->root < 0)
        return tracefs_fail("mount", error);
    if (!kernel_clock_is_ours(error))
        return false;
    remove_leftovers(instance->root);
    if (!create(instance))
        return tracefs_fail("instance", error);

    char kibibytes[32];
    snprintf(kibibytes, sizeof kibibytes, "%zu", cpu_buffer_bytes / 1024);
    /* An instance starts with the options that the top level happens to have. */
    const char *const settings[][2] = {
        {"tracing_on", "0"},      {"options/disable_on_free", "1"}, {"options/overwrite", "1"},
        {"options/markers", "1"}, {"trace_clock", "mono"},          {"buffer_size_kb", kibibytes},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (!tracefs_write(instance, settings[i][0], settings[i][1]))
            return tracefs_fail(settings[i][0], error);
    tracefs_write(instance, "options/stacktrace", "0");
    tracefs_write(instance, "options/userstacktrace", "0");
    return true;
}

bool tracefs_open_top(struct tracefs_instance *instance, struct error *error)
{
    *instance = (struct tracefs_instance){.root = open_root(), .directory = -1, .free_buffer = -1};
    instance->directory = copy_fd(instance->root);
    return instance->root >= 0 || tracefs_fail("mount", error);
}

void tracefs_close(struct tracefs_instance *instance)
{
    if (instance->directory >= 0 && *instance->name)
        tracefs_write(instance, "tracing_on", "0");
    close_fd(&instance->free_buffer);
    close_fd(&instance->directory);
    AUTO_CLOSE int instances = open_instances(instance->root);
    if (*instance->name)
        unlinkat(instances, instance->name, AT_REMOVEDIR);
    if (instance->has_probes)
        remove_leftover_probes(instance->root, instances);
    close_fd(&instance->root);
}

bool tracefs_add_probe(struct tracefs_instance *instance, const char *name, const char *definition)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "e:%s/%s %s\n", instance->name, name, definition);
    const bool succeeded = write_at(instance->root, "dynamic_events", buffer_text(&line));
    instance->has_probes |= succeeded;
    return succeeded;
}
