#include "libcore/source/heap/launch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "libcore/base/text.h"
#include "libcore/collect/procfs.h"
#include "libcore/symbol/image.h"

enum { MOST_INTERPRETERS = 4, FIRST_LINE_SIZE = 256 };

static const char *find_obstacle(const char *path, int fd)
{
    struct stat status;
    if (stat(path, &status) == 0 &&
        (status.st_mode & S_ISUID || (status.st_mode & S_ISGID && status.st_mode & S_IXGRP) ||
         (geteuid() && getxattr(path, "security.capability", NULL, 0) > 0)))
        return "is setuid, setgid or has capabilities, so the loader would ignore our library; run "
               "a "
               "plain copy of it";
    struct image *image = image_open(copy_fd(fd));
    const char *obstacle = NULL;
    if (!image || text_after(text_base_name(path), "ld-"))
        obstacle = NULL;
    else if (!image_layout(image)->has_loader)
        obstacle = "is statically linked, so no library can be put into it; link it dynamically";
    else if (image_layout(image)->word_size != sizeof(void *))
        obstacle = "is a 32-bit program, and our library is not; build it for 64 bits";
    else if (image_find_export(image, "malloc", &(uint64_t){0}))
        obstacle = "has a malloc of its own, which no library can replace; link its allocator "
                   "dynamically";
    image_close(image);
    return obstacle;
}

/* A script is as good as its interpreter. */
static bool check_program(const char *path, int depth, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char line[FIRST_LINE_SIZE] = "";
    if (pread(fd, line, sizeof line - 1, 0) > 0 && text_after(line, "#!") &&
        depth < MOST_INTERPRETERS) {
        char *rest = line + strspn(line, "#! \t");
        return check_program(strsep(&rest, " \t\n"), depth + 1, error);
    }
    const char *obstacle = find_obstacle(path, fd);
    return !obstacle || fail(error, ERROR_FAILED, "%s %s", path, obstacle);
}

/* Beside our own directory, so that an installation can be moved. */
static char *find_library_directory(struct error *error)
{
    char self[PATH_MAX] = "";
    AUTO_BUFFER struct buffer path = {0};
    proc_read_link("/proc/self/exe", self, sizeof self);
    buffer_printf(&path, "%.*s../lib/auscult/" LEDGER_LIBRARY, (int)(text_base_name(self) - self),
                  self);
    char *found = realpath(buffer_text(&path), NULL);
    if (!found)
        error_set(error, ERROR_FAILED, "cannot find %s; install all of Auscult", path.data);
    else if (strpbrk(found, ":;"))
        error_set(error, ERROR_FAILED, "the loader cannot take a path like %s; install elsewhere",
                  found);
    else
        return *strrchr(found, '/') = '\0', found;
    free(found);
    return NULL;
}

/* Sets `name` to something before what `list` has. */
static void prepend(const char *name, const char *first, const char *list)
{
    AUTO_BUFFER struct buffer value = {0};
    const char *rest = getenv(list) ?: "";
    buffer_printf(&value, "%s%s%s", first, *rest ? ":" : "", rest);
    setenv(name, buffer_text(&value), true);
}

/* LD_PRELOAD is split at blanks too, so such a directory has to be searched. */
static void set_environment(const char *directory, const struct ledger_settings *settings,
                            bool in_gdb)
{
    AUTO_BUFFER struct buffer text = {0};
    if (strchr(directory, ' '))
        prepend("LD_LIBRARY_PATH", directory, "LD_LIBRARY_PATH");
    else
        buffer_printf(&text, "%s/", directory);
    buffer_add_text(&text, LEDGER_LIBRARY);
    prepend(in_gdb ? "AUSCULT_PRELOAD" : "LD_PRELOAD", buffer_text(&text), "LD_PRELOAD");
    text.size = 0;
    buffer_printf(&text, "%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64,
                  settings->flags, settings->history_mib, settings->socket, settings->socket_owner,
                  settings->password);
    setenv(LEDGER_VARIABLE, buffer_text(&text), true);
}

/* The path reaches gdb's shell in a variable, so that nothing in it is taken for a command. */
static bool launch_gdb(struct target_list *targets, char *const *argv, struct error *error)
{
    static char *const start[] = {
        "gdb", "-q",  "-ex",   "set exec-wrapper env LD_PRELOAD=\"$AUSCULT_PRELOAD\"",
        "-ex", "run", "--args"};
    VEC(char *) words = {0};
    for (size_t i = 0; i < COUNT_OF(start); i++)
        vec_push(&words, start[i]);
    while (*vec_push(&words, *argv++))
        continue;
    const bool succeeded = targets_launch(targets, words.items, false, error);
    vec_free(&words);
    return succeeded;
}

bool ledger_launch(struct target_list *targets, char *const *argv,
                   const struct ledger_settings *settings, bool quiet, bool in_gdb,
                   struct error *error)
{
    AUTO_BUFFER struct buffer path = {0};
    if (!command_find(argv[0], &path, error) || !check_program(buffer_text(&path), 0, error))
        return false;
    AUTO_FREE char *directory = find_library_directory(error);
    if (!directory)
        return false;
    set_environment(directory, settings, in_gdb);
    return in_gdb ? launch_gdb(targets, argv, error) : targets_launch(targets, argv, quiet, error);
}
