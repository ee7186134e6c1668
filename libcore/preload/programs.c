/*
 * Finds the file that an exec is about to run, and judges its loader. It makes system calls itself,
 * since libc's functions for them may be replaced, and are points of cancellation.
 */

#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/base/preload_prefix.h"
#include "libcore/preload/execs.h"

enum { MOST_INTERPRETERS = 4, LARGEST_LOADER = 4 << 20 };

const char *find_variable(char *const *variables, const char *name)
{
    for (; variables && *variables; variables++)
        if (strncmp(*variables, name, strlen(name)) == 0)
            return *variables + strlen(name);
    return NULL;
}

static bool is_regular_file(const char *path)
{
    struct statx status;
    return syscall(SYS_statx, AT_FDCWD, path, 0, STATX_TYPE, &status) == 0 &&
           S_ISREG(status.stx_mode);
}

static bool search_path(const char *name, char path[static PROGRAM_PATH_SIZE])
{
    for (const char *rest = find_variable(environ, "PATH=") ?: "/bin:/usr/bin";; rest++) {
        const int length = (int)strcspn(rest, ":");
        if (snprintf(path, PROGRAM_PATH_SIZE, "%.*s%s%s", length, rest, length ? "/" : "", name) <
                PROGRAM_PATH_SIZE &&
            syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0 && is_regular_file(path))
            return true;
        if (!*(rest += length))
            return false;
    }
}

void program_locate(struct executable program, char path[static PROGRAM_PATH_SIZE])
{
    char found[PROGRAM_PATH_SIZE], link[32] = "/proc/self/cwd";
    const char *name = program.name;
    if (program.is_searched && !strchr(name, '/') && search_path(name, found))
        name = found;
    if (program.directory != AT_FDCWD)
        snprintf(link, sizeof link, "/proc/self/fd/%d", program.directory);
    const long length =
        *name == '/' ? 0 : syscall(SYS_readlinkat, AT_FDCWD, link, path, PROGRAM_PATH_SIZE - 1);
    if (length < 0 || snprintf(path + length, (size_t)(PROGRAM_PATH_SIZE - length), "%s%s",
                               length && *name ? "/" : "", name) >= PROGRAM_PATH_SIZE - length)
        snprintf(path, PROGRAM_PATH_SIZE, "%.*s", NAME_MAX, basename(name));
}

