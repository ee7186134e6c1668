#include "libcore/unwind/runtimes/ruby/ruby.h"

#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/unwind/runtimes/kinds.h"
#include "libcore/unwind/runtimes/ruby/backtrace.h"
#include "libcore/unwind/runtimes/ruby/code.h"
#include "libcore/unwind/runtimes/ruby/copy_plan.h"
#include "libcore/unwind/runtimes/ruby/object.h"
#include "libcore/unwind/runtimes/ruby/roots.h"
#include "libcore/unwind/runtimes/ruby/thread.h"
#include "libcore/unwind/runtimes/ruby/wait.h"

enum { VERSION_SIZE = 16, MINOR_VERSIONS = 100 };

static const struct ruby_layout layouts[] = {
#include "libcore/unwind/runtimes/ruby/layouts.inc"
};

static bool recognize(struct image *image)
{
    uint64_t offset;
    return image_find_export(image, "ruby_init", &offset) &&
           image_find_export(image, "ruby_version", &offset);
}

static const struct ruby_layout *find_layout(const struct image *image, char version[VERSION_SIZE])
{
    uint64_t offset;
    char *end;
    if (image_find_export(image, "ruby_version", &offset))
        image_read(image, offset, version, VERSION_SIZE - 1);
    const unsigned long major = strtoul(version, &end, 10);
    const unsigned long minor = *end == '.' ? strtoul(end + 1, NULL, 10) : MINOR_VERSIONS;
    for (const struct ruby_layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++)
        if (layout->version / MINOR_VERSIONS == major &&
            layout->version % MINOR_VERSIONS == minor && layout->machine == image_machine(image))
            return layout;
    return NULL;
}

static void close_ruby(struct runtime *runtime)
{
    struct ruby *ruby = runtime->state;
    ruby_code_free(ruby);
    map_free(&ruby->threads);
    free(ruby);
    runtime->state = NULL;
}

static bool open_ruby(struct runtime *runtime, struct error *error)
{
    char version[VERSION_SIZE] = {0};
    const struct ruby_layout *layout = find_layout(runtime->module->image, version);
    if (!layout)
        return fail(error, ERROR_UNFIT,
                    "Ruby %s is not a known version, so only native frames are shown", version);
    /* This class is made soon after the VM and its main thread. */
    const uint64_t late_class = runtime_find_export(runtime, "rb_cComplex");
    uint64_t class;
    if (!runtime_word(runtime->memory, late_class))
        return fail(error, ERROR_FAILED, "Ruby is still starting");
    runtime->state =
        NEW(struct ruby, .runtime = runtime, .memory = runtime->memory, .layout = layout,
            .inner_pid = proc_innermost_id(runtime->pid, runtime->pid));
    if (ruby_find_roots(runtime->state))
        return true;
    close_ruby(runtime);
    if (!runtime_read(runtime->memory, late_class, &class, sizeof class))
        return fail(error, ERROR_GONE, "Ruby has ended");
    return fail(error, ERROR_UNFIT,
                "this build of Ruby %s has an unknown layout, so only native frames are shown",
                version);
}

static bool owns_module(const struct runtime *runtime, const struct code_module *module)
{
    return ruby_is_jit_code(runtime->state, module);
}

static void describe_thread(struct runtime *runtime, const struct thread_snapshot *snapshot,
                            struct captured_stack *stack)
{
    struct ruby *ruby = runtime->state;
    const struct ruby_thread *thread =
        snapshot->moment == MOMENT_PAST ? NULL : ruby_find_thread(ruby, snapshot->inner_tid, stack);
    AUTO_BUFFER struct buffer name = {0};
    if (!thread)
        return;
    if (ruby_read_string(ruby, thread->name, &name)) {
        text_copy(ruby->thread_name, sizeof ruby->thread_name, buffer_text(&name));
        stack->thread_name = ruby->thread_name;
    }
    if (ruby_gvl_owner(ruby, thread) == thread->address)
        stack->gil = GIL_HELD;
    else if (snapshot->moment == MOMENT_NOW && ruby_awaits_gvl(ruby, thread))
        stack->gil = GIL_AWAITED;
}

const struct runtime_kind ruby_runtime = {.module_name = "[ruby]",
                                          .library = "libruby*.so*",
                                          .recognize = recognize,
                                          .open = open_ruby,
                                          .close = close_ruby,
                                          .owns_module = owns_module,
                                          .read_frames = ruby_read_backtrace,
                                          .plan_copy = ruby_plan_copy,
                                          .finish = describe_thread,
                                          .retries_waits = true,
                                          .explain_wait = ruby_explain_wait};
