#include "libcore/unwind/runtimes/python/python.h"

#include <linux/futex.h>
#include <pthread.h>

#include "libcore/unwind/interleave.h"
#include "libcore/unwind/runtimes/kinds.h"
#include "libcore/unwind/runtimes/python/asyncio.h"
#include "libcore/unwind/runtimes/python/copy_plan.h"
#include "libcore/unwind/runtimes/python/running.h"
#include "libcore/unwind/runtimes/python/waits.h"

static bool recognize(struct image *image)
{
    return image_find_export(image, "PyEval_EvalFrameEx", &(uint64_t){0});
}

static bool open_python(struct runtime *runtime, struct error *error)
{
    struct python python = {
        .runtime = runtime,
        .memory = runtime->memory,
        .runtime_state = runtime_find_export(runtime, "_PyRuntime"),
        .threads.searching = {.percent = 2, .burst_ns = 10 * MILLISECOND_NS},
        .inferred.searching = {.percent = 5, .burst_ns = 50 * MILLISECOND_NS, .is_cpu_time = true}};
    if (!python_find_layout(runtime->module->image, &python.version, &python.layout, error))
        return false;
    if (!python_is_from(&python, 11))
        python.loop = interleave_find_function(runtime, "_PyEval_EvalFrameDefault");
    runtime->state = alloc_copy(&python, sizeof python);
    return true;
}

static void close_python(struct runtime *runtime)
{
    struct python *python = runtime->state;
    python_free_codes(python);
    python_free_threads(python);
    vec_free(&python->tasks.listed);
    free(python->tasks.stack);
    free(python);
}

/* A compiler moves a function's seldom used code elsewhere, but the frame keeps its size. */
static void list_loops(const struct python *python, const struct captured_stack *native,
                       uint64_t frame_size, python_addresses *loops)
{
    loops->count = 0;
    for (size_t i = 0; i < native->depth; i++)
        if (native->frames[i].module == python->runtime->module->number &&
            (range_has(python->loop, native->frames[i].offset) ||
             (frame_size && interleave_frame_size(native, i) == frame_size)))
            vec_push(loops, i);
}

/*
 * Up to 3.10, each frame is run by the next call of the loop. If the numbers differ, either the
 * thread has called or returned since its sample, or the outer ends differ: the native stack may be
 * cut, and a greenlet's frames do not go on where it was started.
 */
static void match_loops(const struct python *python, const struct captured_stack *native,
                        bool is_one_moment, size_t inner_count, struct python_chain *chain)
{
    AUTO_VEC python_addresses loops = {0};
    const size_t count = chain->frames.count;
    list_loops(python, native, 0, &loops);
    if (loops.count && loops.count < inner_count + count)
        list_loops(python, native, interleave_frame_size(native, loops.items[loops.count - 1]),
                   &loops);
    const bool is_cut = captured_stack_is_cut(native);
    const int64_t shift =
        (int64_t)(is_one_moment || is_cut || chain->is_cut ? inner_count : loops.count - count);
    for (size_t i = 0; i < count; i++) {
        const int64_t index = (int64_t)i + shift;
        /* 1 is inside every native frame, and UINT64_MAX is beyond them all. */
        chain->frames.items[i].stack_address = index < 0 ? 1
                                               : (size_t)index < loops.count
                                                   ? native->stack_pointers[loops.items[index]]
                                               : is_cut ? UINT64_MAX
                                                        : 0;
    }
}

/* While an instruction runs, the interpreter's pointer is at the next, or at its cache. */
static void add_chain(struct python *python, const struct python_chain *chain,
                      struct heap_stack *out)
{
    vec_each (frame, &chain->frames) {
        if (python_frame_is_complete(frame)) {
            const struct python_place place =
                *python_code_place(python, frame->code, frame->offset);
            vec_push(&out->frames, (struct heap_frame){
                                       .frame = place.frame,
                                       .instructions = {frame->bytecode + place.offsets.start + 1,
                                                        frame->bytecode + place.offsets.end + 1}});
        }
        struct heap_frame *last =
            out->frames.count ? &out->frames.items[out->frames.count - 1] : NULL;
        if (last && !last->stack_address)
            last->stack_address = frame->stack_address;
    }
    out->is_cut = chain->is_cut || chain->is_broken;
}

/* The first two arguments of a system call are where those of a function are. */
static bool waits_on_futex_in(const struct registers *registers, struct range futexes)
{
    const unsigned address = registers->abi->arguments[0], operation = registers->abi->arguments[1];
    const uint32_t command = (uint32_t)registers->values[operation] & (uint32_t)FUTEX_CMD_MASK;
    return registers_has(registers, address) && range_has(futexes, registers->values[address]) &&
           (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET);
}

static void note_gil(struct python *python, const struct thread_snapshot *snapshot,
                     const struct python_state *state, struct heap_stack *out)
{
    const struct python_gil gil = python_read_gil(python, state->interpreter);
    python->gil = gil.holder == state->address                           ? GIL_HELD
                  : waits_on_futex_in(&snapshot->registers, gil.futexes) ? GIL_AWAITED
                                                                         : GIL_UNUSED;
    const bool is_live = snapshot->moment == MOMENT_NOW && !snapshot->heap_copies.count;
    if (is_live)
        python_watch_gil(python, &gil);
    /* On the other futexes it may be giving the GIL up. */
    const struct range take_gil = {gil.futexes.start, gil.futexes.start + sizeof(pthread_cond_t)};
    const bool is_taking =
        is_live && python->gil == GIL_AWAITED && waits_on_futex_in(&snapshot->registers, take_gil);
    python->gil_switches = is_taking ? gil.switches : 0;
    if (python->gil == GIL_AWAITED && !out->is_top_torn)
        vec_push(&out->frames, (struct heap_frame){.frame = runtime_label(
                                                       python->runtime, "[waiting for the GIL]")});
}