/* -1 for anything but a regular file, whose opening alone may have an effect. */
static int open_file(const char *path)
{
    if (!is_regular_file(path))
        return -1;
    return (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static size_t read_at(int fd, uint64_t offset, void *out, size_t size)
{
    const long count = syscall(SYS_pread64, fd, out, size, offset);
    return count < 0 ? 0 : (size_t)count;
}

static void read_text(int fd, uint64_t offset, char text[static PROGRAM_PATH_SIZE])
{
    text[read_at(fd, offset, text, PROGRAM_PATH_SIZE - 1)] = '\0';
}

/* The offset of the loader's path in an ELF file, or 0. */
#define FIND_LOADER(bits, fd)                                                                      \
    ({                                                                                             \
        Elf##bits##_Ehdr header = {0};                                                             \
        Elf##bits##_Phdr segment = {0};                                                            \
        read_at(fd, 0, &header, sizeof header);                                                    \
        for (size_t i = 0; i < header.e_phnum && segment.p_type != PT_INTERP; i++)                 \
            read_at(fd, header.e_phoff + i * sizeof segment, &segment, sizeof segment);            \
        segment.p_type == PT_INTERP ? (uint64_t)segment.p_offset : 0;                              \
    })

enum file_kind { FILE_OTHER, FILE_SCRIPT, FILE_DYNAMIC };

/* Replaces the path of a script or of a dynamic program with that of its interpreter or loader. */
static enum file_kind find_interpreter(char path[static PROGRAM_PATH_SIZE])
{
    const int fd = open_file(path);
    enum file_kind kind = FILE_OTHER;
    char start[PROGRAM_PATH_SIZE] = "";
    read_text(fd, 0, start);
    if (memcmp(start, "#!", 2) == 0) {
        const char *name = start + 2 + strspn(start + 2, " \t");
        *(char *)mempcpy(path, name, strcspn(name, " \t\n")) = '\0';
        kind = FILE_SCRIPT;
    } else if (memcmp(start, ELFMAG, SELFMAG) == 0) {
        const uint64_t offset =
            start[EI_CLASS] == ELFCLASS32 ? FIND_LOADER(32, fd) : FIND_LOADER(64, fd);
        if (offset)
            read_text(fd, offset, path);
        /* A loader can be run as a program. */
        if (offset || strncmp(basename(path), "ld-", 3) == 0 ||
            strcmp(basename(path), "ld.so") == 0)
            kind = FILE_DYNAMIC;
    }
    syscall(SYS_close, fd);
    return kind;
}

/* The number that follows the first `words` in a file, or -1 if they are not there. */
static long find_number(int fd, const char *words)
{
    enum { OVERLAP = 32 };
    char text[2048];
    for (size_t offset = 0, size; offset < LARGEST_LOADER; offset += size - OVERLAP) {
        if ((size = read_at(fd, offset, text, sizeof text)) <= OVERLAP)
            break;
        const char *digit = memmem(text, size - 3, words, strlen(words));
        if (digit) {
            text[size - 1] = '\0';
            return strtol(digit + strlen(words), NULL, 10);
        }
    }
    return -1;
}

/*
 * The library needs no newer glibc than it was built with, nor than it runs on. A loader has had
 * its version in it since 2.33.
 */
static bool is_fit_loader(int fd, bool is_hidden_from_musl)
{
    extern const ElfW(Ehdr) own_header __asm__("__ehdr_start")
        __attribute__((visibility("hidden")));
    const long needed = MIN(strtol(gnu_get_libc_version() + 2, NULL, 10), (long)__GLIBC_MINOR__);
    ElfW(Ehdr) header = {0};
    read_at(fd, 0, &header, sizeof header);
    if (header.e_ident[EI_CLASS] == own_header.e_ident[EI_CLASS] &&
        header.e_machine == own_header.e_machine && find_number(fd, "release version 2.") >= needed)
        return true;
    return is_hidden_from_musl && find_number(fd, "musl libc") >= 0;
}

static bool has_unfit_loader(struct executable program, bool is_hidden_from_musl)
{
    char path[PROGRAM_PATH_SIZE];
    enum file_kind kind = FILE_SCRIPT;
    /* The first reaches a file that has no name any more, and the second needs no /proc. */
    if (!*program.name)
        snprintf(path, sizeof path, "/proc/self/fd/%d", program.directory);
    else if (program.directory == AT_FDCWD && strchr(program.name, '/'))
        snprintf(path, sizeof path, "%s", program.name);
    else
        program_locate(program, path);
    for (int depth = 0; kind == FILE_SCRIPT && depth <= MOST_INTERPRETERS; depth++)
        kind = find_interpreter(path);
    const int fd = kind == FILE_DYNAMIC ? open_file(path) : -1;
    const bool is_unfit = fd >= 0 && !is_fit_loader(fd, is_hidden_from_musl);
    syscall(SYS_close, fd);
    return is_unfit;
}

/* After a chroot, or a change of user, the library may be out of reach. */
bool program_rejects(struct executable program, const char *entry)
{
    const int saved_errno = errno;
    const bool is_hidden = strncmp(entry, GLIBC_ONLY_PREFIX, strlen(GLIBC_ONLY_PREFIX)) == 0;
    const char *path = entry + (is_hidden ? strlen(GLIBC_ONLY_PREFIX) : 0);
    const bool rejects = (*path == '/' && syscall(SYS_faccessat, AT_FDCWD, path, R_OK) < 0 &&
                          (errno == ENOENT || errno == EACCES)) ||
                         has_unfit_loader(program, is_hidden);
    errno = saved_errno;
    return rejects;
}
