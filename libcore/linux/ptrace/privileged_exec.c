#include "libcore/linux/ptrace/privileged_exec.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/linux/ptrace/arch.h"

#define LOOKUP_TIMEOUT_NS SECOND_NS

/* As in the kernel. */
enum { MAX_INTERPRETERS = 5, FIRST_LINE_SIZE = 256 };

struct exec_check {
    pid_t tid;
    int directory; /* the thread's descriptor, or AT_FDCWD */
    char path[PATH_MAX];
    uint64_t uid, gid;
    bool gains_privilege;
};

/* As the thread would find it, with its own root. An empty path is the descriptor's own file. */
static int open_program(const struct exec_check *check)
{
    const bool is_absolute = *check->path == '/';
    const struct proc_path start = is_absolute ? proc_path(check->tid, 0, "root")
                                   : check->directory == AT_FDCWD
                                       ? proc_path(check->tid, 0, "cwd")
                                       : proc_fd_path(check->tid, "fd", check->directory);
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = is_absolute ? RESOLVE_IN_ROOT : 0};
    AUTO_CLOSE int base = open(start.text, O_PATH | O_CLOEXEC);
    if (!*check->path)
        return take_fd(&base);
    const int file = (int)syscall(SYS_openat2, base, check->path, &how, sizeof how);
    return file >= 0 ? file : openat(base, check->path + strspn(check->path, "/"), (int)how.flags);
}

static bool read_interpreter(struct exec_check *check, const char *script)
{
    AUTO_CLOSE int fd = open(script, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char line[FIRST_LINE_SIZE] = "", *rest;
    if (read(fd, line, sizeof line - 1) <= 0 || !text_after(line, "#!"))
        return false;
    line[strcspn(line, "\n")] = '\0';
    text_copy(check->path, sizeof check->path, strtok_r(line + 2, " \t", &rest) ?: "/");
    check->directory = AT_FDCWD;
    return true;
}

/* Of a script, only the interpreter counts. */
static void *check_program(void *context)
{
    struct exec_check *check = context;
    for (int depth = 0; depth < MAX_INTERPRETERS; depth++) {
        AUTO_CLOSE int file = open_program(check);
        const struct proc_path path = proc_fd_path(getpid(), "fd", file);
        struct stat status;
        struct statvfs mount;
        if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode) || access(path.text, X_OK) < 0)
            break;
        if (read_interpreter(check, path.text))
            continue;
        const mode_t setgid = S_ISGID | S_IXGRP;
        check->gains_privilege =
            ((status.st_mode & S_ISUID && status.st_uid != check->uid) ||
             ((status.st_mode & setgid) == setgid && status.st_gid != check->gid) ||
             getxattr(path.text, "security.capability", NULL, 0) > 0) &&
            !(fstatvfs(file, &mount) == 0 && mount.f_flag & ST_NOSUID);
        break;
    }
    return NULL;
}

static bool may_trace_privileged(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    return sets[0].effective >> CAP_SYS_PTRACE & 1;
}

/* False if it has given up gaining any. */
static bool read_credentials(struct exec_check *check)
{
    AUTO_BUFFER struct buffer status = {0};
    uint64_t gains_nothing = 0;
    proc_read_all(proc_path(check->tid, 0, "status").text, &status);
    proc_field(buffer_text(&status), "NoNewPrivs:", &gains_nothing);
    proc_field(status.data, "Uid:", &check->uid);
    proc_field(status.data, "Gid:", &check->gid);
    return !gains_nothing;
}

enum privilege { PRIVILEGE_NONE, PRIVILEGE_GAINED, PRIVILEGE_UNKNOWN };

/* The file may be on a dead mount, or on one that a thread serves which we hold stopped. */
static enum privilege find_privilege(pid_t tid, int directory, const char *path)
{
    struct exec_check *check = NEW(struct exec_check, .tid = tid, .directory = directory);
    const struct timespec deadline =
        clock_timespec(clock_read_ns(CLOCK_REALTIME) + LOOKUP_TIMEOUT_NS);
    pthread_t thread;
    text_copy(check->path, sizeof check->path, path);
    if (!read_credentials(check)) {
        check->gains_privilege = false;
    } else if (pthread_create(&thread, NULL, check_program, check) != 0) {
        check_program(check);
    } else if (pthread_timedjoin_np(thread, NULL, &deadline) != 0) {
        pthread_detach(thread);
        return PRIVILEGE_UNKNOWN; /* the thread keeps `check` */
    }
    const bool is_gained = check->gains_privilege;
    free(check);
    return is_gained ? PRIVILEGE_GAINED : PRIVILEGE_NONE;
}

bool exec_would_lose_privilege(struct stopper *stopper, pid_t tid, const struct call *call,
                               struct buffer *path)
{
    const bool has_directory = call_is(call, "execveat");
    char text[PATH_MAX] = "";
    if (may_trace_privileged())
        return false;
    stopper_read_memory(stopper, tid, call->arguments[has_directory], text, sizeof text - 1);
    buffer_add_text(path, text);
    return find_privilege(tid, has_directory ? (int)call->arguments[0] : AT_FDCWD, text);
}

/* The address after one in the vDSO, or 0. */
static uint64_t find_call_instruction(struct stopper *stopper, pid_t tid)
{
    Elf64_auxv_t vector[64] = {0};
    char code[8192];
    proc_read(proc_path(tid, 0, "auxv").text, (char *)vector, sizeof vector);
    for (size_t i = 0; i < COUNT_OF(vector); i++) {
        if (vector[i].a_type != AT_SYSINFO_EHDR)
            continue;
        const uint64_t start = vector[i].a_un.a_val;
        const char *found =
            memmem(code, stopper_read_memory(stopper, tid, start, code, sizeof code),
                   arch_call_instruction.bytes, arch_call_instruction.size);
        return found ? start + (uint64_t)(found - code) + arch_call_instruction.size : 0;
    }
    return 0;
}

/* Its stack has the count of arguments, the arguments and the environment, and is free below. */
void exec_repeat_for_privilege(struct stopper *stopper, pid_t tid)
{
    char path[PATH_MAX];
    struct registers registers;
    uint64_t count;
    if (may_trace_privileged() ||
        !proc_read_link(proc_path(tid, 0, "exe").text, path, sizeof path) ||
        find_privilege(tid, AT_FDCWD, path) != PRIVILEGE_GAINED ||
        !arch_read_stopped_registers(tid, &registers) || registers.abi->word_size != sizeof count)
        return;
    const uint64_t sp = registers.values[registers.abi->sp], name = sp - strlen(path) - 1;
    const uint64_t pc = find_call_instruction(stopper, tid);
    if (!pc || stopper_read_memory(stopper, tid, sp, &count, sizeof count) != sizeof count ||
        !call_write_memory(tid, name, path, strlen(path) + 1))
        return;
    const struct call exec = {
        .id = syscall_id(SYS_execve, false),
        .arguments = {name, sp + sizeof count, sp + (count + 2) * sizeof count}};
    arch_rewind_to_call(tid, pc, &exec);
}