static void read_thread(struct python *python, struct python_thread *thread,
                        const struct thread_snapshot *snapshot, const struct captured_stack *native,
                        struct heap_stack *out)
{
    const bool is_one_moment = interleave_is_one_moment(snapshot);
    struct python_state state;
    struct python_chain chain = {0};
    size_t inner_count = 0; /* of the frames in other interpreters */
    const struct python_walk walk = {
        .python = python, .thread = thread, .state = &state, .c_stack = &snapshot->memory};
    for (size_t i = 0; thread && i < thread->state_count && !out->is_cut; i++) {
        if (!python_read_thread_state(python, thread, i, &state))
            continue;
        enum python_reading reading = PYTHON_WHOLE;
        if (is_one_moment)
            python_read_chain(&walk, &chain);
        else
            reading = python_read_running_chain(&walk, &chain);
        out->is_torn = reading == PYTHON_TORN || (reading == PYTHON_TOP_TORN && out->frames.count);
        out->is_top_torn |= reading == PYTHON_TOP_TORN;
        if (out->is_torn)
            break;
        if (chain.frames.count && !out->frames.count)
            note_gil(python, snapshot, &state, out);
        if (!python_is_from(python, 11))
            match_loops(python, native, is_one_moment, inner_count, &chain);
        inner_count += chain.frames.count;
        add_chain(python, &chain, out);
    }
    vec_free(&chain.frames);
}

/* The copies may be of a fork, whose threads are not to be taken for this process's. */
static void read_copied_thread(struct python *python, const struct thread_snapshot *snapshot,
                               const struct captured_stack *native, struct heap_stack *out)
{
    struct python_state state;
    out->is_torn = !python_read_state(python, snapshot->heap_copies.root, &state);
    if (out->is_torn)
        return;
    struct python_thread thread = {
        .tid = state.native_id, .ident = state.ident, .states = {state.address}, .state_count = 1};
    read_thread(python, &thread, snapshot, native, out);
    vec_free(&thread.scattered);
    if (snapshot->moment != MOMENT_PAST)
        python_note_copied_thread(python, snapshot->inner_tid, &state);
}

static void read_live_thread(struct python *python, const struct thread_snapshot *snapshot,
                             const struct captured_stack *native, struct heap_stack *out)
{
    const pid_t tid = snapshot->inner_tid;
    if (!python_has_new_states(python))
        read_thread(python, python_known_thread(python, tid), snapshot, native, out);
    if (out->frames.count || out->is_torn ||
        !(runtime_is_on_stack(python->runtime, native) || captured_stack_is_cut(native)))
        return;
    /* A program that embeds Python may have busy threads that never enter it. */
    const bool is_urgent = snapshot->moment != MOMENT_RECENT || python->threads.list_heads;
    if (!time_budget_begin(&python->threads.searching) && !is_urgent)
        return;
    struct python_thread *thread = python_search_thread(python, tid);
    if (!thread)
        time_budget_end(&python->threads.searching);
    out->is_cut = false;
    read_thread(python, thread, snapshot, native, out);
}

static void read_frames(struct runtime *runtime, const struct thread_snapshot *snapshot,
                        const struct captured_stack *native, struct heap_stack *out)
{
    struct python *python = runtime->state;
    python_trim_codes(python);
    (snapshot->heap_copies.count ? read_copied_thread : read_live_thread)(python, snapshot, native,
                                                                          out);
    if (!out->frames.count && out->is_cut) {
        vec_push(&out->frames,
                 (struct heap_frame){.frame = frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN)});
        out->is_cut = false;
    }
}

/* With -X perf, each function is entered through code of its own, which would name it twice. */
static void hide_trampolines(const struct runtime *runtime, struct captured_stack *stack)
{
    for (struct frame *frame = stack->frames + 1; frame + 1 < stack->frames + stack->depth;
         frame++) {
        if (!frame_is_in_module(*frame) || runtime_owns_frame(runtime, *frame) ||
            !runtime_owns_frame(runtime, frame[-1]) ||
            !(runtime_owns_frame(runtime, frame[1]) || runtime_has_frame(runtime, frame[1])))
            continue;
        const struct code_module *module = runtime_module_of(runtime, *frame);
        frame->is_interpreter = module && !module->image && *module->module.path != '/';
    }
}

static void finish(struct runtime *runtime, const struct thread_snapshot *snapshot,
                   struct captured_stack *stack)
{
    struct python *python = runtime->state;
    struct python_thread *thread = python_known_thread(python, snapshot->inner_tid);
    if (thread && snapshot->moment != MOMENT_PAST)
        stack->thread_name = python_thread_name(
            python, thread, snapshot->moment == MOMENT_NOW && python->gil != GIL_AWAITED);
    if (python_is_from(python, 12))
        hide_trampolines(runtime, stack);
    if (python->gil) {
        stack->gil = python->gil;
        stack->gil_switches = python->gil_switches;
    }
    python->gil = GIL_UNUSED;
}

const struct runtime_kind python_runtime = {.module_name = "[python]",
                                            .library = "libpython*",
                                            .recognize = recognize,
                                            .open = open_python,
                                            .close = close_python,
                                            .read_frames = read_frames,
                                            .plan_copy = python_plan_copy,
                                            .finish = finish,
                                            .retries_waits = true,
                                            .explain_wait = python_explain_wait,
                                            .still_awaits_gil = python_still_awaits_gil,
                                            .task_noun = "task",
                                            .list_tasks = python_list_tasks};
