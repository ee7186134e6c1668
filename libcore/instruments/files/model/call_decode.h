#pragma once

/* Decodes a raw system call's arguments and result into a file call. */

#include "libcore/linux/raw_call.h"
#include "libcore/record/file_call.h"

/* Zero is a new one. It is meant to last as long as the process. */
struct call_decoder {
    struct buffer flags, address;
    struct syscall_name name;
    uint64_t device; /* of the last call, if that was a disk's: the caller names it */
};

/* The result borrows from the decoder and the call. Its time is still by clock_now_ns(). */
void call_decode(struct call_decoder *decoder, const struct raw_call *raw, struct file_call *out);

/* Every class that such a call can be of, whatever its files turn out to be. */
unsigned call_possible_classes(struct syscall_id id);
