#pragma once

/*
 * Turns the BPF program's records into calls: pairs each exit with its entry, and joins paths.
 *
 * Most calls arrive whole, as one WIRE_CALL when they return. The others send WIRE_ENTRY as they
 * begin, then any registers and copies of memory, and WIRE_EXIT as they end. Those records share a
 * key, under which the entry is kept meanwhile. The ring can drop any record, so an exit without an
 * entry is ignored, and an entry without an exit is overwritten or swept away.
 */

#include "libcore/base/map.h"
#include "libcore/instruments/syscalls/bpf/wire.h"
#include "libcore/instruments/syscalls/tracer.h"
#include "libcore/linux/proc/mounts.h"

/* Set the sink and zero the rest. It lasts as long as the process. */
struct bpf_decoder {
    struct trace_sink sink;
    struct map open_calls; /* by key */
    struct open_call *spare;
    struct {
        struct buffer base, path, endpoints;
    } texts[WIRE_OPERANDS];
    char process_name[WIRE_NAME_SIZE + 1];
    struct mount_cache mounts;
    uint64_t lost_calls;
};

void bpf_decoder_take(void *decoder, const void *record, size_t size);
/* Takes the program's running count of lost calls, and reports any increase. */
void bpf_decoder_note_lost(struct bpf_decoder *decoder, uint64_t lost_calls);
/* The call that a thread is in, without a time or a result: `held`, or else as it was sent. */
bool bpf_decoder_describe(struct bpf_decoder *decoder, pid_t tid, const struct wire_call *held,
                          struct raw_call *call);
/*
 * Forgets the entries of threads that have not been in `busy`, by tid, this time or the last: their
 * exits were lost. All records have to be taken between one sweep and the next.
 */
void bpf_decoder_sweep(struct bpf_decoder *decoder, const struct map *busy);
