/*
 * fileops DIRECTORY: file calls whose paths are hard to get right, in an empty directory. It prints
 * "CALL ERRNO PATH [SECOND]" for each call between its two markers, as a tracer should report them.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    UNASSIGNED = 999,
    OPEN_32 = 5,
    CLOSE_32 = 6,
    PAGE = 4096,
    DEEP_LEVELS = 15,
    LONG_NAME = 250
};

static const char *top;
static char expected[1 << 17];

static void expect(const char *call, long result, const char *path, const char *second)
{
    const size_t used = strlen(expected);
    snprintf(expected + used, sizeof expected - used, "%s %s %s%s%s%s%s\n", call,
             result < 0 ? strerrorname_np(errno) : "ok", path ? top : "-", path ?: "",
             second ? " " : "", second && *second == '/' ? top : "", second ?: "");
}

#define CALL(name, path, ...) TWO(name, path, NULL, __VA_ARGS__)
#define TWO(name, path, second, ...)                                                               \
    ({                                                                                             \
        const long result = syscall(SYS_##name, __VA_ARGS__);                                      \
        expect(#name, result, path, second);                                                       \
        (int)result;                                                                               \
    })

static void directories(void)
{
    CALL(mkdirat, "/a", AT_FDCWD, "a", 0700);
    CALL(mkdirat, "/b", AT_FDCWD, "./b/", 0700);
    const int b = CALL(openat, "/b", AT_FDCWD, "b", O_RDONLY | O_DIRECTORY);
    CALL(chdir, "/a", "a");
    const int x = CALL(openat, "/b/x", b, "x", O_RDWR | O_CREAT, 0600);
    CALL(faccessat, "/b/x", AT_FDCWD, "../b//x", R_OK);
    CALL(fchdir, "/b", b);
    CALL(openat, "/b/y", AT_FDCWD, "y", O_RDONLY);

    const int copy = CALL(dup, "/b/x", x);
    CALL(write, "/b/x", copy, "text", 4);
    TWO(renameat2, "/b/x", "/a/z", b, "x", AT_FDCWD, "../a/z", 0);
    CALL(fsync, "/a/z", copy);
    TWO(symlinkat, "/b/link", "some/where", "some/where", b, "link");
    CALL(statx, "/a/z", x, "", AT_EMPTY_PATH, 0, &(struct statx){0});
    CALL(close, "/a/z", copy);
    CALL(close, NULL, copy);
}

/* The name is in a page that has not been touched when the call begins. */
static void untouched_page(void)
{
    const int fd = CALL(openat, "/b/name", AT_FDCWD, "name", O_RDWR | O_CREAT, 0600);
    CALL(write, "/b/name", fd, "untouched", sizeof "untouched");
    const long name = syscall(SYS_mmap, NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0);
    expect("mmap", 0, "/b/name", NULL);
    CALL(unlinkat, "/b/untouched", AT_FDCWD, name, 0);
}

/* A new child has not touched the page of this name, and has other memory when the call returns. */
static void exec_after_fork(void)
{
    static const char program[2 * PAGE] __attribute__((aligned(PAGE))) = "true";
    TWO(symlinkat, "/b/true", "./../../../../../../bin/true", "./../../../../../../bin/true",
        AT_FDCWD, "true");
    if (fork() == 0)
        _exit((int)syscall(SYS_execve, program, (const char *[]){"true", NULL}, NULL));
    wait(NULL);
    expect("execve", 0, "/b/true", NULL);
}

