#include "libcore/linux/perf/record.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "libcore/base/text.h"
#include "libcore/linux/arch.h"
#include "libcore/linux/copy_plan/wire.h"
#include "libcore/linux/proc/maps.h"

/* First in a sample, and last in every other record. */
struct identity {
    int32_t pid, tid;
    uint64_t time_ns, event_id;
};

static size_t identity_offset(const struct perf_event_header *header)
{
    return header->type == PERF_RECORD_SAMPLE ? sizeof *header
                                              : header->size - sizeof(struct identity);
}

size_t perf_record_time_offset(const struct perf_event_header *header)
{
    return identity_offset(header) + offsetof(struct identity, time_ns);
}

/*
 * By the first word after a sample's identity. For BPF's output that has the size of the raw data,
 * and their start. For other samples it is a period or a count of frames, and never so large.
 */
static bool is_copy_piece(uint64_t word)
{
    return word >> 32 == COPY_PERF_MARKER;
}

static void decode_sample(const uint64_t *words, struct perf_record *record)
{
    record->kind = PERF_SAMPLED;
    /* The chain starts with a word that says whose it is. */
    const uint64_t length = *words++;
    record->kernel_stack = words + 1;
    record->kernel_depth = length && *words == (uint64_t)PERF_CONTEXT_KERNEL ? length - 1 : 0;
    words += length;
    const uint64_t abi = *words++;
    if (abi == PERF_SAMPLE_REGS_ABI_NONE)
        return;
    record->registers = arch_registers_from_perf(words, abi == PERF_SAMPLE_REGS_ABI_32);
    words += __builtin_popcountll(arch_perf_register_mask);

    /* The room reserved for the stack, the bytes, and how many of them could be copied. */
    const uint64_t room = *words++;
    record->stack = (struct memory_copy){
        .address = record->registers.values[record->registers.abi->sp],
        .bytes = (const char *)words,
        .size = room ? words[room / sizeof *words] : 0,
    };
}

size_t perf_record_used_size(const struct perf_ring *ring, bool has_period)
{
    const size_t word = sizeof(uint64_t);
    const struct perf_event_header *header = perf_ring_peek(ring);
    size_t at = sizeof *header + sizeof(struct identity);
    if (header->type != PERF_RECORD_SAMPLE || is_copy_piece(perf_ring_word(ring, at)))
        return header->size;
    at += has_period * word;
    at += (1 + perf_ring_word(ring, at)) * word; /* the kernel's frames */
    if (perf_ring_word(ring, at) == PERF_SAMPLE_REGS_ABI_NONE)
        return header->size;
    at += (1 + (size_t)__builtin_popcountll(arch_perf_register_mask)) * word;
    return at + word + perf_ring_word(ring, header->size - word);
}

static void decode_mapping(const void *body, struct perf_record *record, char *path)
{
    const struct {
        uint32_t pid, tid;
        uint64_t address, length, offset;
        uint32_t major, minor;
        uint64_t inode, generation;
        uint32_t protection, flags;
        char path[];
    } *mapping = body;
    text_copy(path, PATH_MAX, mapping->path);
    record->kind = PERF_MAPPED;
    record->region = (struct region){
        .start = mapping->address,
        .end = mapping->address + mapping->length,
        .file_offset = mapping->offset,
        .device = makedev(mapping->major, mapping->minor),
        .inode = mapping->inode,
        .deleted = maps_strip_unless_named(record->tid, mapping->inode, path),
        .path = strcmp(path, "//anon") == 0 ? NULL : path,
        .protection = (mapping->protection & PROT_READ ? PROTECT_READ : 0) |
                      (mapping->protection & PROT_WRITE ? PROTECT_WRITE : 0) |
                      (mapping->protection & PROT_EXEC ? PROTECT_EXECUTE : 0),
        .shared = mapping->flags & MAP_SHARED,
    };
}

static enum perf_record_kind switch_kind(unsigned misc)
{
    if (!(misc & PERF_RECORD_MISC_SWITCH_OUT))
        return PERF_SWITCHED_IN;
    return misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? PERF_PREEMPTED : PERF_BLOCKED;
}

/* The ring is a copy, so that a drain that is under way keeps its own end. */
bool perf_record_follows(struct perf_ring ring, const struct perf_record *sample,
                         enum perf_record_kind kind)
{
    perf_ring_refresh(&ring);
    const size_t size = ring.head - ring.page->data_tail;
    struct perf_event_header header;
    for (size_t at = 0; at < size; at += header.size) {
        const uint64_t first = perf_ring_word(&ring, at);
        memcpy(&header, &first, sizeof header);
        const size_t identity = at + identity_offset(&header);
        const bool is_of_kind =
            header.type == PERF_RECORD_SWITCH || header.type == PERF_RECORD_SWITCH_CPU_WIDE
                ? switch_kind(header.misc) == kind
                : header.type == PERF_RECORD_SAMPLE && kind == PERF_SAMPLED;
        const pid_t tid = (pid_t)(perf_ring_word(&ring, identity) >> 32);
        const uint64_t time_ns =
            perf_ring_word(&ring, identity + offsetof(struct identity, time_ns));
        if ((int64_t)time_ns > sample->time_ns &&
            (header.type == PERF_RECORD_LOST || (is_of_kind && tid == sample->tid)))
            return true;
    }
    /* The kernel tells of a loss only before the next record that fits. */
    return size > ring.data_size / 4 * 3;
}

bool perf_record_decode(const struct perf_event_header *header,
                        const struct perf_event_attr *attributes, struct perf_record *record,
                        char *path)
{
    const void *body = header + 1;
    const int32_t *ids = body;
    const struct identity *identity =
        (const void *)((const char *)header + identity_offset(header));
    const uint64_t *words = (const uint64_t *)(identity + 1);
    /* One that has been reaped has -1. */
    record->pid = identity->tid > 0 ? MAX(identity->pid, 0) : 0;
    record->tid = record->pid ? identity->tid : 0;
    record->event_id = identity->event_id;

    switch (header->type) {
    case PERF_RECORD_SAMPLE:
        if (is_copy_piece(*words)) {
            record->kind = PERF_COPIED;
            record->piece = (const void *)(words + 1);
            return true;
        }
        record->period = attributes->freq ? *words++ : attributes->sample_period;
        decode_sample(words, record);
        return true;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        record->kind = switch_kind(header->misc);
        return record->pid;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->kind = header->type == PERF_RECORD_FORK ? PERF_STARTED : PERF_EXITED;
        record->pid = ids[0];
        record->parent_pid = ids[1];
        record->tid = ids[2];
        record->parent_tid = ids[3];
        return record->pid > 0;
    case PERF_RECORD_COMM: /* pid, tid, name */
        record->kind = header->misc & PERF_RECORD_MISC_COMM_EXEC ? PERF_EXECUTED : PERF_RENAMED;
        record->pid = ids[0];
        record->tid = ids[1];
        record->name = (const char *)&ids[2];
        return record->pid > 0;
    case PERF_RECORD_MMAP2:
        decode_mapping(body, record, path);
        return record->pid;
    case PERF_RECORD_LOST: /* event id, count */
        record->kind = PERF_DROPPED;
        record->dropped = ((const uint64_t *)body)[1];
        return true;
    default:
        record->kind = PERF_THROTTLED;
        return header->type == PERF_RECORD_THROTTLE;
    }
}
