/* Go 1.18 to 1.26, as a language runtime. */

#include "libcore/unwind/runtimes/go/go.h"
#include "libcore/unwind/runtimes/kinds.h"

static bool recognize(struct image *image)
{
    return image_is_of_go(image);
}

static bool fail_unknown(const struct image *image, struct error *error)
{
    const unsigned version = go_module_version(image);
    if (version > GO_NEWEST_VERSION)
        return fail(error, ERROR_UNFIT,
                    "Go 1.%u is not a known version, so only native frames are shown", version);
    return fail(error, ERROR_UNFIT, "%s, so only native frames are shown",
                version ? "a Go program's tables cannot be read"
                        : "Go before 1.18 is not a known version");
}

/* Frames need only the file, so it opens even before the runtime starts or after it ends. */
static bool open_go(struct runtime *runtime, struct error *error)
{
    const struct go_table *table = image_go_table(runtime->module->image);
    if (!table)
        return fail_unknown(runtime->module->image, error);
    runtime->state = NEW(struct go_state, .module = go_table_module(table));
    go_find_roots(runtime);
    return true;
}

static void close_go(struct runtime *runtime)
{
    struct go_state *go = runtime->state;
    vec_free(&go->sites);
    map_free(&go->site_index);
    map_free(&go->creator_index);
    for (size_t i = 0; i < COUNT_OF(go->states[0]); i++) {
        free(go->states[false][i]);
        free(go->states[true][i]);
    }
    map_free(&go->m_by_tid);
    go_history_free(&go->counters);
    go_history_free(&go->creators);
    go_history_free(&go->callees);
    go_history_free(&go->joins);
    free(go->stack);
    runtime_batch_free(&go->batch);
    buffer_free(&go->batch_bytes);
    buffer_free(&go->single_bytes);
    free(go);
}

static enum step step(struct runtime *runtime, struct unwind_cursor *cursor)
{
    const uint64_t pc = cursor->registers.values[cursor->registers.abi->pc];
    const struct go_site site =
        range_has(((struct go_state *)runtime->state)->module->text, pc - runtime->load_address)
            ? go_add_frame(runtime, cursor)
            : (struct go_site){0};
    if (site.role == ROLE_GOEXIT || site.role == ROLE_IDLE)
        go_note_started(runtime);
    switch (site.role) {
    case ROLE_GOEXIT:
        go_add_running_creator(runtime, cursor);
        return STEP_OUTERMOST;
    case ROLE_SYSTEMSTACK:
    case ROLE_MORESTACK:
    case ROLE_ASMCGOCALL:
    case ROLE_CALLS_VDSO:
        return go_step_from_g0(runtime, cursor, &site);
    case ROLE_ALIGNS_SP:
        return go_leave_aligned_frame(runtime, cursor, &site);
    case ROLE_CGOCALLBACK:
        return go_step_from_callback(runtime, cursor, &site);
    default:
        return site.entry ? go_step_on_stack(cursor, &site) : STEP_DECLINED;
    }
}

static void explain_wait(struct runtime *runtime, const struct thread_snapshot *thread,
                         UNUSED const struct task_position *position, struct runtime_wait *wait)
{
    const struct memory memory = memory_of_runtime(runtime->memory);
    struct unwind_cursor cursor = {.memory = &memory, .registers = thread->registers};
    if (thread->registers.abi && go_walk_stack(runtime, &cursor).innermost == ROLE_IDLE)
        wait->kind = RUNTIME_WAIT_IDLE;
}

const struct runtime_kind go_runtime = {.module_name = "[go]",
                                        .recognize = recognize,
                                        .open = open_go,
                                        .close = close_go,
                                        .shows_own_frames = true,
                                        .step = step,
                                        .plan_copy = go_plan_copy,
                                        .explain_wait = explain_wait,
                                        .preempts_by_signal = true,
                                        .task_noun = "goroutine",
                                        .list_tasks = go_list_goroutines};
