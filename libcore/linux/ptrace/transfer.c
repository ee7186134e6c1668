#include "libcore/linux/ptrace/transfer.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "libcore/linux/ptrace/timeout.h"

/* The kernel moves no more in one call, give or take the size of a page. */
#define MAX_TRANSFER_BYTES UINT64_C(0x7ffff000)

/* In words, which makes them the same in every ABI: struct msghdr, and struct mmsghdr. */
enum { MESSAGE_VECTOR = 2, MESSAGE_COUNT, MESSAGE_CONTROL, MESSAGE_LENGTH = 7, MESSAGE_WORDS };

enum shape {
    SHAPE_BUFFER,   /* fd, buffer, size */
    SHAPE_VECTOR,   /* fd, iovecs, count */
    SHAPE_MESSAGE,  /* fd, msghdr */
    SHAPE_MESSAGES, /* fd, mmsghdrs, count */
    SHAPE_COPY,     /* between two descriptors */
    SHAPE_RANDOM,   /* buffer, size */
    SHAPE_EVENTS,   /* context, least, most, events */
    SHAPE_RING,     /* fd, to submit, least to complete, flags */
};

static const struct transfer_call {
    const char *names;
    enum shape shape;
    enum direction direction;
    uint8_t size, flags; /* positions of the amount asked for and of MSG_ flags; 0 for none */
} transfer_calls[] = {
    {" read pread64 ", SHAPE_BUFFER, DIRECTION_IN, .size = 2},
    {" write pwrite64 ", SHAPE_BUFFER, DIRECTION_OUT, .size = 2},
    {" recvfrom ", SHAPE_BUFFER, DIRECTION_IN, .size = 2, .flags = 3},
    {" sendto ", SHAPE_BUFFER, DIRECTION_OUT, .size = 2, .flags = 3},
    {" readv preadv preadv2 ", SHAPE_VECTOR, DIRECTION_IN},
    {" writev pwritev pwritev2 ", SHAPE_VECTOR, DIRECTION_OUT},
    {" recvmsg ", SHAPE_MESSAGE, DIRECTION_IN, .flags = 2},
    {" sendmsg ", SHAPE_MESSAGE, DIRECTION_OUT, .flags = 2},
    {" recvmmsg recvmmsg_time64 ", SHAPE_MESSAGES, DIRECTION_IN, .flags = 3},
    {" sendmmsg ", SHAPE_MESSAGES, DIRECTION_OUT, .flags = 3},
    {" sendfile sendfile64 ", SHAPE_COPY, DIRECTION_OUT, .size = 3},
    {" splice copy_file_range ", SHAPE_COPY, DIRECTION_OUT, .size = 4},
    {" getrandom ", SHAPE_RANDOM, .size = 1},
    {" io_getevents io_pgetevents io_pgetevents_time64 ", SHAPE_EVENTS, .size = 1},
    {" io_uring_enter ", SHAPE_RING},
};

static const struct transfer_call *find_transfer(const struct call *call)
{
    for (size_t i = 0; i < COUNT_OF(transfer_calls); i++)
        if (call_is_among(call, transfer_calls[i].names))
            return &transfer_calls[i];
    return NULL;
}

enum direction transfer_direction(const struct call *call)
{
    const struct transfer_call *kind = find_transfer(call);
    return kind ? kind->direction : DIRECTION_NONE;
}

static unsigned flags_of(const struct transfer_call *kind, const struct call *call)
{
    if (call_is_among(call, " preadv2 pwritev2 ") && call->arguments[5] & RWF_NOWAIT)
        return MSG_DONTWAIT;
    return kind->flags ? (unsigned)call->arguments[kind->flags] : 0;
}

static bool ring_waits(const struct call *call)
{
    return call->arguments[3] & IORING_ENTER_GETEVENTS && (uint32_t)call->arguments[2];
}

bool transfer_may_be_short(const struct call *call, int64_t result)
{
    const struct transfer_call *kind = result < 0 ? NULL : find_transfer(call);
    if (!kind)
        return result > 0 && call_is(call, "socketcall");
    if (kind->shape == SHAPE_RING)
        return ring_waits(call);
    return result > 0 && (!kind->size || (uint64_t)result < call->arguments[kind->size]);
}

/* How many bytes a call waits for, at the most. */
static uint64_t goal_bytes(const struct transfer_call *kind, const struct call_context *context)
{
    const struct open_file *file = &context->file;
    const unsigned flags = flags_of(kind, &context->call);
    if (file->type == FILE_MEMORY_DEVICE)
        return MAX_TRANSFER_BYTES;
    if (file->is_nonblocking || flags & MSG_DONTWAIT || file->has_failed)
        return 0;
    const bool is_stream = file->type == FILE_STREAM_SOCKET || file->type == FILE_TERMINAL;
    if (kind->direction == DIRECTION_OUT)
        return is_stream || file->type == FILE_PIPE ? MAX_TRANSFER_BYTES : 0;
    if (!is_stream || flags & (MSG_OOB | MSG_ERRQUEUE))
        return 0;
    return flags & MSG_WAITALL ? MAX_TRANSFER_BYTES : file->low_water;
}

