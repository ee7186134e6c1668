#include "libcore/instruments/heap/launch.h"

#include <inttypes.h>

#include "libcore/session/preloading.h"

const char *alloc_log_obstacle(const char *path)
{
    struct image *image = image_open_path(path);
    const char *obstacle = preloading_obstacle(path, image);
    if (!obstacle && image && image_layout(image)->has_loader &&
        image_find_export(image, "malloc", &(uint64_t){0}))
        obstacle =
            "has a malloc of its own, which no library can replace; link its allocator dynamically";
    image_close(image);
    return obstacle;
}

static void set_environment(const struct alloc_log_settings *settings)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64,
                  settings->flags, settings->history_mib, settings->socket, settings->socket_owner,
                  settings->password);
    setenv(ALLOC_LOG_VARIABLE, buffer_text(&text), true);
}

/* The path reaches gdb's shell in a variable, so that nothing in it is taken for a command. */
static bool launch_gdb(struct target_list *targets, char *const *argv, struct error *error)
{
    static char *const start[] = {
        "gdb", "-q",  "-ex",   "set exec-wrapper env LD_PRELOAD=\"$AUSCULT_PRELOAD\"",
        "-ex", "run", "--args"};
    AUTO_VEC VEC(char *) words = {0};
    for (size_t i = 0; i < COUNT_OF(start); i++)
        vec_push(&words, start[i]);
    while (*vec_push(&words, *argv++))
        continue;
    return targets_launch(targets, words.items, false, error);
}

bool alloc_log_launch(struct target_list *targets, char *const *argv,
                      const struct alloc_log_settings *settings, bool quiet, bool in_gdb,
                      struct error *error)
{
    AUTO_BUFFER struct buffer path = {0};
    if (!command_find(argv[0], &path, error))
        return false;
    command_skip_scripts(&path, false);
    const char *obstacle = alloc_log_obstacle(buffer_text(&path));
    if (obstacle)
        return fail(error, ERROR_FAILED, "%s %s", buffer_text(&path), obstacle);
    if (!preloading_set(ALLOC_LOG_LIBRARY, in_gdb ? "AUSCULT_PRELOAD" : "LD_PRELOAD", error))
        return false;
    set_environment(settings);
    return in_gdb ? launch_gdb(targets, argv, error) : targets_launch(targets, argv, quiet, error);
}
