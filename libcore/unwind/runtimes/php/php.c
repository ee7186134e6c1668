#include "libcore/unwind/runtimes/php/php.h"

#include <elf.h>
#include <inttypes.h>

#include "libcore/base/field.h"
#include "libcore/unwind/interleave.h"
#include "libcore/unwind/runtimes/kinds.h"
#include "libcore/unwind/runtimes/php/backtrace.h"
#include "libcore/unwind/runtimes/php/copy_plan.h"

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

/*
 * On x86, gcc moves the rare instructions' code to a part that has no symbol. Conditional jumps
 * lead there. Other bytes can look like one, but hardly like several with the same destination.
 */
static struct range find_cold_part(struct image *image, struct range function)
{
    enum { MAX_SIZE = 1 << 20, JUMP_SIZE = 6, JUMP_MASK = 0xf0ff, JUMP = 0x800f, ENOUGH_JUMPS = 3 };
    size_t size = MIN(function.end - function.start, (uint64_t)MAX_SIZE);
    AUTO_BUFFER struct buffer code = {0};
    AUTO_MAP struct map jumps = {0};
    if (image_machine(image) != EM_X86_64)
        return (struct range){0};
    size = image_read(image, function.start, buffer_reserve(&code, size), size);
    for (size_t end = JUMP_SIZE; end <= size; end++) {
        if ((field_number(code.data, end - JUMP_SIZE, 2) & JUMP_MASK) != JUMP)
            continue;
        const int64_t distance = (int32_t)field_number(code.data, end - 4, 4);
        const uint64_t target = function.start + end + (uint64_t)distance;
        const struct code_extent *part =
            range_has(function, target) ? NULL : image_function_at(image, target);
        if (part && target != part->start && ++map_put(&jumps, part->start)->number == ENOUGH_JUMPS)
            return (struct range){.start = part->start, .end = part->start + part->size};
    }
    return (struct range){0};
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
    php->execute_ex_cold = find_cold_part(runtime->module->image, php->execute_ex);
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
                                         .read_frames = php_read_backtrace,
                                         .plan_copy = php_plan_copy};