struct piece {
    uint64_t address, size;
};

/* What is left of the iovec that holds the byte at `done`; of size 0 if none does. */
static struct piece rest_of_vector(const struct call_context *context, uint64_t vector,
                                   uint64_t count, uint64_t done)
{
    for (size_t i = 0; i < MIN(count, (uint64_t)IOV_MAX); i++) {
        struct piece piece;
        if (!call_read_word(context, vector, 2 * i, &piece.address) ||
            !call_read_word(context, vector, 2 * i + 1, &piece.size))
            break;
        if (done < piece.size)
            return (struct piece){.address = piece.address + done, .size = piece.size - done};
        done -= piece.size;
    }
    return (struct piece){0};
}

/*
 * A plain receive would throw away descriptors that came with the rest. A program that makes room
 * for them gets short results anyway, since the kernel stops at each message that has some.
 */
static struct piece rest_of_message(const struct transfer_call *kind,
                                    const struct call_context *context, uint64_t message,
                                    uint64_t done)
{
    uint64_t vector, count, control;
    if (!call_read_word(context, message, MESSAGE_VECTOR, &vector) ||
        !call_read_word(context, message, MESSAGE_COUNT, &count) ||
        !call_read_word(context, message, MESSAGE_CONTROL, &control) ||
        (control && context->file.is_unix && kind->direction == DIRECTION_IN))
        return (struct piece){0};
    return rest_of_vector(context, vector, count, done);
}

/* An iovec, and then a struct mmsghdr that has only that. */
static void lay_out_piece(const struct call_context *context, struct piece piece,
                          struct transfer_step *step)
{
    enum { RED_ZONE = 128, ALIGNMENT = 16, IOVEC_WORDS = 2 };
    const size_t word_size = call_word_size(&context->call);
    const uint64_t address = (context->sp - RED_ZONE - sizeof step->scratch) & -(uint64_t)ALIGNMENT;
    const uint64_t words[IOVEC_WORDS + MESSAGE_WORDS] = {piece.address, piece.size,
                                                         [IOVEC_WORDS + MESSAGE_VECTOR] = address,
                                                         [IOVEC_WORDS + MESSAGE_COUNT] = 1};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        memcpy(step->scratch + i * word_size, &words[i], word_size);
    step->scratch_address = address;
    step->scratch_size = COUNT_OF(words) * word_size;
    step->moved_address = address + (IOVEC_WORDS + MESSAGE_LENGTH) * word_size;
}

static bool plan_piece(const struct transfer_call *kind, const struct call_context *context,
                       struct piece piece, uint64_t done, struct transfer_step *step)
{
    /* These belong to the first part alone. Each zero-copy send would be reported apart. */
    const unsigned spent_flags = MSG_FASTOPEN | MSG_ZEROCOPY | MSG_WAITFORONE;
    const struct call *call = &context->call;
    const uint64_t goal = goal_bytes(kind, context);
    const bool is_input = kind->direction == DIRECTION_IN;
    if (!piece.size || done >= goal)
        return false;
    if (is_input && flags_of(kind, call) & MSG_PEEK) {
        *step = (struct transfer_step){.call = *call, .tally = TALLY_REPLACE};
        return true;
    }
    piece.size = MIN(piece.size, goal - done);
    *step = (struct transfer_step){.call = *call, .size = piece.size};
    uint64_t *arguments = step->call.arguments;
    if (kind->shape == SHAPE_BUFFER) {
        arguments[1] = piece.address;
        arguments[2] = piece.size;
    } else {
        lay_out_piece(context, piece, step);
        arguments[1] =
            step->scratch_address + (kind->shape == SHAPE_VECTOR ? 0 : 2 * call_word_size(call));
        arguments[2] = 1;
    }
    if (kind->flags) {
        arguments[kind->flags] = flags_of(kind, call) & ~spent_flags;
        arguments[4] = arguments[5] = 0; /* an address, or a timeout */
    }
    return true;
}

/* recvmmsg() writes back what is left of its timeout, which it checks after each message. */
static bool batch_is_over(const struct call_context *context)
{
    const struct call *call = &context->call;
    return call->arguments[3] & MSG_WAITFORONE ||
           (call->arguments[4] && timeout_read(context, call->arguments[4]) <= 0);
}

