#pragma once

/*
 * Calls that return what they have done so far when their thread is woken as by a signal: large
 * writes, reads that wait for a least amount, batches of messages or of events. This works out the
 * call that does the rest.
 *
 * It is the same call again, since a seccomp filter may allow no other. The target's iovecs are
 * never changed, as other threads may be reading them: the rest of a vector is moved a piece at a
 * time, by an iovec of ours that lies below the stack, where a signal's frame would.
 */

#include "libcore/linux/ptrace/call.h"

struct transfer_step {
    struct call call;
    uint64_t size; /* its result when it is not itself cut short */
    enum {
        TALLY_ADD,     /* its result is added to that of the whole */
        TALLY_LENGTH,  /* or to the msg_len at `length_address` */
        TALLY_REPLACE, /* it does the whole again, as for MSG_PEEK */
        TALLY_NOTHING,
    } tally;
    uint64_t length_address, moved_address; /* the second is the step's own msg_len */
    /* What has to be written to the target first. */
    uint64_t scratch_address;
    size_t scratch_size;
    char scratch[10 * sizeof(uint64_t)];
};

enum direction { DIRECTION_NONE, DIRECTION_IN, DIRECTION_OUT };

/* DIRECTION_NONE for a call that moves no data through a descriptor. */
enum direction transfer_direction(const struct call *call);

/* A quick test that needs no context, and says yes where that would be needed to tell. */
bool transfer_may_be_short(const struct call *call, int64_t result);
/* Whether a call that is waiting may have done a part already. */
bool transfer_may_be_partial(const struct call_context *context);
/* False if the call, left alone, might have returned `done` as well. */
bool transfer_plan_rest(const struct call_context *context, uint64_t done,
                        struct transfer_step *step);
/* The call to make in place of one that has failed with EINTR. */
struct call transfer_plan_retry(const struct call *call);
