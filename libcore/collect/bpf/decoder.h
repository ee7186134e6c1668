#pragma once

/* Turns the BPF program's records into events: pairs each exit with its entry, and joins paths. */

#include "libcore/base/buffer.h"
#include "libcore/base/map.h"
#include "libcore/collect/bpf/wire.h"
#include "libcore/data/event.h"

/* Set the first two members and zero the rest. */
struct bpf_decoder {
    struct event_sink sink;
    int64_t epoch_offset_ns; /* from the kernel's monotonic clock to the time since 1970 */
    struct map entries;      /* tid to the entry of the call that it is in */
    struct buffer *spare;
    struct buffer paths[WIRE_OPERANDS];
    uint64_t lost_calls;
};

void bpf_decoder_free(struct bpf_decoder *decoder);
void bpf_decoder_take(struct bpf_decoder *decoder, const void *record, size_t size);
/* Sends whatever part of the program's running count of lost calls is news. */
void bpf_decoder_note_lost(struct bpf_decoder *decoder, uint64_t lost_calls);