/* On a stream, the last message that was counted may itself have been cut short. */
static bool plan_messages(const struct transfer_call *kind, const struct call_context *context,
                          uint64_t done, struct transfer_step *step)
{
    const struct call *call = &context->call;
    const uint64_t word_size = call_word_size(call),
                   count = MIN((uint32_t)call->arguments[2], 1024U);
    const uint64_t last = call->arguments[1] + (done - 1) * MESSAGE_WORDS * word_size;
    uint64_t length;
    if (!call_read_word(context, last, MESSAGE_LENGTH, &length))
        return false;
    length = (uint32_t)length;
    if (plan_piece(kind, context, rest_of_message(kind, context, last, length), length, step) &&
        step->tally == TALLY_ADD) {
        step->tally = TALLY_LENGTH;
        step->length_address = last + MESSAGE_LENGTH * word_size;
        return true;
    }
    if (done >= count || context->file.is_nonblocking || context->file.has_failed ||
        flags_of(kind, call) & MSG_DONTWAIT ||
        (kind->direction == DIRECTION_IN && batch_is_over(context)))
        return false;
    *step = (struct transfer_step){.call = *call, .size = count - done};
    step->call.arguments[1] = last + MESSAGE_WORDS * word_size;
    step->call.arguments[2] = step->size;
    return true;
}

/* The kernel has moved the offsets on. Into a pipe it copies only what fits, and does not wait. */
static bool plan_copy(const struct transfer_call *kind, const struct call_context *context,
                      uint64_t done, struct transfer_step *step)
{
    const struct open_file *output = &context->file;
    const uint64_t total = MIN(context->call.arguments[kind->size], MAX_TRANSFER_BYTES);
    if (done >= total || output->type == FILE_PIPE || output->has_failed ||
        (output->is_nonblocking && output->type != FILE_REGULAR))
        return false;
    *step = (struct transfer_step){.call = context->call, .size = total - done};
    step->call.arguments[kind->size] = step->size;
    /* Once splice() has moved something, it does not wait for its pipe to fill again. */
    if (call_is(&context->call, "splice"))
        step->call.arguments[5] |= SPLICE_F_NONBLOCK;
    return true;
}

/*
 * The completion of a timeout ends a wait on a ring however many were asked for, but only a wait
 * that is under way. Were we to ask for as many again, one in between would be missed for good.
 */
struct call transfer_plan_retry(const struct call *call)
{
    struct call retry = *call;
    if (call_is(call, "io_uring_enter") && ring_waits(call))
        retry.arguments[2] = 1;
    return retry;
}

/* The calls that work on no file. */
static bool plan_other(const struct transfer_call *kind, const struct call_context *context,
                       uint64_t done, struct transfer_step *step)
{
    const struct call *call = &context->call;
    *step = (struct transfer_step){.call = *call};
    uint64_t *arguments = step->call.arguments;
    if (kind->shape == SHAPE_RING) {
        step->tally = TALLY_NOTHING;
        step->call = transfer_plan_retry(call);
        arguments[1] = 0;
        return ring_waits(call) && done == (uint32_t)call->arguments[1];
    }
    const uint64_t total = MIN(call->arguments[kind->size], MAX_TRANSFER_BYTES);
    arguments[kind->size] = step->size = total - done;
    if (kind->shape == SHAPE_RANDOM) {
        arguments[0] += done;
    } else {
        arguments[2] -= done;
        arguments[3] += done * sizeof(struct io_event);
    }
    return done < total;
}

bool transfer_plan_rest(const struct call_context *context, uint64_t done,
                        struct transfer_step *step)
{
    const struct transfer_call *kind = find_transfer(&context->call);
    const uint64_t address = context->call.arguments[1], size = context->call.arguments[2];
    if (!kind || (!done && kind->shape != SHAPE_RING))
        return false;
    switch (kind->shape) {
    case SHAPE_BUFFER:
        return plan_piece(kind, context,
                          (struct piece){.address = address + done, .size = size - MIN(done, size)},
                          done, step);
    case SHAPE_VECTOR:
        return plan_piece(kind, context, rest_of_vector(context, address, size, done), done, step);
    case SHAPE_MESSAGE:
        return plan_piece(kind, context, rest_of_message(kind, context, address, done), done, step);
    case SHAPE_MESSAGES:
        return plan_messages(kind, context, done, step);
    case SHAPE_COPY:
        return plan_copy(kind, context, done, step);
    default:
        return plan_other(kind, context, done, step);
    }
}

bool transfer_may_be_partial(const struct call_context *context)
{
    const struct call *call = &context->call;
    const struct transfer_call *kind = find_transfer(call);
    if (!kind)
        return false;
    switch (kind->shape) {
    case SHAPE_BUFFER:
        /* So small a write to a pipe is done whole or not at all. */
        return MIN(goal_bytes(kind, context), call->arguments[2]) >
               (context->file.type == FILE_PIPE ? PIPE_BUF : 1);
    case SHAPE_VECTOR:
    case SHAPE_MESSAGE:
        return goal_bytes(kind, context) > 1;
    case SHAPE_EVENTS:
        return call->arguments[1] > 1;
    case SHAPE_RING:
        return (uint32_t)call->arguments[1] || (uint32_t)call->arguments[2] > 1;
    default:
        return true;
    }
}
