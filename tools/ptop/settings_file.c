/* Where the settings are kept. The home directory may well be on the mount that has died. */

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "libcore/base/clock.h"
#include "libcore/base/private_file.h"
#include "libcore/base/text.h"
#include "libcore/base/worker.h"
#include "libcore/linux/proc/reader.h"
#include "tools/ptop/settings.h"

#define LOAD_TIMEOUT_NS (200 * MILLISECOND_NS)
#define SAVE_TIMEOUT_NS SECOND_NS
enum { MAX_FILE_SIZE = 65536, MAX_WRITTEN_SIZE = 4096 };

static bool find_path(struct buffer *path)
{
    const char *directory = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (directory && *directory == '/')
        buffer_add_text(path, directory);
    else if (home && *home == '/')
        buffer_printf(path, "%s/.config", home);
    else
        return false;
    buffer_add_text(path, "/auscult/ptop.conf");
    return path->size < PATH_MAX;
}

bool settings_load(struct settings *settings, struct error *error)
{
    AUTO_BUFFER struct buffer path = {0};
    AUTO_BUFFER struct buffer text = {0};
    AUTO_READER struct reader reader = {.timeout_ns = LOAD_TIMEOUT_NS, .is_optional = true};
    if (!find_path(&path))
        return true;
    const struct read_result result =
        reader_read_into(&reader, buffer_text(&path), 0, MAX_FILE_SIZE + 1, &text);
    if (result.error == ENOENT || result.error == ENOTDIR || result.lacks_helper)
        return true;
    if (result.error || text.size > MAX_FILE_SIZE)
        return fail(error, ERROR_FAILED, "%s was not read: %s", path.data,
                    result.error ? strerror(result.error) : "it is larger than 64 KiB");
    struct error reason;
    return settings_parse(settings, &text, &reason) ||
           fail(error, ERROR_FAILED, "%s: %s", path.data, reason.text);
}

struct saving {
    char path[PATH_MAX], text[MAX_WRITTEN_SIZE];
    struct error error;
};

static void save(void *data)
{
    struct saving *saving = data;
    for (char *slash = saving->path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(saving->path, S_IRWXU);
        *slash = '/';
    }
    struct private_file file;
    if (!private_file_open(&file, saving->path, &saving->error))
        return;
    if (write_fully(file.fd, saving->text, strlen(saving->text)))
        private_file_commit(&file, &saving->error);
    else
        error_set(&saving->error, ERROR_FAILED, "cannot write %s: %s; the old settings stand",
                  saving->path, strerror(errno));
    private_file_close(&file, &saving->error);
}

bool settings_save(const struct settings *settings, struct buffer *path, struct error *error)
{
    if (!find_path(path))
        return fail(error, ERROR_FAILED, "there is nowhere to save; set HOME or XDG_CONFIG_HOME");
    AUTO_BUFFER struct buffer text = {0};
    struct saving saving = {0};
    settings_write(settings, &text);
    text_copy(saving.path, sizeof saving.path, buffer_text(path));
    text_copy(saving.text, sizeof saving.text, buffer_text(&text));
    if (!worker_call(save, &saving, sizeof saving, SAVE_TIMEOUT_NS))
        return fail(error, ERROR_BLOCKED, "%s is not written yet: its disk does not answer",
                    path->data);
    *error = saving.error;
    return !error->kind;
}