/* Each of them once, on a name in a directory that is not there, so that none has any effect. */
static void every_path_call(void)
{
    /* A letter an argument: AT_FDCWD, the path, a second path, some other text, memory, 0 and 1. */
    /* clang-format off */
    static const struct {
        const char *name;
        long number;
        const char *arguments;
    } calls[] = {
#define C(name, arguments) {#name, SYS_##name, arguments}
#ifdef SYS_open
        C(open, "p"), C(creat, "p"), C(stat, "pm"), C(lstat, "pm"), C(access, "p"), C(rename, "pq"),
        C(mkdir, "p"), C(rmdir, "p"), C(link, "pq"), C(unlink, "p"), C(readlink, "pm1"),
        C(chmod, "p"), C(chown, "p"), C(lchown, "p"), C(utime, "p"), C(mknod, "p"), C(uselib, "p"),
        C(utimes, "p"), C(futimesat, "dp"),
#endif
        C(execve, "p"), C(truncate, "p"), C(chdir, "p"), C(statfs, "pm"),
        C(pivot_root, "pq"), C(chroot, "p"), C(acct, "p"), C(mount, "tpt"), C(umount2, "p"),
        C(swapon, "p"), C(swapoff, "p"), C(quotactl, "0p"), C(setxattr, "ptm"),
        C(lsetxattr, "ptm"), C(getxattr, "pt"), C(lgetxattr, "pt"), C(listxattr, "p"),
        C(llistxattr, "p"), C(removexattr, "pt"), C(lremovexattr, "pt"),
        C(inotify_add_watch, "0p1"), C(mknodat, "dp"), C(fchownat, "dp"),
        C(newfstatat, "dpm"), C(renameat, "dpdq"), C(linkat, "dpdq"), C(readlinkat, "dpm1"),
        C(utimensat, "dp"), C(fanotify_mark, "000dp"), C(name_to_handle_at, "dpmm"),
        C(execveat, "dp"), C(statx, "dp00m"), C(open_tree, "dp"), C(move_mount, "dpdq"),
        C(fspick, "dp"), C(openat2, "dpm"), C(faccessat2, "dp"), C(mount_setattr, "dp0m"),
        {"fchmodat2", 452, "dp"}, {"setxattrat", 463, "dp0t"}, {"getxattrat", 464, "dp0t"},
        {"listxattrat", 465, "dp"}, {"removexattrat", 466, "dp0t"}, {"open_tree_attr", 467, "dp"},
        {"file_getattr", 468, "dp"}, {"file_setattr", 469, "dp"},
#undef C
    };
    /* clang-format on */
    static const char letters[] = "dpqtm01";
    char path[] = "none/p", second[] = "none/q", memory[PAGE] = "";
    const long values[] = {AT_FDCWD, (long)path, (long)second, (long)"user.x", (long)memory, 0, 1};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        long given[6] = {0};
        for (size_t at = 0; calls[i].arguments[at]; at++)
            given[at] = values[strchr(letters, calls[i].arguments[at]) - letters];
        expect(calls[i].name,
               syscall(calls[i].number, given[0], given[1], given[2], given[3], given[4], given[5]),
               "/b/none/p", strchr(calls[i].arguments, 'q') ? "/b/none/q" : NULL);
    }
}

static void refused_by_seccomp(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fchmodat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
          &(struct sock_fprog){sizeof rules / sizeof *rules, rules});
    CALL(fchmodat, "/b/name", AT_FDCWD, "name", 0400);
}

static void long_path(void)
{
    char name[LONG_NAME + 1] = "", path[PAGE] = "/b";
    memset(name, 'n', LONG_NAME);
    for (int level = 0; level < DEEP_LEVELS; level++) {
        const size_t used = strlen(path);
        snprintf(path + used, sizeof path - used, "/%s", name);
        CALL(mkdirat, path, AT_FDCWD, name, 0700);
        CALL(chdir, path, name);
    }
}

#ifdef __x86_64__
static long call_32(long number, long first)
{
    long result;
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(number), "b"(first), "c"(0) : "memory");
    errno = (int)-result;
    return result;
}

/* By the 64-bit table these numbers are fstat and lstat. */
static void other_abi(void)
{
    char *low =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    snprintf(low, PAGE, "%s/a/z", top);
    const long fd = call_32(OPEN_32, (long)low);
    expect("open", fd, "/a/z", NULL);
    expect("close", call_32(CLOSE_32, fd), "/a/z", NULL);
}
#endif

int main(int argc, char **argv)
{
    if (argc < 2 || chdir(argv[1]) < 0)
        return 2;
    top = argv[1];
    (void)!access((char[]){"/BEGIN"}, F_OK);
    directories();
    untouched_page();
    CALL(faccessat, "/b/name/", AT_FDCWD, "name/", R_OK);
    every_path_call();
    exec_after_fork();
    refused_by_seccomp();
    long_path();
#ifdef __x86_64__
    if (argc > 2)
        other_abi();
#endif
    expect("syscall_999", syscall(UNASSIGNED), NULL, NULL);
    (void)!access((char[]){"/END"}, F_OK);
    return fputs(expected, stdout) < 0;
}
