#include "libcore/unwind/runtimes/java/waits.h"

#include <fnmatch.h>

#include "libcore/base/text.h"
#include "libcore/unwind/runtimes/java/jvm.h"
#include "libcore/unwind/runtimes/java/methods.h"

/* The bits of a Thread's status, which are those of JVM TI. */
enum {
    STATUS_WITH_TIMEOUT = 0x20,
    STATUS_SLEEPING = 0x40,
    STATUS_IN_OBJECT_WAIT = 0x100,
    STATUS_PARKED = 0x200,
    STATUS_BLOCKED_ON_MONITOR = 0x400,
};

static bool is_in(const struct wait_context *context, const char *pattern)
{
    for (size_t i = 0; i < WAIT_CONTEXT_DEPTH && context->functions[i]; i++)
        if (fnmatch(pattern, context->functions[i], 0) == 0)
            return true;
    return false;
}

/* A virtual thread has a tid only while it is mounted. */
static pid_t tid_of_object(struct jvm *jvm, uint64_t thread)
{
    const uint64_t platform_thread = object_get(jvm, thread, VIRTUAL_THREAD_CARRIER) ?: thread;
    return jvm_thread_tid(jvm, object_get(jvm, platform_thread, THREAD_EETOP));
}

/* With lightweight locking, each thread has a short stack of the objects that it has locked. */
static bool has_on_lock_stack(const struct jvm *jvm, uint64_t thread, uint64_t object)
{
    enum { CAPACITY = 8 };
    const struct vm_structs *structs = &jvm->structs;
    const uint64_t stack = thread + structs->thread.lock_stack;
    const uint64_t top = thread + jvm_u4(jvm, stack + structs->thread.lock_stack_top);
    uint64_t slot = stack + structs->thread.lock_stack_base;
    for (size_t i = 0; object && i < CAPACITY && slot < top; i++, slot += sizeof object)
        if (jvm_word(jvm, slot) == object)
            return true;
    return false;
}

static bool has_on_stack(const struct jvm *jvm, uint64_t thread, uint64_t address)
{
    const uint64_t base = jvm_word(jvm, thread + jvm->structs.thread.stack_base);
    return address < base &&
           base - address <= jvm_word(jvm, thread + jvm->structs.thread.stack_size);
}

/*
 * The owner is a JavaThread, or in Java 25 a thread's id. One that took the lock before it was
 * contended does not know of the monitor. It is then found by the lock's record on its stack.
 */
static bool owns_monitor(const struct jvm *jvm, uint64_t thread, uint64_t monitor, uint64_t object)
{
    enum { ANONYMOUS_OWNER = 1 };
    const struct vm_structs *structs = &jvm->structs;
    const uint64_t owner = jvm_word(jvm, monitor + structs->monitor.owner);
    if (owner == ANONYMOUS_OWNER && structs->thread.lock_stack)
        return has_on_lock_stack(jvm, thread, object) ||
               (structs->monitor.stack_locker &&
                has_on_stack(jvm, thread, jvm_word(jvm, monitor + structs->monitor.stack_locker)));
    if (structs->thread.monitor_owner_id)
        return owner && owner == jvm_word(jvm, thread + structs->thread.monitor_owner_id);
    return owner == thread || has_on_stack(jvm, thread, owner);
}

static void explain_monitor(struct jvm *jvm, uint64_t monitor, struct runtime_wait *wait)
{
    const uint64_t object = object_of_handle(jvm, monitor + jvm->structs.monitor.object);
    AUTO_BUFFER struct buffer name = {0};
    if (class_add_name(jvm, object_class(jvm, object), &name))
        buffer_add_char(&name, ' ');
    buffer_add_text(&name, "monitor");
    text_copy(wait->object, sizeof wait->object, buffer_text(&name));
    wait->kind = RUNTIME_WAIT_LOCK;
    wait->address = object ?: monitor;
    AUTO_VEC address_list threads = {0};
    jvm_threads_list(jvm, MAX_JAVA_THREADS, &threads);
    const uint64_t *owner = vec_find(thread, &threads, owns_monitor(jvm, *thread, monitor, object));
    wait->owner = owner ? jvm_thread_tid(jvm, *owner) : 0;
}

/* Thread.join waits on the other thread's object. */
static void explain_object_wait(struct jvm *jvm, const struct wait_context *context,
                                uint64_t monitor, struct runtime_wait *wait)
{
    const bool joins = is_in(context, "java.lang.Thread.join");
    wait->kind = joins ? RUNTIME_WAIT_JOIN : RUNTIME_WAIT_IDLE;
    wait->address = object_of_handle(jvm, monitor + jvm->structs.monitor.object);
    wait->owner = joins ? tid_of_object(jvm, wait->address) : 0;
    text_copy(wait->object, sizeof wait->object, joins ? "java.lang.Thread" : "Object.wait");
}

/*
 * The lock of a Condition that has been signalled for this thread, or 0. A signal does not wake the
 * thread. It only moves it to the lock's queue, and the Condition stays its blocker.
 */
static uint64_t find_lock_to_retake(struct jvm *jvm, uint64_t condition, uint64_t thread)
{
    enum { MAX_QUEUE_LENGTH = 4096 };
    uint64_t lock = object_get(jvm, condition, CONDITION_SYNCHRONIZER);
    const bool is_long = !lock;
    lock = lock ?: object_get(jvm, condition, LONG_CONDITION_SYNCHRONIZER);
    const enum java_field waiter = is_long                      ? LONG_NODE_WAITER
                                   : jvm->structs.version >= 17 ? NODE_WAITER
                                                                : NODE_THREAD;
    uint64_t node = object_get(jvm, lock, is_long ? LONG_SYNCHRONIZER_TAIL : SYNCHRONIZER_TAIL);
    for (size_t i = 0; node && i < MAX_QUEUE_LENGTH; i++) {
        if (object_get(jvm, node, waiter) == thread)
            return lock;
        node = object_get(jvm, node, is_long ? LONG_NODE_PREVIOUS : NODE_PREVIOUS);
    }
    return 0;
}

