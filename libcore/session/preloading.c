#include "libcore/session/preloading.h"

#include <glob.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "libcore/base/preload_prefix.h"
#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"

bool preloading_is_privileged(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 &&
           (status.st_mode & S_ISUID || (status.st_mode & S_ISGID && status.st_mode & S_IXGRP) ||
            (geteuid() && getxattr(path, "security.capability", NULL, 0) > 0));
}

/* glibc's loader has offered this since 2.35. One that cannot be read is left for exec to judge. */
static bool has_fit_loader(const struct image *image)
{
    char path[PATH_MAX];
    struct image *loader = image_loader(image, path, sizeof path) ? image_open_path(path) : NULL;
    const bool is_fit = !loader || image_find_export(loader, "__rseq_offset", &(uint64_t){0});
    image_close(loader);
    return is_fit;
}

const char *preloading_obstacle(const char *path, const struct image *image)
{
    if (preloading_is_privileged(path))
        return "is setuid, setgid or has capabilities, so the loader would ignore our library; run "
               "a plain copy of it";
    if (!image || text_after(text_base_name(path), "ld-"))
        return NULL;
    if (!image_layout(image)->has_loader)
        return "is statically linked, so no library can be put into it; link it dynamically";
    if (image_layout(image)->word_size != sizeof(void *))
        return "is a 32-bit program, and our library is not; build it for 64 bits";
    return has_fit_loader(image)
               ? NULL
               : "uses musl, or a glibc before 2.35, which cannot load our library; link it with "
                 "a newer glibc";
}

/* Beside our own directory, so that an installation can be moved. */
static char *find_library_directory(const char *library, struct error *error)
{
    char self[PATH_MAX] = "";
    AUTO_BUFFER struct buffer path = {0};
    proc_read_link("/proc/self/exe", self, sizeof self);
    buffer_printf(&path, "%.*s../lib/auscult/%s", (int)(text_base_name(self) - self), self,
                  library);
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
    setenv(name, buffer_format(&value, "%s%s%s", first, *rest ? ":" : "", rest), true);
}

static bool is_musl_installed(void)
{
    glob_t loaders = {0};
    const bool is_found = glob("/lib/ld-musl-*", GLOB_NOSORT, NULL, &loaders) == 0;
    globfree(&loaders);
    return is_found;
}

/* LD_PRELOAD is split at blanks too, so such a directory has to be searched. */
bool preloading_set(const char *library, const char *variable, struct error *error)
{
    AUTO_FREE char *directory = find_library_directory(library, error);
    AUTO_BUFFER struct buffer text = {0};
    if (!directory)
        return false;
    buffer_printf(&text, "%s%s", is_musl_installed() ? GLIBC_ONLY_PREFIX : "", directory);
    if (strchr(directory, ' ')) {
        prepend("LD_LIBRARY_PATH", buffer_text(&text), "LD_LIBRARY_PATH");
        prepend(variable, library, "LD_PRELOAD");
    } else {
        buffer_printf(&text, "/%s", library);
        prepend(variable, buffer_text(&text), "LD_PRELOAD");
    }
    return true;
}
