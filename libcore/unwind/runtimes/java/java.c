/* HotSpot, the Java VM of OpenJDK, as a runtime. jvm.h has its state, and frames.h its stacks. */

#include <linux/futex.h>
#include <sys/syscall.h>

#include "libcore/base/text.h"
#include "libcore/unwind/runtimes/java/jvm.h"
#include "libcore/unwind/runtimes/java/methods.h"
#include "libcore/unwind/runtimes/java/virtual_threads.h"
#include "libcore/unwind/runtimes/java/waits.h"
#include "libcore/unwind/runtimes/kinds.h"

enum { MAX_CACHED_BYTES = 64 << 20 };

struct java_state {
    struct jvm jvm;
    struct wait_context latest; /* of the thread that was captured last */
};

static bool recognize(struct image *image)
{
    return image_find_export(image, "gHotSpotVMStructs", &(uint64_t){0});
}

static void close_jvm(struct runtime *runtime)
{
    struct java_state *state = runtime->state;
    map_free_with(&state->jvm.methods, method_free);
    map_free_with(&state->jvm.threads.by_tid, free);
    code_cache_free(&state->jvm.code);
    free(state);
}

static bool open_jvm(struct runtime *runtime, struct error *error)
{
    struct vm_structs structs;
    if (!vec_any(range, &runtime->code->ranges, range->may_be_jit))
        return fail(error, ERROR_FAILED, "the Java VM has no code cache yet");
    if (!vm_structs_read(runtime, &structs, error))
        return false;
    struct java_state *state = runtime->state =
        NEW(struct java_state,
            .jvm = {.runtime = runtime, .memory = runtime->memory, .structs = structs});
    epoch_open(&state->jvm);
    if (code_cache_open(&state->jvm))
        return true;
    close_jvm(runtime);
    return fail(error, ERROR_FAILED, "the Java VM's code cache cannot be read");
}

/* The launcher. */
static bool owns_module(UNUSED const struct runtime *runtime, const struct code_module *module)
{
    return strcmp(text_base_name(module->module.path), "libjli.so") == 0;
}

static void begin_capture(struct jvm *jvm, const struct thread_snapshot *thread)
{
    epoch_update(jvm, thread);
    if (jvm->cached_bytes + jvm->code.blob_by_segment.count * MAP_ENTRY_BYTES > MAX_CACHED_BYTES) {
        code_cache_forget(&jvm->code);
        map_free_with(&jvm->methods, method_free);
        jvm->cached_bytes = 0;
    }
    code_cache_find_interpreter(jvm);
    frames_begin(jvm, thread);
}

static enum step step(struct runtime *runtime, struct unwind_cursor *cursor)
{
    struct java_state *state = runtime->state;
    if (cursor->stack->depth <= MIN(cursor->thread->kernel_depth, (size_t)MAX_KERNEL_FRAMES))
        begin_capture(&state->jvm, cursor->thread);
    return frames_step(&state->jvm, cursor);
}

/*
 * Whether the VM has called the C library to wait on a condition variable or a semaphore, or for a
 * thread's end. glibc does all of those, and nothing else, by this operation on a futex.
 */
static bool waits_in_vm(const struct runtime *runtime, const struct thread_snapshot *thread,
                        const struct captured_stack *stack, size_t innermost_own)
{
    const unsigned operation = thread->registers.abi->arguments[1];
    if (thread->moment != MOMENT_NOW || !registers_has(&thread->registers, operation) ||
        (thread->registers.values[operation] & (uint64_t)FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET ||
        innermost_own == stack->depth || innermost_own <= thread->kernel_depth)
        return false;
    const struct code_module *callee = runtime_module_of(runtime, stack->frames[innermost_own - 1]);
    return callee && module_is_libc(&callee->module);
}

/*
 * Most threads of a VM wait, all by the same few calls of the C library. Those are left to
 * --native, and so is the whole stack of a thread that only serves the VM.
 */
static void hide_wait(struct runtime *runtime, const struct thread_snapshot *thread,
                      enum jvm_role role, struct captured_stack *stack)
{
    size_t own = 0;
    while (own < stack->depth && !runtime_owns_frame(runtime, stack->frames[own]))
        own++;
    if (!waits_in_vm(runtime, thread, stack, own))
        return;
    const bool hides_all = role != ROLE_PROGRAM;
    for (size_t i = 0; i < (hides_all ? stack->depth : own); i++)
        stack->frames[i].is_interpreter |= stack->frames[i].module != MODULE_PSEUDO;
    if (hides_all)
        captured_stack_insert(stack, stack->depth - captured_stack_is_cut(stack),
                              runtime_label(runtime, "[waiting]"));
}

static void finish(struct runtime *runtime, const struct thread_snapshot *thread,
                   struct captured_stack *stack)
{
    static const char *const labels[] = {
        [ROLE_GC] = "[GC]", [ROLE_COMPILER] = "[compiler]", [ROLE_SERVICE] = "[VM]"};
    struct java_state *state = runtime->state;
    frames_resume(&state->jvm, thread, stack);
    if (thread->moment != MOMENT_NOW && epoch_was_interrupted(&state->jvm)) {
        stack->depth = 0;
        captured_stack_add(stack, frame_of_pseudo(PSEUDO_TORN), 0);
    }
    virtual_thread_complete(&state->jvm, thread, stack);
    struct wait_context *latest = &state->latest;
    *latest = (struct wait_context){.tid = thread->inner_tid,
                                    .role = jvm_identify_thread(&state->jvm, thread, stack)};
    for (size_t i = 0, count = 0; i < stack->depth && count < WAIT_CONTEXT_DEPTH; i++)
        if (runtime_has_frame(runtime, stack->frames[i]))
            latest->functions[count++] = runtime_frame_function(runtime, stack->frames[i]);
    hide_wait(runtime, thread, latest->role, stack);
    if (latest->role != ROLE_PROGRAM)
        captured_stack_insert(stack, stack->depth - captured_stack_is_cut(stack),
                              runtime_label(runtime, labels[latest->role]));
}

/* Any other call, such as a read, means the same as it does in any program. */
static void explain_wait(struct runtime *runtime, const struct thread_snapshot *thread,
                         const struct task_position *position, struct runtime_wait *wait)
{
    struct java_state *state = runtime->state;
    if (position->running)
        jvm_explain_running(&state->jvm, thread->inner_tid, wait);
    else if (position->in_call && state->latest.tid == thread->inner_tid &&
             (position->number == SYS_futex || position->number == SYS_restart_syscall))
        jvm_explain_wait(&state->jvm, &state->latest, wait);
}

const struct runtime_kind java_runtime = {.module_name = "[java]",
                                          .library = "libjvm.so*",
                                          .recognize = recognize,
                                          .open = open_jvm,
                                          .close = close_jvm,
                                          .owns_module = owns_module,
                                          .step = step,
                                          .finish = finish,
                                          .explain_wait = explain_wait,
                                          .polls_locks = true};