/*
 * A parked thread names a blocker, which is mostly of an inner class of what it waits for. A future
 * or a semaphore is left unknown, since what it waits for may never come. So is room in a queue.
 */
static void explain_park(struct jvm *jvm, const struct wait_context *context, uint64_t blocker,
                         struct runtime_wait *wait)
{
    static const struct {
        const char *pattern;
        enum runtime_wait_kind kind;
    } blockers[] = {
        {"java.util.concurrent.locks.*$ConditionObject", RUNTIME_WAIT_IDLE},
        {"java.util.concurrent.locks.*Lock*", RUNTIME_WAIT_LOCK},
        {"java.util.concurrent.*Queue*", RUNTIME_WAIT_IDLE},
        {"java.util.concurrent.ForkJoinPool", RUNTIME_WAIT_IDLE},
        {"java.util.concurrent.CountDownLatch$*", RUNTIME_WAIT_IDLE},
    };
    AUTO_BUFFER struct buffer name = {0};
    if (!class_add_name(jvm, object_class(jvm, blocker), &name))
        return;
    const uint64_t owner = object_get(jvm, blocker, SYNCHRONIZER_OWNER);
    wait->kind = owner ? RUNTIME_WAIT_LOCK : RUNTIME_WAIT_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(blockers) && !wait->kind; i++)
        if (fnmatch(blockers[i].pattern, buffer_text(&name), 0) == 0)
            wait->kind = blockers[i].kind;
    if (wait->kind == RUNTIME_WAIT_IDLE && is_in(context, "java.util.concurrent.*.put*"))
        wait->kind = RUNTIME_WAIT_UNKNOWN;
    char *inner = strrchr(buffer_text(&name), '$');
    if (inner && fnmatch("$*Sync", inner, 0) == 0)
        *inner = '\0';
    text_copy(wait->object, sizeof wait->object, name.data);
    wait->address = blocker;
    wait->owner = tid_of_object(jvm, owner);
    wait->has_owner_ended = object_has(jvm, owner, THREAD_EETOP) &&
                            !object_get(jvm, owner, THREAD_EETOP) &&
                            !object_has(jvm, owner, VIRTUAL_THREAD_CARRIER);
}

/* These wait for work, inside the VM or without a blocker. */
static bool is_in_service_loop(const struct wait_context *context)
{
    return is_in(context, "java.lang.ref.Reference.waitForReferencePendingList") ||
           is_in(context, "java.lang.VirtualThread.takeVirtualThreadListToUnblock") ||
           is_in(context, "java.util.concurrent.DelayScheduler.loop");
}

void jvm_explain_wait(struct jvm *jvm, const struct wait_context *context,
                      struct runtime_wait *wait)
{
    const struct vm_structs *structs = &jvm->structs;
    const uint64_t thread = jvm_find_java_thread(jvm, context->tid);
    const uint64_t object = jvm_thread_object(jvm, thread);
    const uint64_t status =
        structs->version >= 21
            ? object_get(jvm, object_get(jvm, object, THREAD_HOLDER), HOLDER_STATUS)
            : object_get(jvm, object, THREAD_STATUS);
    const uint64_t pending = thread ? jvm_word(jvm, thread + structs->thread.pending_monitor) : 0;
    const uint64_t waiting = thread ? jvm_word(jvm, thread + structs->thread.waiting_monitor) : 0;
    const uint64_t current = jvm_mounted_thread(jvm, thread) ?: object;
    const uint64_t blocker = object_get(jvm, current, THREAD_PARK_BLOCKER);
    const uint64_t retaken = find_lock_to_retake(jvm, blocker, current);
    wait->has_timeout = status & STATUS_WITH_TIMEOUT && !retaken;
    /* A thread that has been notified has to get the monitor again before its wait returns. */
    if (pending || (waiting && status & STATUS_BLOCKED_ON_MONITOR))
        explain_monitor(jvm, pending ?: waiting, wait);
    else if (waiting && status & STATUS_IN_OBJECT_WAIT)
        explain_object_wait(jvm, context, waiting, wait);
    else if (status & STATUS_PARKED && is_in(context, "java.lang.Thread.join"))
        wait->kind = RUNTIME_WAIT_JOIN;
    else if (context->role != ROLE_PROGRAM || is_in_service_loop(context) ||
             status & STATUS_SLEEPING || (status & STATUS_PARKED && !blocker && wait->has_timeout))
        wait->kind = RUNTIME_WAIT_IDLE;
    else if (status & STATUS_PARKED && blocker)
        explain_park(jvm, context, retaken ?: blocker, wait);
}

void jvm_explain_running(struct jvm *jvm, pid_t tid, struct runtime_wait *wait)
{
    const uint64_t thread = jvm_find_java_thread(jvm, tid);
    const uint64_t pending =
        thread ? jvm_word(jvm, thread + jvm->structs.thread.pending_monitor) : 0;
    if (pending)
        explain_monitor(jvm, pending, wait);
    /* It has just got the monitor. */
    if (wait->owner == tid)
        *wait = (struct runtime_wait){0};
}
