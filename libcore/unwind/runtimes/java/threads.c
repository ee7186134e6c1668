#include "libcore/unwind/runtimes/java/threads.h"

#include <fnmatch.h>

#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"
#include "libcore/unwind/runtimes/java/jvm.h"

void jvm_threads_list(const struct jvm *jvm, size_t limit, address_list *out)
{
    const struct vm_structs *structs = &jvm->structs;
    const uint64_t head = jvm_word(jvm, structs->thread.list);
    if (structs->thread.next) {
        AUTO_MAP struct map seen = {0};
        for (uint64_t thread = head;
             thread && out->count < limit && !map_put(&seen, thread)->number++;
             thread = jvm_word(jvm, thread + structs->thread.next))
            vec_push(out, thread);
        return;
    }
    const uint64_t array = jvm_word(jvm, head + structs->thread.list_threads);
    uint64_t index = jvm_u4(jvm, head + structs->thread.list_length), thread;
    while (index-- && out->count < limit && (thread = jvm_word(jvm, array + index * sizeof thread)))
        vec_push(out, thread);
}

pid_t jvm_thread_tid(const struct jvm *jvm, uint64_t thread)
{
    const uint64_t osthread = thread ? jvm_word(jvm, thread + jvm->structs.thread.osthread) : 0;
    return osthread ? (pid_t)jvm_u4(jvm, osthread + jvm->structs.thread.thread_id) : 0;
}

static struct jvm_thread *record_of(struct jvm_threads *threads, pid_t tid)
{
    union map_value *slot = map_put(&threads->by_tid, (uint32_t)tid);
    return slot->pointer ?: (slot->pointer = alloc_zeroed(1, sizeof(struct jvm_thread)));
}

/* Returns a hash of the threads that it has seen. */
static uint64_t note_newest_threads(struct jvm *jvm, size_t limit)
{
    AUTO_VEC address_list list = {0};
    jvm_threads_list(jvm, limit, &list);
    uint64_t hash = 0;
    vec_each (thread, &list) {
        const pid_t tid = jvm_thread_tid(jvm, *thread);
        record_of(&jvm->threads, tid)->java_thread = *thread;
        hash = hash_mix(hash, (uint64_t)tid);
    }
    return hash;
}

/* An unknown thread is mostly among the newest, or is no JavaThread at all. */
static void find_new_thread(struct jvm *jvm, pid_t tid)
{
    enum { NEWEST = 4, MIN_RECORDS = 4096 };
    struct jvm_threads *threads = &jvm->threads;
    const uint64_t newest = note_newest_threads(jvm, NEWEST);
    if (record_of(threads, tid)->java_thread || newest == threads->newest_at_listing)
        return;
    threads->newest_at_listing = newest;
    const bool drops_ended = threads->by_tid.count > 2 * threads->live_count + MIN_RECORDS;
    if (drops_ended)
        map_free_with(&threads->by_tid, free);
    note_newest_threads(jvm, MAX_JAVA_THREADS);
    if (drops_ended)
        threads->live_count = threads->by_tid.count;
}

uint64_t jvm_find_java_thread(struct jvm *jvm, pid_t tid)
{
    struct jvm_thread *record = record_of(&jvm->threads, tid);
    if (jvm_thread_tid(jvm, record->java_thread) == tid)
        return record->java_thread;
    if (jvm_thread_tid(jvm, record->vm_thread) == tid)
        return 0;
    record->java_thread = record->vm_thread = 0;
    find_new_thread(jvm, tid);
    return record_of(&jvm->threads, tid)->java_thread;
}

uint64_t jvm_thread_object(struct jvm *jvm, uint64_t java_thread)
{
    const uint64_t object = object_of_handle(jvm, java_thread + jvm->structs.thread.thread_obj);
    return java_thread && object_get(jvm, object, THREAD_EETOP) == java_thread ? object : 0;
}

uint64_t jvm_mounted_thread(struct jvm *jvm, uint64_t java_thread)
{
    const uint64_t offset = jvm->structs.thread.vthread;
    const uint64_t object = java_thread && offset ? object_of_handle(jvm, java_thread + offset) : 0;
    return object_has(jvm, object, VIRTUAL_THREAD_CARRIER) ? object : 0;
}

/*
 * No list of the other threads is described. But each was started with its Thread as the argument,
 * which the outermost frames keep. The right word is the one that leads to the thread's own tid.
 */
static uint64_t find_vm_thread(const struct jvm *jvm, const struct thread_snapshot *thread,
                               const struct captured_stack *stack)
{
    enum { OUTERMOST_FRAMES = 6, MAX_WORDS = 256 };
    const uint64_t end = stack->stack_pointers[stack->depth - 1];
    const uint64_t start =
        stack->stack_pointers[stack->depth - MIN(stack->depth, (size_t)OUTERMOST_FRAMES)];
    uint64_t word;
    for (uint64_t at = end - sizeof word; at >= start && end - at < MAX_WORDS * sizeof word;
         at -= sizeof word)
        if (memory_read_word(&thread->memory, thread->registers.abi, at, &word) &&
            word % sizeof word == 0 && jvm_thread_tid(jvm, word) == thread->inner_tid)
            return word;
    return 0;
}

