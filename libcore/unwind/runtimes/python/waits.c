#include "libcore/unwind/runtimes/python/waits.h"

#include <linux/futex.h>

#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/unwind/runtimes/python/code_tables.h"
#include "libcore/unwind/runtimes/python/objects.h"
#include "libcore/unwind/runtimes/python/running.h"

#define INFERENCE_CPU_NS (200 * MILLISECOND_NS)

enum { MAX_SLOTS = 256, MAX_BLOCKS = 20 };

struct function_name {
    const char *file, *function;
};

/* Functions of the standard library in which a thread waits for work; the first that fits counts.
 */
static const struct idle_wait {
    struct function_name innermost, caller; /* any caller will do if that is empty */
    const char *object;
} idle_waits[] = {
    {{"threading.py", "wait"}, {"queue.py", "get"}, "queue.Queue"},
    {{"threading.py", "wait"}, {"threading.py", "wait"}, "threading.Event"},
    {{"threading.py", "wait"}, {0}, "threading.Condition"},
    {{"multiprocessing/synchronize.py", "__enter__"},
     {"multiprocessing/queues.py", "get"},
     "multiprocessing.SimpleQueue"},
    {{"multiprocessing/queues.py", "get"}, {0}, "multiprocessing.Queue"},
    {{"multiprocessing/synchronize.py", "wait"}, {0}, "multiprocessing.Condition"},
    {{"selectors.py", "select"}, {"asyncio/base_events.py", "_run_once"}, "asyncio event loop"},
    {{"selectors.py", "select"}, {"socketserver.py", "serve_forever"}, "socketserver"},
    /* The other threads keep the process alive, and are judged by their own waits. */
    {{"threading.py", "_shutdown"}, {0}, "threading.Thread"},
};

/* These wait on a Condition or an Event too, but for a result or for room, which is no idleness. */
static const struct function_name waits_amid_work[] = {
    {"queue.py", "put"},
    {"threading.py", "acquire"}, /* of a Semaphore */
    {"concurrent/futures/_base.py", "result"},
    {"concurrent/futures/_base.py", "exception"},
    {"concurrent/futures/_base.py", "wait"},
    {"concurrent/futures/_base.py", "as_completed"},
    {"multiprocessing/pool.py", "wait"},
    {"multiprocessing/pool.py", "next"},
};

static bool is_in(const struct python_chain *chain, size_t index, struct function_name name)
{
    return index < chain->frames.count &&
           python_code_is(chain->frames.items[index].code, name.file, name.function);
}

static bool is_in_threading(const struct python_chain *chain, size_t index, const char *function)
{
    return is_in(chain, index, (struct function_name){"threading.py", function});
}

/* That of its innermost interpreter. */
static bool read_chain(struct python *python, struct python_thread *thread, bool is_blocked,
                       struct python_state *state, struct python_chain *chain)
{
    const struct python_walk walk = {.python = python, .thread = thread, .state = state};
    chain->frames.count = 0;
    for (size_t i = 0; thread && i < thread->state_count && !chain->frames.count; i++) {
        if (!python_read_thread_state(python, thread, i, state))
            continue;
        if (is_blocked)
            python_read_chain(&walk, chain);
        else if (python_read_running_chain(&walk, chain) == PYTHON_TORN)
            return false;
    }
    return chain->frames.count;
}

static uint64_t read_slot(struct python *python, uint64_t slots, uint64_t index)
{
    return python_untagged(runtime_word(python->memory, slots + index * PYTHON_WORD));
}

static uint64_t locals_of(const struct python *python, const struct python_frame *frame)
{
    return frame->address + python->layout.frame.slots;
}

static uint64_t values_of(struct python *python, const struct python_frame *frame)
{
    return python_is_from(python, 11)
               ? locals_of(python, frame) + (uint64_t)frame->code->local_count * PYTHON_WORD
               : runtime_word(python->memory, frame->address + python->layout.frame.value_stack);
}

/* The object of a bound method, or else 0. */
static uint64_t self_of(struct python *python, uint64_t method)
{
    const struct python_name type = python_type_name(python, python_type_of(python, method));
    return text_after(type.text, "builtin_")
               ? runtime_word(python->memory, method + python->layout.builtin.self)
           : strcmp(type.text, "method") == 0
               ? runtime_word(python->memory, method + python->layout.method_self)
               : 0;
}

/*
 * Each lock's first field is either a pointer to a semaphore, or from 3.13 on a PyMutex. A thread
 * that waits for the latter sleeps on its own stack, just after that mutex's address. The former
 * has to be sought in the frame that calls it.
 */
static uint64_t find_awaited_object(struct python *python, const struct python_frame *frame,
                                    uint64_t futex)
{
    const uint32_t header_size = python->layout.object.header_size;
    const uint64_t locals = locals_of(python, frame);
    const uint64_t count =
        (values_of(python, frame) - locals) / PYTHON_WORD + frame->code->stack_size;
    for (uint64_t i = count; i-- > 0 && count - i <= MAX_SLOTS;) {
        const uint64_t slot = read_slot(python, locals, i), object = self_of(python, slot) ?: slot;
        if (object && runtime_word(python->memory, object + header_size) == futex)
            return object;
    }
    return python_is_from(python, 13)
               ? runtime_word(python->memory, futex - PYTHON_WORD) - header_size
               : 0;
}

