#include "libcore/instruments/heap/saved_registers.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

#include "libcore/base/map.h"
#include "libcore/instruments/heap/bpf/registers_wire.h"
#include "libcore/linux/bpf/object.h"
#include "libcore/linux/proc/procfs.h"

/* The compiled program, which the build embeds. */
extern const unsigned char registers_bpf_object[];
extern const size_t registers_bpf_object_size;

struct saved_registers {
    struct bpf_object *object;
    struct bpf_link *iterator;
    struct buffer listing;
    struct map offset_by_tid;
};

struct saved_registers *saved_registers_open(pid_t pid)
{
    if (!bpf_programs_are_allowed(&(struct error){0}))
        return NULL;
    const struct wire_process wanted = {.pid = (__u32)pid, .namespace = proc_pid_namespace()};
    struct bpf_object *object = bpf_object_of(registers_bpf_object, registers_bpf_object_size);
    struct saved_registers *saved = NEW(struct saved_registers, .object = object);
    if (object &&
        !bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"), &wanted,
                                    sizeof wanted) &&
        bpf_object__load(object) == 0 &&
        (saved->iterator =
             bpf_program__attach(bpf_object__find_program_by_name(object, "list_registers"))))
        return saved;
    saved_registers_close(saved);
    return NULL;
}

void saved_registers_close(struct saved_registers *saved)
{
    if (!saved)
        return;
    bpf_link__destroy(saved->iterator);
    bpf_object__close(saved->object);
    buffer_free(&saved->listing);
    map_free(&saved->offset_by_tid);
    free(saved);
}

void saved_registers_update(struct saved_registers *saved)
{
    enum { STEP = 1 << 16 };
    struct buffer *listing = &saved->listing;
    AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(saved->iterator));
    listing->size = 0;
    for (ssize_t size; (size = read(fd, buffer_reserve(listing, STEP), STEP)) > 0;)
        listing->size += (size_t)size;
    map_free(&saved->offset_by_tid);
    struct wire_thread_registers thread;
    for (size_t at = 0; at + sizeof thread <= listing->size; at += sizeof thread) {
        memcpy(&thread, listing->data + at, sizeof thread);
        map_put(&saved->offset_by_tid, thread.tid)->number = at;
    }
}

bool saved_registers_append(const struct saved_registers *saved, pid_t tid, struct buffer *out)
{
    const size_t first = offsetof(struct wire_thread_registers, general);
    const union map_value *at = map_find(&saved->offset_by_tid, (uint64_t)tid);
    if (at)
        buffer_add(out, saved->listing.data + at->number + first,
                   sizeof(struct wire_thread_registers) - first);
    return at;
}
