#include "libcore/unwind/runtimes/python/threads.h"

#include <pthread.h>

#include "libcore/base/text.h"
#include "libcore/unwind/runtimes/python/objects.h"

#define NAME_LIFE_NS (100 * MILLISECOND_NS)

enum { MAX_INTERPRETERS = 1024, MAX_STATES = 1 << 16, FEWEST_TO_PRUNE = 64 };
enum { MAX_UNSEARCHED_THREADS = 8192 };

static void free_thread(void *pointer)
{
    struct python_thread *thread = pointer;
    vec_free(&thread->scattered);
    free(thread);
}

void python_free_threads(struct python *python)
{
    map_free_with(&python->threads.by_tid, free_thread);
    map_free(&python->gil_history.holders);
}

size_t python_state_size(const struct python *python)
{
    const __auto_type offsets = python->layout.thread;
    return MAX(MAX(offsets.ident, offsets.native_id), offsets.chunk + 2 * PYTHON_WORD) +
           (size_t)PYTHON_WORD;
}

bool python_read_state(struct python *python, uint64_t address, struct python_state *state)
{
    const __auto_type offsets = python->layout.thread;
    const size_t size = python_state_size(python);
    struct python_copy copy = {0};
    if (!address || size > sizeof copy ||
        !runtime_read_frames(python->memory, address, &copy, size))
        return false;
    *state =
        (struct python_state){.address = address,
                              .next = python_field(&copy, offsets.next, PYTHON_WORD),
                              .interpreter = python_field(&copy, offsets.interpreter, PYTHON_WORD),
                              .ident = python_field(&copy, offsets.ident, PYTHON_WORD),
                              .frame_pointer = address + offsets.frame,
                              .has_run = python_field(&copy, offsets.frame, PYTHON_WORD)};
    if (offsets.cframe) {
        state->cframe = python_field(&copy, offsets.cframe, PYTHON_WORD);
        state->frame_pointer = state->cframe + python->layout.cframe.frame;
    }
    if (offsets.chunk) {
        state->native_id = (pid_t)python_field(&copy, offsets.native_id, sizeof(pid_t));
        state->chunk = python_field(&copy, offsets.chunk, PYTHON_WORD);
        state->chunk_top = python_field(&copy, offsets.chunk + PYTHON_WORD, PYTHON_WORD);
        state->chunk_limit = python_field(&copy, offsets.chunk + 2 * PYTHON_WORD, PYTHON_WORD);
        state->has_run = state->chunk;
    }
    return true;
}

/* Until 3.11.2 a fork leaves the parent's id in the child's state. */
bool python_has_native_ids(const struct python *python)
{
    return python->version >= PYTHON_VERSION(11, 2);
}

uint32_t python_pthread_tid_offset(struct python *python)
{
#ifdef __aarch64__
    enum { IN_GLIBC = 0xd0, IN_MUSL = 0x20 };
#else
    enum { IN_GLIBC = 0x2d0, IN_MUSL = 0x30 };
#endif
    if (!python->threads.pthread_tid)
        python->threads.pthread_tid = vec_any(range, &python->runtime->code->ranges,
                                              strstr(range->module->module.path, "-musl"))
                                          ? IN_MUSL
                                          : IN_GLIBC;
    return python->threads.pthread_tid;
}

pid_t python_read_pthread_tid(struct python *python, uint64_t ident)
{
    return (pid_t)runtime_number(python->memory, ident + python_pthread_tid_offset(python),
                                 sizeof(pid_t));
}

static pid_t find_tid(struct python *python, const struct python_state *state)
{
    return python_has_native_ids(python) ? state->native_id
                                         : python_read_pthread_tid(python, state->ident);
}

bool python_read_thread_state(struct python *python, const struct python_thread *thread,
                              size_t index, struct python_state *state)
{
    return python_read_state(python, thread->states[index], state) &&
           state->ident == thread->ident &&
           (!python_has_native_ids(python) || state->native_id == thread->tid);
}

struct python_thread *python_known_thread(struct python *python, pid_t tid)
{
    return map_get(&python->threads.by_tid, (uint64_t)tid);
}

static void note_state(struct python *python, pid_t tid, const struct python_state *state)
{
    union map_value *slot = map_put(&python->threads.by_tid, (uint64_t)tid);
    struct python_thread *thread = slot->pointer =
        slot->pointer ?: NEW(struct python_thread, .tid = tid);
    if (thread->search != python->threads.searches)
        thread->state_count = 0;
    if (thread->ident != state->ident) {
        thread->named_ns = 0;
        *thread->name = '\0';
    }
    thread->search = python->threads.searches;
    thread->ident = state->ident;
    if (thread->state_count < PYTHON_MAX_STATES)
        thread->states[thread->state_count++] = state->address;
}

/* The newest comes first, and the main one last. */
static void list_interpreters(struct python *python, python_addresses *interpreters)
{
    uint64_t link = python->runtime_state + python->layout.runtime.interpreters, interpreter;
    while (interpreters->count < MAX_INTERPRETERS &&
           runtime_read(python->memory, link, &interpreter, sizeof interpreter) && interpreter) {
        vec_push(interpreters, interpreter);
        link = interpreter + python->layout.interpreter.next;
        if (interpreter == python->threads.main_interpreter)
            return;
    }
    python->threads.main_interpreter =
        interpreters->count ? interpreters->items[interpreters->count - 1] : 0;
}

uint64_t python_main_interpreter(struct python *python)
{
    AUTO_VEC python_addresses interpreters = {0};
    if (!python->threads.main_interpreter)
        list_interpreters(python, &interpreters);
    return python->threads.main_interpreter;
}