/* Above the values that an exception would keep, a frame may have dead ones. */
static uint64_t count_live_values(struct python *python, const struct python_frame *frame)
{
    const __auto_type offsets = python->layout.frame;
    if (python_is_from(python, 11)) {
        AUTO_BUFFER struct buffer table = {0};
        python_read_bytes(python, frame->code->exception_table, &table);
        return python_handler_depth(bytes_of(table.data, table.size), (uint64_t)frame->offset);
    }
    const uint64_t count =
        runtime_number(python->memory, frame->address + offsets.block_count, sizeof(int32_t));
    const uint64_t last = frame->address + offsets.blocks + (count - 1) * offsets.block_size;
    return count && count <= MAX_BLOCKS
               ? runtime_number(python->memory, last + offsets.block_level, sizeof(int32_t))
               : 0;
}

/* A `with` block keeps a bound __exit__; from 3.14 on, the unbound one and then its object. */
static void add_context_managers(struct python *python, const struct python_frame *frame,
                                 python_addresses *managers)
{
    const uint64_t count = MIN(count_live_values(python, frame), (uint64_t)frame->code->stack_size);
    const uint64_t values = values_of(python, frame);
    for (uint64_t i = 0; i < count && managers->count < MAX_SLOTS; i++) {
        const uint64_t value = read_slot(python, values, i);
        const bool is_unbound = python_is_from(python, 14) && i + 1 < count &&
                                (python_has_type(python, value, "method_descriptor") ||
                                 python_has_type(python, value, "function"));
        const uint64_t manager =
            is_unbound ? read_slot(python, values, i + 1) : self_of(python, value);
        if (manager)
            vec_push(managers, manager);
    }
}

/* Also by way of a Condition, or of a generator with @contextmanager. */
static bool is_in_with_block(struct python *python, const struct python_chain *chain, uint64_t lock)
{
    AUTO_VEC python_addresses managers = {0};
    vec_each (frame, &chain->frames)
        add_context_managers(python, frame, &managers);
    for (size_t i = 0; i < managers.count; i++) {
        const uint64_t manager = managers.items[i];
        struct python_frame frame;
        if (manager == lock || (python_is_instance(python, manager, "Condition") &&
                                python_attribute(python, manager, "_lock") == lock))
            return true;
        if (python_has_type(python, manager, "_GeneratorContextManager") &&
            python_read_suspended_frame(python, python_attribute(python, manager, "gen"), &frame))
            add_context_managers(python, &frame, &managers);
    }
    return false;
}

/* Condition.wait() lets go of its lock inside the caller's `with` block. */
static bool has_released(struct python *python, const struct python_chain *chain, uint64_t lock)
{
    const size_t index = is_in_threading(chain, 0, "_acquire_restore");
    return is_in_threading(chain, index, "wait") &&
           python_attribute(python,
                            read_slot(python, locals_of(python, &chain->frames.items[index]), 0),
                            "_lock") == lock;
}

static bool seems_to_hold(struct python *python, struct python_thread *thread, uint64_t lock)
{
    struct python_state state;
    struct python_chain chain = {0};
    const bool holds = read_chain(python, thread, false, &state, &chain) &&
                       is_in_with_block(python, &chain, lock) &&
                       !has_released(python, &chain, lock);
    vec_free(&chain.frames);
    return holds;
}

/*
 * 0 if no thread, or more than one, is in a `with` block of that lock, or if there are too many to
 * tell. Reading every thread's frames for each of many waiters would take too long, so the last
 * answer is tried first.
 */
static pid_t infer_owner(struct python *python, uint64_t lock)
{
    if (lock == python->inferred.lock &&
        seems_to_hold(python, python_known_thread(python, python->inferred.owner), lock))
        return python->inferred.owner;
    if (!time_budget_begin(&python->inferred.searching))
        return 0;
    const int64_t deadline_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + INFERENCE_CPU_NS;
    size_t candidates = 0, unread = 0;
    python_search_thread(python, 0);
    map_each (slot, &python->threads.by_tid) {
        if (unread || clock_read_ns(CLOCK_THREAD_CPUTIME_ID) > deadline_ns) {
            unread++;
        } else if (seems_to_hold(python, slot->value.pointer, lock)) {
            python->inferred.owner = (pid_t)slot->key;
            candidates++;
        }
    }
    time_budget_end(&python->inferred.searching);
    python->inferred.lock = candidates == 1 && !unread ? lock : 0;
    return python->inferred.lock ? python->inferred.owner : 0;
}

/* By its pthread_t, or by one of its states. */
static pid_t find_tid(struct python *python, uint64_t identity)
{
    for (int pass = 0; identity && pass < 2; pass++) {
        if (pass)
            python_search_thread(python, 0);
        map_each (slot, &python->threads.by_tid) {
            const struct python_thread *thread = slot->value.pointer;
            struct python_state state;
            for (size_t i = 0; i < thread->state_count; i++)
                if ((thread->ident == identity || thread->states[i] == identity) &&
                    thread->search == python->threads.searches &&
                    python_read_thread_state(python, thread, i, &state))
                    return thread->tid;
        }
    }
    return 0;
}

