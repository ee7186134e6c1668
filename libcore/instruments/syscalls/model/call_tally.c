#include "libcore/instruments/syscalls/model/call_tally.h"

#include <stdlib.h>

#include "libcore/base/alloc.h"

enum { MAX_KINDS = 2 * SYSCALL_NUMBERS };

void call_tally_free(struct call_tally *tally)
{
    map_free_with(&tally->by_id, free);
}

static uint64_t key_of(struct syscall_id id)
{
    return (uint64_t)id.table << 32 | id.number;
}

struct call_totals *call_tally_of(struct call_tally *tally, struct syscall_id id)
{
    /* A program that tries numbers at random must not make us grow: those count as call -1. */
    if (id.number >= SYSCALL_NUMBERS && tally->by_id.count >= MAX_KINDS &&
        !map_find(&tally->by_id, key_of(id)))
        id.number = UINT32_MAX;
    union map_value *slot = map_put(&tally->by_id, key_of(id));
    if (!slot->pointer) {
        struct tally *made = slot->pointer = NEW(struct tally, .name = syscall_name(id));
        made->totals.name = made->name.text;
        made->totals.idles = syscall_find(id)->traits & CALL_IDLES;
    }
    return &((struct tally *)slot->pointer)->totals;
}

void call_tally_add(struct call_tally *tally, const struct raw_call *call)
{
    struct call_totals *sum = call_tally_of(tally, call->id);
    sum->count++;
    if (syscall_errno(call->result))
        sum->failures[errno_slot((unsigned)syscall_errno(call->result))]++;
    if (call->elapsed_ns < 0)
        return;
    const uint64_t elapsed_ns = (uint64_t)call->elapsed_ns;
    const uint64_t wait_ns = (uint64_t)CLAMP(call->wait_ns, 0, call->elapsed_ns);
    sum->latency.buckets[histogram_bucket(elapsed_ns)]++;
    sum->cpu_ns += elapsed_ns - wait_ns;
    sum->wait_ns += wait_ns;
    sum->max_ns = MAX(sum->max_ns, elapsed_ns);
}

void call_totals_merge(struct call_totals *sum, const struct call_totals *more)
{
    sum->count += more->count;
    sum->cpu_ns += more->cpu_ns;
    sum->wait_ns += more->wait_ns;
    sum->max_ns = MAX(sum->max_ns, more->max_ns);
    for (size_t i = 0; i < ERRNO_SLOTS; i++)
        sum->failures[i] += more->failures[i];
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum->latency.buckets[i] += more->latency.buckets[i];
}
