#include "libcore/unwind/runtimes/ruby/thread.h"

#include "libcore/base/field.h"

#define LISTING_PERIOD_NS (20 * MILLISECOND_NS)

enum { WORD = sizeof(uint64_t) };
enum { MAX_THREAD_SIZE = 1024, MAX_LIST_LENGTH = 1 << 16, STATUS_MASK = 3, LISTING_TRIES = 3 };

/* ccan's doubly linked list, whose head is a node too. */
struct list_node {
    uint64_t next, prev;
};

typedef VEC(uint64_t) address_list;

/* Up to 3.3, the thread that has forked keeps the tid that it had in the parent. */
static bool has_forked(struct ruby *ruby, uint64_t thread)
{
    const struct ruby_layout *layout = ruby->layout;
    return runtime_word(ruby->memory, ruby->vm + layout->vm.main_thread) == thread &&
           runtime_word(ruby->memory, ruby->vm + layout->vm.fork_gen);
}

static pid_t read_tid(struct ruby *ruby, uint64_t address, const char *bytes)
{
    const struct ruby_layout *layout = ruby->layout;
    const uint64_t nt = layout->thread.nt ? field_number(bytes, layout->thread.nt, WORD) : 0;
    pid_t tid = layout->thread.nt ? 0 : (pid_t)field_number(bytes, layout->thread.tid, WORD);
    if (nt && !runtime_read(ruby->memory, nt + layout->thread.tid, &tid, sizeof tid))
        return 0;
    return tid != ruby->inner_pid && has_forked(ruby, address) ? ruby->inner_pid : tid;
}

bool ruby_read_thread(struct ruby *ruby, uint64_t address, struct ruby_thread *thread)
{
    const struct ruby_layout *layout = ruby->layout;
    char bytes[MAX_THREAD_SIZE];
    if (!runtime_read(ruby->memory, address, bytes, MIN(layout->thread.size, sizeof bytes)) ||
        field_number(bytes, layout->thread.vm, WORD) != ruby->vm)
        return false;
    const uint64_t next_in_queue = field_number(bytes, layout->thread.gvl_node, WORD);
    *thread = (struct ruby_thread){
        .address = address,
        .ractor = field_number(bytes, layout->thread.ractor, WORD),
        .ec = field_number(bytes, layout->thread.ec, WORD),
        .name = field_number(bytes, layout->thread.name, WORD),
        .locking_mutex = field_number(bytes, layout->thread.locking_mutex, WORD),
        .tid = read_tid(ruby, address, bytes),
        .status = bytes[layout->thread.status] & STATUS_MASK,
        .is_in_gvl_queue = next_in_queue && next_in_queue != address + layout->thread.gvl_node &&
                           !(layout->thread.unblock_func &&
                             field_number(bytes, layout->thread.unblock_func, WORD))};
    return thread->status != layout->status.killed;
}

/* Adds the structures that have a node at `offset`. False if the list changed meanwhile. */
static bool read_list(struct ruby *ruby, uint64_t head, uint32_t offset, address_list *out)
{
    struct list_node node;
    if (!runtime_read(ruby->memory, head, &node, sizeof node))
        return false;
    for (uint64_t previous = head; node.next != head;) {
        const uint64_t address = node.next;
        if (out->count == MAX_LIST_LENGTH ||
            !runtime_read(ruby->memory, address, &node, sizeof node) || node.prev != previous)
            return false;
        vec_push(out, address - offset);
        previous = address;
    }
    return true;
}

static bool list_threads(struct ruby *ruby)
{
    const struct ruby_layout *layout = ruby->layout;
    AUTO_VEC address_list ractors = {0};
    AUTO_VEC address_list threads = {0};
    bool is_whole = read_list(ruby, ruby->vm + layout->vm.ractors, layout->ractor.node, &ractors);
    vec_each (ractor, &ractors)
        is_whole &=
            read_list(ruby, *ractor + layout->ractor.threads, layout->thread.node, &threads);
    map_free(&ruby->threads);
    vec_each (address, &threads) {
        struct ruby_thread thread;
        if (ruby_read_thread(ruby, *address, &thread))
            map_put(&ruby->threads, (uint64_t)thread.tid)->number = *address;
    }
    ruby->listed_ns = clock_now_ns();
    return is_whole;
}

/* Ruby reuses native threads, so what is known has to be checked each time. */
static bool read_known_thread(struct ruby *ruby, pid_t tid)
{
    const union map_value *known = map_find(&ruby->threads, (uint64_t)tid);
    return known && ruby_read_thread(ruby, known->number, &ruby->thread) && ruby->thread.tid == tid;
}

static bool is_worth_listing(const struct ruby *ruby, const struct captured_stack *native)
{
    return runtime_is_on_stack(ruby->runtime, native) ||
           (captured_stack_is_cut(native) && clock_now_ns() >= ruby->listed_ns + LISTING_PERIOD_NS);
}

static bool search(struct ruby *ruby, pid_t tid)
{
    for (int tries = 0; tries < LISTING_TRIES; tries++) {
        const bool is_whole = list_threads(ruby);
        if (read_known_thread(ruby, tid))
            return true;
        if (is_whole)
            break;
    }
    return false;
}

const struct ruby_thread *ruby_find_thread(struct ruby *ruby, pid_t inner_tid,
                                           const struct captured_stack *native)
{
    if (ruby->thread_generation != ruby->memory->generation || ruby->thread.tid != inner_tid) {
        ruby->thread_generation = ruby->memory->generation;
        if (!read_known_thread(ruby, inner_tid) &&
            !((!native || is_worth_listing(ruby, native)) && search(ruby, inner_tid)))
            ruby->thread = (struct ruby_thread){.tid = inner_tid};
    }
    return ruby->thread.address && inner_tid ? &ruby->thread : NULL;
}

const struct ruby_thread *ruby_take_copied_thread(struct ruby *ruby, uint64_t address)
{
    ruby->thread_generation = ruby->memory->generation;
    ruby->thread = (struct ruby_thread){0};
    return ruby_read_thread(ruby, address, &ruby->thread) ? &ruby->thread : NULL;
}

uint64_t ruby_gvl_owner(struct ruby *ruby, const struct ruby_thread *thread)
{
    return runtime_word(ruby->memory, thread->ractor + ruby->layout->ractor.gvl_owner);
}

/* One that comes back from I/O is in the queue before its status says that it can run. */
bool ruby_awaits_gvl(const struct ruby *ruby, const struct ruby_thread *thread)
{
    return thread->is_in_gvl_queue || thread->status == ruby->layout->status.runnable;
}
