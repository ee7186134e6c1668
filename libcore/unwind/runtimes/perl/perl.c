#include "libcore/unwind/runtimes/perl/perl.h"

#include "libcore/base/text.h"
#include "libcore/unwind/interleave.h"
#include "libcore/unwind/runtimes/kinds.h"
#include "libcore/unwind/runtimes/perl/caller.h"
#include "libcore/unwind/runtimes/perl/copy_plan.h"

enum { MAX_OPTIONS_SIZE = 1024 };

static bool recognize(struct image *image)
{
    return image_find_export(image, "Perl_runops_standard", &(uint64_t){0});
}

/* 0 if there is no such constant. */
static unsigned read_constant(const struct image *image, const char *name, size_t size)
{
    uint64_t offset;
    unsigned value = 0;
    return image_find_export(image, name, &offset) &&
                   image_read(image, offset, &value, size) == size
               ? value
               : 0;
}

/* Wider numbers move the package in a glob, and leave the interpreter's size as it is. */
static bool has_wide_numbers(const struct image *image)
{
    char options[MAX_OPTIONS_SIZE] = {0};
    uint64_t offset;
    if (image_find_export(image, "PL_bincompat_options", &offset))
        image_read(image, offset, options, sizeof options - 1);
    return strstr(options, " USE_LONG_DOUBLE") || strstr(options, " USE_QUADMATH");
}

static const struct perl_layout *find_layout(const struct image *image, struct error *error)
{
    const unsigned version = read_constant(image, "PL_version", sizeof(uint8_t));
    const unsigned size = read_constant(image, "PL_interp_size", sizeof(uint16_t));
    for (size_t i = 0; i < perl_layout_count; i++)
        if (perl_layouts[i].machine == image_machine(image) && perl_layouts[i].version == version &&
            perl_layouts[i].interpreter_size == size && !has_wide_numbers(image))
            return &perl_layouts[i];
    error_set(error, ERROR_UNFIT,
              "this build of Perl 5.%u%s is not known, so its frames are native", version,
              size ? "" : ", without threads,");
    return NULL;
}

static bool open_perl(struct runtime *runtime, struct error *error)
{
    static const char *const entry_functions[PERL_ENTRY_FUNCTIONS] = {
        "perl_run", "Perl_call_sv", "Perl_eval_sv", "Perl_amagic_call"};
    const struct perl_layout *layout = find_layout(runtime->module->image, error);
    if (!layout)
        return false;
    struct perl *perl = runtime->state = NEW(
        struct perl, .layout = layout, .curinterp = runtime_find_export(runtime, "PL_curinterp"),
        .runops = interleave_find_function(runtime, "Perl_runops_standard"));
    for (size_t i = 0; i < PERL_ENTRY_FUNCTIONS; i++)
        perl->entry_functions[i] = interleave_find_function(runtime, entry_functions[i]);
    return true;
}

static void close_perl(struct runtime *runtime)
{
    struct perl *perl = runtime->state;
    map_free_with(&perl->threads, free);
    map_free(&perl->frames);
    free(perl);
}

/* The program that only calls libperl, and the module that starts a thread. */
static bool owns_module(UNUSED const struct runtime *runtime, const struct code_module *module)
{
    const char *name = text_base_name(module->module.path);
    return strcmp(name, "perl") == 0 || text_after(name, "perl5.") ||
           strcmp(name, "threads.so") == 0;
}

const struct runtime_kind perl_runtime = {.module_name = "[perl]",
                                          .library = "libperl.so*",
                                          .recognize = recognize,
                                          .open = open_perl,
                                          .close = close_perl,
                                          .owns_module = owns_module,
                                          .read_frames = perl_read_callers,
                                          .plan_copy = perl_plan_copy};