static uint64_t first_state(struct python *python, uint64_t interpreter)
{
    return runtime_word(python->memory, interpreter + python->layout.interpreter.threads);
}

/* A new state goes to the head of its list. */
static uint64_t hash_list_heads(struct python *python, const python_addresses *interpreters)
{
    uint64_t hash = 0;
    for (size_t i = 0; interpreters->count > 1 && i < interpreters->count; i++)
        hash = hash_mix(hash, first_state(python, interpreters->items[i]));
    return hash;
}

bool python_has_new_states(struct python *python)
{
    AUTO_VEC python_addresses interpreters = {0};
    list_interpreters(python, &interpreters);
    return hash_list_heads(python, &interpreters) != python->threads.list_heads;
}

static void forget_ended_threads(struct python *python)
{
    struct map kept = {0};
    map_each (slot, &python->threads.by_tid) {
        struct python_thread *thread = slot->value.pointer;
        if (thread->search == python->threads.searches)
            map_put(&kept, slot->key)->pointer = thread;
        else
            free_thread(thread);
    }
    map_free(&python->threads.by_tid);
    python->threads.by_tid = kept;
    python->threads.pruned_count = kept.count;
}

struct python_thread *python_search_thread(struct python *python, pid_t tid)
{
    AUTO_VEC python_addresses interpreters = {0};
    AUTO_MAP struct map seen = {0};
    list_interpreters(python, &interpreters);
    const bool has_several = interpreters.count > 1;
    const bool may_stop = !has_several && python->threads.by_tid.count <
                                              2 * python->threads.pruned_count + FEWEST_TO_PRUNE;
    python->threads.searches++;
    python->threads.list_heads = hash_list_heads(python, &interpreters);
    vec_each (interpreter, &interpreters) {
        for (struct python_state state = {.next = first_state(python, *interpreter)};
             seen.count < MAX_STATES && !map_put(&seen, state.next)->number++ &&
             python_read_state(python, state.next, &state) && state.interpreter == *interpreter;) {
            /* Until a new thread runs, its state may have the ids of the one that has made it. */
            const pid_t owner = state.has_run || has_several ? find_tid(python, &state) : 0;
            if (owner > 0)
                note_state(python, owner, &state);
            if (owner > 0 && owner == tid && may_stop)
                return python_known_thread(python, tid);
        }
    }
    forget_ended_threads(python);
    return python_known_thread(python, tid);
}

void python_note_copied_thread(struct python *python, pid_t tid, const struct python_state *state)
{
    const struct python_thread *thread = python_known_thread(python, tid);
    if (thread && thread->ident == state->ident)
        return;
    python->threads.searches++;
    if (python->threads.by_tid.count >= MAX_UNSEARCHED_THREADS)
        forget_ended_threads(python);
    note_state(python, tid, state);
}

const char *python_thread_name(struct python *python, struct python_thread *thread, bool is_urgent)
{
    const int64_t now_ns = clock_now_ns();
    if (now_ns >= thread->named_ns + NAME_LIFE_NS || (is_urgent && !*thread->name)) {
        AUTO_BUFFER struct buffer name = {0};
        const uint64_t active = python_find_global(python, python_main_interpreter(python),
                                                   "threading", "_active", &python->threads.active);
        const uint64_t object = python_item_of_number(python, active, thread->ident);
        if (python_read_string(python, python_attribute(python, object, "_name"), &name, NULL))
            text_copy(thread->name, sizeof thread->name, buffer_text(&name));
        thread->named_ns = now_ns;
    }
    text_copy(python->threads.last_name, sizeof python->threads.last_name, thread->name);
    return *thread->name ? python->threads.last_name : NULL;
}

struct python_gil python_read_gil(struct python *python, uint64_t interpreter)
{
    const struct python_layout *layout = &python->layout;
    const uint64_t gil = layout->runtime.gil
                             ? python->runtime_state + layout->runtime.gil
                             : runtime_word(python->memory, interpreter + layout->interpreter.gil);
    struct python_copy copy = {0};
    runtime_read_frames(python->memory, gil, &copy, layout->gil.conditions);
    const bool is_locked = python_field(&copy, layout->gil.locked, sizeof(int32_t)) == 1;
    /* One pair is for taking it, and one for handing it over. */
    const uint64_t start = gil + layout->gil.conditions;
    const uint64_t last_holder = python_field(&copy, layout->gil.holder, PYTHON_WORD);
    return (struct python_gil){
        .holder = is_locked ? last_holder : 0,
        .last_holder = last_holder,
        .switches = python_field(&copy, layout->gil.conditions - PYTHON_WORD, PYTHON_WORD),
        .futexes = {start, start + 2 * (sizeof(pthread_cond_t) + sizeof(pthread_mutex_t))}};
}

void python_watch_gil(struct python *python, const struct python_gil *gil)
{
    __auto_type seen = &python->gil_history;
    if (gil->switches - seen->last > 1 || seen->holders.count >= MAX_STATES) {
        seen->first = gil->switches;
        map_free(&seen->holders);
    }
    seen->last = gil->switches;
    map_put(&seen->holders, gil->last_holder)->number = gil->switches;
}

/* Several interpreters may each have a GIL. */
bool python_still_awaits_gil(struct runtime *runtime, pid_t tid, uint64_t switches)
{
    struct python *python = runtime->state;
    const struct python_thread *thread = python_known_thread(python, tid);
    if (!thread || python->threads.list_heads)
        return false;
    const struct python_gil gil = python_read_gil(python, python_main_interpreter(python));
    python_watch_gil(python, &gil);
    const union map_value *held = map_find(&python->gil_history.holders, thread->states[0]);
    return switches >= python->gil_history.first && switches <= gil.switches &&
           (!held || held->number < switches);
}
