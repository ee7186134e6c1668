/*
 * usage: failing_fuse DIRECTORY lookup|open|read ERRNO
 * Mounts a FUSE file system in which every name is a file, and answers that request with that
 * error. It prints "ready PID", and ends when it is unmounted.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static void reply(int fd, const struct fuse_in_header *in, int error, void *body, size_t size)
{
    struct fuse_out_header out = {
        .len = (uint32_t)(sizeof out + size), .error = -error, .unique = in->unique};
    if (writev(fd, (struct iovec[]){{&out, sizeof out}, {body, size}}, 2) < 0)
        warn("reply");
}

static void serve(int fd, const struct fuse_in_header *in)
{
    struct fuse_init_out init = {.major = 7, .minor = 31, .max_write = 4096};
    struct fuse_entry_out entry = {
        .nodeid = 2, .attr = {.ino = 2, .size = 4096, .nlink = 1, .mode = S_IFREG | 0755}};
    struct fuse_attr_out status = {.attr = entry.attr};
    struct fuse_open_out opened = {.open_flags = FOPEN_DIRECT_IO};
    if (in->nodeid == FUSE_ROOT_ID)
        status.attr = (struct fuse_attr){.ino = 1, .nlink = 2, .mode = S_IFDIR | 0755};
    if (in->opcode == FUSE_INIT)
        reply(fd, in, 0, &init, sizeof init);
    else if (in->opcode == FUSE_LOOKUP)
        reply(fd, in, 0, &entry, sizeof entry);
    else if (in->opcode == FUSE_GETATTR)
        reply(fd, in, 0, &status, sizeof status);
    else if (in->opcode == FUSE_OPEN)
        reply(fd, in, 0, &opened, sizeof opened);
    else if (in->opcode != FUSE_FORGET && in->opcode != FUSE_BATCH_FORGET)
        reply(fd, in, ENOSYS, NULL, 0);
}

int main(int argc, char **argv)
{
    static union {
        struct fuse_in_header header;
        char bytes[1 << 16];
    } request;
    char options[96];
    if (argc != 4)
        errx(2, "usage: failing_fuse DIRECTORY lookup|open|read ERRNO");
    const uint32_t failing = strcmp(argv[2], "lookup") == 0 ? FUSE_LOOKUP
                             : strcmp(argv[2], "open") == 0 ? FUSE_OPEN
                                                            : FUSE_READ;
    const int fd = open("/dev/fuse", O_RDWR);
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0", fd);
    if (fd < 0 || mount("failing", argv[1], "fuse", 0, options) < 0)
        err(1, "mount");
    printf("ready %d\n", getpid());
    fflush(stdout);
    while (read(fd, &request, sizeof request) > 0) {
        if (request.header.opcode == failing)
            reply(fd, &request.header, (int)strtol(argv[3], NULL, 10), NULL, 0);
        else
            serve(fd, &request.header);
    }
    return 0;
}
