#include "libcore/unwind/runtimes/php/php.h"

#include <inttypes.h>

#include "libcore/unwind/interleave.h"
#include "libcore/unwind/runtimes/kinds.h"
#include "libcore/unwind/runtimes/php/backtrace.h"

static bool recognize(struct image *image)
{
    uint64_t offset;
    return image_find_export(image, "execute_ex", &offset) &&
           image_find_export(image, "module_registry", &offset);
}

/* The first module is the core, whose entry says how PHP was built. A bucket starts with it. */
static const struct php_layout *find_layout(struct runtime *runtime, struct error *error)
{
    struct runtime_memory *memory = runtime->memory;
    const uint64_t registry = runtime_find_export(runtime, "module_registry");
    uint32_t api = 0;
    for (const struct php_layout *layout = php_layouts; layout < php_layouts + php_layout_count;
         layout++) {
        const uint64_t core =
            runtime_word(memory, runtime_word(memory, registry + layout->hash_table.data));
        api = runtime_number(memory, core + layout->module.zend_api, sizeof api);
        if (api != layout->module_api)
            continue;
        if (!runtime_number(memory, core + layout->module.zend_debug, 1))
            return layout;
        error_set(error, ERROR_UNFIT,
                  "a debug build of PHP is not known, so its frames are native");
        return NULL;
    }
    if (api)
        error_set(error, ERROR_UNFIT,
                  "PHP with the module API %" PRIu32 " is not known, so its frames are native",
                  api);
    else
        error_set(error, ERROR_FAILED, "PHP has not started yet");
    return NULL;
}

static bool open_php(struct runtime *runtime, struct error *error)
{
    static const char *const saving_functions[PHP_SAVING_FUNCTIONS] = {
        "php_output_write", "php_resolve_path", "php_stream_open_for_zend_ex", "compile_filename"};
    const uint64_t globals = runtime_find_export(runtime, "executor_globals");
    if (!globals)
        return fail(error, ERROR_UNFIT,
                    "a thread-safe (ZTS) build of PHP is not known, so its frames are native");
    const struct php_layout *layout = find_layout(runtime, error);
    if (!layout)
        return false;
    struct php *php = runtime->state =
        NEW(struct php, .layout = layout, .executor_globals = globals,
            .frameless_functions = runtime_find_export(runtime, "zend_flf_functions"),
            .execute_ex = interleave_find_function(runtime, "execute_ex"));
    for (size_t i = 0; i < PHP_SAVING_FUNCTIONS; i++)
        php->saving_functions[i] = interleave_find_function(runtime, saving_functions[i]);
    return true;
}

static void close_php(struct runtime *runtime)
{
    free(runtime->state);
}

const struct runtime_kind php_runtime = {.module_name = "[php]",
                                         .library = "libphp*.so*",
                                         .recognize = recognize,
                                         .open = open_php,
                                         .close = close_php,
                                         .read_frames = php_read_backtrace};