/* A thread of C has a state only while it calls Python. An ended one's memory may be reused. */
static pid_t find_tid_in_libc(struct python *python, uint64_t ident)
{
    const pid_t pid = python->runtime->pid;
    const pid_t inner_tid = ident ? python_read_pthread_tid(python, ident) : 0;
    AUTO_VEC pid_list tids = {0};
    if (inner_tid > 0)
        proc_list_threads(pid, &tids);
    return vec_any(tid, &tids, proc_innermost_id(pid, *tid) == inner_tid) ? inner_tid : 0;
}

static bool waits_amid_its_work(const struct python_chain *chain)
{
    size_t caller = 0;
    while (is_in_threading(chain, caller, "wait"))
        caller++;
    for (size_t i = 0; caller && i < COUNT_OF(waits_amid_work); i++)
        if (is_in(chain, caller, waits_amid_work[i]))
            return true;
    return false;
}

static bool explain_idle(const struct python_chain *chain, struct runtime_wait *wait)
{
    for (const struct idle_wait *idle = idle_waits; idle < idle_waits + COUNT_OF(idle_waits);
         idle++) {
        if (is_in(chain, 0, idle->innermost) &&
            (!idle->caller.file || is_in(chain, 1, idle->caller))) {
            runtime_set_wait(wait, RUNTIME_WAIT_IDLE, idle->object, 0);
            return true;
        }
    }
    return false;
}

static bool explain_join(struct python *python, const struct python_chain *chain,
                         struct runtime_wait *wait)
{
    if (!is_in_threading(chain, 0, "join") && !is_in_threading(chain, 0, "_wait_for_tstate_lock"))
        return false;
    const uint64_t thread = read_slot(python, locals_of(python, chain->frames.items), 0);
    runtime_set_wait(wait, RUNTIME_WAIT_JOIN, "threading.Thread", thread);
    wait->owner =
        find_tid(python, python_read_number(python, python_attribute(python, thread, "_ident")));
    return true;
}

static void explain_futex(struct python *python, const struct python_state *state,
                          const struct python_chain *chain, uint64_t futex,
                          struct runtime_wait *wait)
{
    const struct python_gil gil = python_read_gil(python, state->interpreter);
    if (range_has(gil.futexes, futex)) {
        /* Its waiters wake up every few milliseconds, but never give up. */
        *wait = (struct runtime_wait){.owner = find_tid(python, gil.holder)};
        runtime_set_wait(wait, RUNTIME_WAIT_LOCK, "GIL", gil.futexes.start);
        return;
    }
    const uint64_t object = find_awaited_object(python, chain->frames.items, futex);
    if (python_is_instance(python, object, "_thread.RLock")) {
        const uint64_t owner_field = object + python->layout.object.header_size + PYTHON_WORD;
        runtime_set_wait(wait, RUNTIME_WAIT_LOCK, "threading.RLock", object);
        const uint64_t owner = runtime_word(python->memory, owner_field);
        wait->owner = find_tid(python, owner) ?: find_tid_in_libc(python, owner);
        wait->has_owner_ended = owner && !wait->owner;
    } else if (python_is_instance(python, object, "_queue.SimpleQueue")) {
        runtime_set_wait(wait, RUNTIME_WAIT_IDLE, "queue.SimpleQueue", object);
    } else if (!waits_amid_its_work(chain) && !explain_idle(chain, wait) &&
               !explain_join(python, chain, wait) &&
               python_has_type(python, object, "_thread.lock")) {
        runtime_set_wait(wait, RUNTIME_WAIT_LOCK, "threading.Lock", object);
        wait->owner = infer_owner(python, object);
        wait->is_owner_inferred = wait->owner;
    }
}

void python_explain_wait(struct runtime *runtime, const struct thread_snapshot *thread,
                         const struct task_position *position, struct runtime_wait *wait)
{
    struct python *python = runtime->state;
    const struct syscall *call = syscall_find(syscall_id(position->number, false));
    const uint32_t command = (uint32_t)position->arguments[1] & (uint32_t)FUTEX_CMD_MASK;
    struct python_state state;
    struct python_chain chain = {0};
    const bool is_futex =
        syscall_is(call, "futex") && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET);
    const bool is_selector = strstr(call->name ?: "", "poll") || strstr(call->name ?: "", "select");
    if (position->in_call && (is_futex || is_selector) &&
        read_chain(python, python_known_thread(python, thread->inner_tid), true, &state, &chain)) {
        wait->has_timeout = is_futex && position->arguments[3];
        if (is_futex)
            explain_futex(python, &state, &chain, position->arguments[0], wait);
        else if (is_in(&chain, 0, (struct function_name){"selectors.py", "select"}))
            explain_idle(&chain, wait);
    }
    vec_free(&chain.frames);
}
