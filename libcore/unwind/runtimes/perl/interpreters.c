/*
 * Finds a thread's interpreter. Perl has no list of them, and /proc does not show where a thread's
 * own variables are. But each function of Perl gets it as an argument and keeps it in a register.
 */

#include "libcore/unwind/interleave.h"
#include "libcore/unwind/runtimes/perl/perl.h"

enum { MAX_JMPENVS = 64, MAX_TRIES = 3, MAX_THREADS = 1 << 16 };

/* The part of the thread's stack that was unwound. */
static struct range find_stack(const struct captured_stack *native)
{
    struct range stack = {0};
    for (size_t i = 0; i < native->depth; i++) {
        const uint64_t pointer = native->stack_pointers[i];
        /* A signal handler may have a stack of its own, and what lies between is not ours. */
        if (pointer && (!stack.start || pointer < stack.end || pointer - stack.end > 1 << 20))
            stack.start = pointer;
        stack.end = pointer ?: stack.end;
    }
    return stack;
}

/* The first of an interpreter's JMPENVs that is in `stack` or is `known`, or 0. */
static uint64_t find_jmpenv(struct runtime *runtime, uint64_t interpreter, struct range stack,
                            uint64_t known)
{
    const struct perl_layout *layout = perl_layout(runtime);
    /* A running thread may leave one while it is read. */
    for (unsigned tries = 0; tries < MAX_TRIES; tries++) {
        uint64_t link = interpreter + layout->interpreter.top_env, jmpenv = 0;
        if (!runtime_read(runtime->memory, link, &jmpenv, sizeof jmpenv))
            break;
        for (unsigned i = 0; jmpenv && i < MAX_JMPENVS; i++) {
            if (range_has(stack, jmpenv) || jmpenv == known)
                return jmpenv;
            if (!runtime_read(runtime->memory, jmpenv + layout->jmpenv_prev, &jmpenv,
                              sizeof jmpenv))
                break;
        }
    }
    return 0;
}

/* The last JMPENV is a member of the interpreter, and other memory hardly ever looks like that. */
static bool is_interpreter(struct runtime *runtime, uint64_t address)
{
    const struct range inside = {.start = address,
                                 .end = address + perl_layout(runtime)->interpreter_size};
    return address && address % sizeof(uint64_t) == 0 && find_jmpenv(runtime, address, inside, 0);
}

static struct perl_thread search_registers(struct runtime *runtime,
                                           const struct captured_stack *native, struct range stack)
{
    const struct perl *perl = runtime->state;
    const size_t index = interleave_find_frame(runtime, native, 0, perl->runops);
    /* Its caller's are known too, if nothing further in has saved the register. */
    for (size_t i = index; i < MIN(index + 2, native->depth); i++) {
        const struct registers *registers =
            interleave_registers(runtime, native->stack_pointers[i]);
        for (unsigned number = 0; registers && number < registers->abi->register_count; number++) {
            const uint64_t value = registers_has(registers, number) ? registers->values[number] : 0;
            const uint64_t jmpenv = !range_has(stack, value) && is_interpreter(runtime, value)
                                        ? find_jmpenv(runtime, value, stack, 0)
                                        : 0;
            if (jmpenv)
                return (struct perl_thread){.interpreter = value, .jmpenv = jmpenv};
        }
    }
    return (struct perl_thread){0};
}

uint64_t perl_find_interpreter(struct runtime *runtime, const struct thread_snapshot *thread,
                               const struct captured_stack *native)
{
    struct perl *perl = runtime->state;
    const struct range stack = find_stack(native);
    const struct perl_thread *known = map_get(&perl->threads, (uint64_t)thread->tid);
    /* Where the stack is cut, the proof of an earlier capture has to do. */
    if (known && find_jmpenv(runtime, known->interpreter, stack,
                             captured_stack_is_cut(native) ? known->jmpenv : 0))
        return known->interpreter;

    struct perl_thread found = {.interpreter = runtime_word(runtime->memory, perl->curinterp)};
    found.jmpenv = find_jmpenv(runtime, found.interpreter, stack, 0);
    if (!found.jmpenv)
        found = search_registers(runtime, native, stack);
    if (!found.jmpenv)
        return 0;
    if (perl->threads.count >= MAX_THREADS)
        map_free_with(&perl->threads, free);
    void **slot = &map_put(&perl->threads, (uint64_t)thread->tid)->pointer;
    free(*slot);
    *slot = alloc_copy(&found, sizeof found);
    return found.interpreter;
}