static enum jvm_role role_by_name(const char *name, bool is_java_thread)
{
    static const struct {
        const char *pattern;
        enum jvm_role role;
    } roles[] = {
        {"C[12] CompilerThread*", ROLE_COMPILER},
        {"JVMCI*CompilerThread*", ROLE_COMPILER},
        {"*GC*", ROLE_GC},
        {"G1 *", ROLE_GC},
        {"Gang worker*", ROLE_GC},
        {"CMS *", ROLE_GC},
        {"Concurrent Mark*", ROLE_GC},
        {"Shenandoah*", ROLE_GC},
        {"[XZ][A-Z][a-z][a-z]*", ROLE_GC},
        {"RuntimeWorker*", ROLE_GC},
    };
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (is_java_thread == (roles[i].role == ROLE_COMPILER) &&
            fnmatch(roles[i].pattern, name, 0) == 0)
            return roles[i].role;
    return ROLE_SERVICE;
}

/*
 * Only a NamedThread has a field for its name, and nothing says which threads are such. So a text
 * there is believed only if it is a usual name. The periodic thread's name is a constant.
 */
static void read_vm_thread_name(const struct jvm *jvm, pid_t tid, struct jvm_thread *record)
{
    static const char periodic[] = "VM Periodic Task Thread";
    char name[THREAD_NAME_SIZE];
    if (runtime_read_string(jvm->memory,
                            jvm_word(jvm, record->vm_thread + jvm->structs.thread.name), name,
                            sizeof name) &&
        (role_by_name(name, false) == ROLE_GC || strcmp(name, "VM Thread") == 0))
        text_copy(record->name, sizeof record->name, name);
    else if (proc_read_name(jvm->runtime->pid, tid, name) &&
             strncmp(name, periodic, strlen("VM Periodic Tas")) == 0)
        text_copy(record->name, sizeof record->name, periodic);
}

/* After main() its thread leaves the VM, and comes back under another name only to end it. */
static bool is_main(const struct jvm_thread *record)
{
    return strcmp(record->name, "main") == 0;
}

static void read_java_thread_name(struct jvm *jvm, uint64_t java_thread, struct jvm_thread *record)
{
    const uint64_t string = object_get(jvm, jvm_thread_object(jvm, java_thread), THREAD_NAME);
    AUTO_BUFFER struct buffer name = {0};
    if (!object_add_string(jvm, string, THREAD_NAME_SIZE, &name) ||
        (is_main(record) && strcmp(buffer_text(&name), "DestroyJavaVM") == 0))
        return;
    size_t length = MIN(name.size, sizeof record->name - 1);
    while (length && (buffer_text(&name)[length] & 0xc0) == 0x80)
        length--;
    text_copy(record->name, length + 1, buffer_text(&name));
}

/* Whether the thread's first function, after the C library's, is the VM's or its launcher's. */
static bool is_started_by_vm(const struct jvm *jvm, const struct captured_stack *stack)
{
    enum { MAX_START_UP_FRAMES = 5 };
    if (captured_stack_is_cut(stack))
        return false;
    for (size_t i = 1; i <= MIN(stack->depth, (size_t)MAX_START_UP_FRAMES); i++)
        if (runtime_owns_frame(jvm->runtime, stack->frames[stack->depth - i]))
            return true;
    return false;
}

enum jvm_role jvm_identify_thread(struct jvm *jvm, const struct thread_snapshot *thread,
                                  struct captured_stack *stack)
{
    const pid_t tid = thread->inner_tid;
    const bool is_of_vm = !jvm->walk.has_met_java && is_started_by_vm(jvm, stack);
    struct jvm_thread *record = record_of(&jvm->threads, tid);
    if (thread->moment == MOMENT_NOW || record->named_epoch != jvm->epoch.number) {
        const uint64_t java_thread = jvm_find_java_thread(jvm, tid);
        record = record_of(&jvm->threads, tid);
        if (java_thread) {
            read_java_thread_name(jvm, java_thread, record);
        } else if (!record->vm_thread && !is_main(record)) {
            *record->name = '\0';
            record->vm_thread = is_of_vm ? find_vm_thread(jvm, thread, stack) : 0;
            if (record->vm_thread)
                read_vm_thread_name(jvm, thread->tid, record);
        }
        record->named_epoch = jvm->epoch.number;
    }
    stack->thread_name = *record->name ? record->name : NULL;
    /* A stack that is cut does not show who started the thread. */
    const enum jvm_role role = role_by_name(record->name, record->java_thread);
    return is_of_vm || (!jvm->walk.has_met_java && role != ROLE_SERVICE) ? role : ROLE_PROGRAM;
}
