/* A command as a target: a child that waits until the source is attached to it. */

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libcore/base/buffer.h"
#include "libcore/base/child.h"
#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/process/target.h"

/* The statuses that a shell gives. */
enum { STATUS_CANNOT_RUN = 126, STATUS_SIGNAL_BASE = 128 };

static bool is_program(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || access(path, X_OK) < 0)
        return false;
    errno = EISDIR;
    return S_ISREG(status.st_mode);
}

/* Searching here, not in the child, keeps a failed execve for each directory out of the trace. */
bool command_find(const char *name, struct buffer *path, struct error *error)
{
    if (strchr(name, '/')) {
        buffer_add_text(path, name);
        return is_program(name) || fail(error, ERROR_FAILED, "cannot run %s: %s; check the path",
                                        name, strerror(errno));
    }
    for (const char *directory = getenv("PATH") ?: "/usr/bin:/bin";; directory++) {
        const int length = (int)strcspn(directory, ":");
        buffer_format(path, "%.*s%s%s", length, directory, length ? "/" : "./", name);
        if (is_program(buffer_text(path)))
            return true;
        directory += length;
        if (!*directory)
            return fail(error, ERROR_FAILED, "no command '%s' is in PATH; give its path", name);
    }
}

void command_skip_scripts(struct buffer *path, bool skips_env)
{
    enum { MOST_INTERPRETERS = 4, FIRST_LINE_SIZE = 256 };
    for (int depth = 0; depth < MOST_INTERPRETERS; depth++) {
        AUTO_CLOSE int fd =
            shortage_check(open(buffer_text(path), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
        char line[FIRST_LINE_SIZE] = "", *rest;
        if (pread(fd, line, sizeof line - 1, 0) <= 0 || !text_after(line, "#!"))
            return;
        line[strcspn(line, "\n")] = '\0';
        const char *first = strtok_r(line + 2, " \t", &rest) ?: "",
                   *second = strtok_r(NULL, " \t", &rest);
        path->size = 0;
        if (skips_env && second && strcmp(text_base_name(first), "env") == 0 &&
            command_find(second, path, &(struct error){0}))
            continue;
        path->size = 0;
        buffer_add_text(path, first);
    }
}

/* A wrapper's first word that is a program is taken for the one that it runs in its own place. */
bool command_find_program(char *const *argv, struct buffer *path, struct error *error)
{
    static const char wrappers[] =
        "@(env|nice|ionice|chrt|taskset|numactl|setpriv|setarch|stdbuf|nohup|prlimit)";
    if (!command_find(argv[0], path, error))
        return false;
    for (size_t i = 1;
         argv[i] && fnmatch(wrappers, text_base_name(buffer_text(path)), FNM_EXTMATCH) == 0; i++) {
        AUTO_BUFFER struct buffer next = {0};
        if (!command_find(argv[i], &next, &(struct error){0}))
            continue;
        path->size = 0;
        buffer_add(path, next.data, next.size);
    }
    command_skip_scripts(path, true);
    return true;
}

static struct rlimit inherited_files;

void targets_raise_descriptor_limit(void)
{
    if (getrlimit(RLIMIT_NOFILE, &inherited_files) == 0)
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){inherited_files.rlim_max, inherited_files.rlim_max});
}

static _Noreturn void run_child(int gate, const char *path, char *const *argv, bool quiet)
{
    if (quiet) {
        AUTO_CLOSE int null = open("/dev/null", O_RDWR);
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            dup2(null, fd);
    }
    if (inherited_files.rlim_max)
        setrlimit(RLIMIT_NOFILE, &inherited_files);
    /* Under Yama only this lets a tracer attach that is our parent's child, not our parent. */
    prctl(PR_SET_PTRACER, getppid());
    char released;
    if (read(gate, &released, 1) != 1)
        _exit(STATUS_CANNOT_RUN);
    execvp(path, argv); /* which, unlike execv, also runs a script that has no #! line */
    dprintf(STDERR_FILENO, "%s: cannot run the command: %s\n", program_invocation_short_name,
            strerror(errno));
    _exit(STATUS_CANNOT_RUN);
}

bool targets_launch(struct target_list *targets, char *const *argv, bool quiet, struct error *error)
{
    AUTO_BUFFER struct buffer path = {0};
    if (!command_find(argv[0], &path, error))
        return false;
    const char *program = buffer_text(&path);

    /* If our parent left this ignored, the command's exit status would be thrown away. */
    signal(SIGCHLD, SIG_DFL);
    AUTO_CLOSE int socket;
    const pid_t child = child_fork(SOCK_STREAM, &socket);
    if (child < 0)
        return shortage_fail_start(argv[0], errno, error);
    if (child == 0)
        run_child(socket, program, argv, quiet);
    if (!targets_open(targets, (struct process_id){.pid = child}, error))
        return false;

    struct target *target = &targets->items.items[targets->items.count - 1];
    target->launched = true;
    target->gate = take_fd(&socket);
    text_copy(target->process.name, sizeof target->process.name, text_base_name(argv[0]));
    return true;
}

void target_release(struct target *target)
{
    if (target->gate >= 0)
        send(target->gate, "", 1, MSG_NOSIGNAL);
    close_fd(&target->gate);
}

/* The exec closes the other end. */
void target_start(struct target *target)
{
    enum { TIMEOUT_MS = 1000 };
    AUTO_CLOSE int gate = copy_fd(target->gate);
    target_release(target);
    if (gate >= 0)
        poll(&(struct pollfd){gate, POLLIN, 0}, 1, TIMEOUT_MS);
}

int target_exit_status(const struct target *target)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)target->process.id.pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 ||
        info.si_pid == 0)
        return -1;
    return info.si_code == CLD_EXITED ? info.si_status : STATUS_SIGNAL_BASE + info.si_status;
}
