#include "libcore/instruments/heap/saved_registers.h"

#include "libcore/base/map.h"
#include "libcore/instruments/heap/bpf/registers_wire.h"
#include "libcore/linux/bpf/object.h"
#include "libcore/linux/proc/procfs.h"

/* The compiled program, which the build embeds. */
extern const unsigned char registers_bpf_object[];
extern const size_t registers_bpf_object_size;

struct saved_registers {
    struct skeleton programs;
    struct buffer listing;
    struct map offset_by_tid;
};

struct saved_registers *saved_registers_open(pid_t pid)
{
    if (!bpf_programs_are_allowed(&(struct error){0}))
        return NULL;
    const struct wire_process wanted = {.pid = (__u32)pid, .namespace = proc_pid_namespace()};
    const struct map_setup maps[] = {{".rodata", .value = &wanted, .value_size = sizeof wanted},
                                     {0}};
    struct saved_registers *saved = alloc_zeroed(1, sizeof *saved);
    if (skeleton_open(&saved->programs, registers_bpf_object, registers_bpf_object_size) &&
        skeleton_load(&saved->programs, maps) &&
        skeleton_attach(&saved->programs, "list_registers"))
        return saved;
    saved_registers_close(saved);
    return NULL;
}

void saved_registers_close(struct saved_registers *saved)
{
    if (!saved)
        return;
    skeleton_close(&saved->programs);
    buffer_free(&saved->listing);
    map_free(&saved->offset_by_tid);
    free(saved);
}

void saved_registers_update(struct saved_registers *saved)
{
    struct buffer *listing = &saved->listing;
    skeleton_iterate(&saved->programs, listing);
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
