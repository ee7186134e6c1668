#include "libcore/linux/ptrace/timeout.h"

#include <errno.h>
#include <linux/io_uring.h>
#include <string.h>

#include "libcore/base/clock.h"
#include "libcore/linux/ptrace/transfer.h"

static const struct timed_call {
    const char *names;
    uint8_t argument;
    bool is_milliseconds; /* otherwise it points to a struct timespec */
    int result;
} timed_calls[] = {
    {" epoll_wait epoll_pwait ", .argument = 3, .is_milliseconds = true},
    {" epoll_pwait2 ", .argument = 3},
    {" rt_sigtimedwait rt_sigtimedwait_time64 ", .argument = 2, .result = -EAGAIN},
    {" semtimedop semtimedop_time64 ", .argument = 3, .result = -EAGAIN},
    {" io_getevents io_pgetevents io_pgetevents_time64 ", .argument = 4},
};

int64_t timeout_read(const struct call_context *context, uint64_t address)
{
    const struct call *call = &context->call;
    const bool is_wide = strstr(syscall_name(call->id).text, "_time64") ||
                         call_is_among(call, " epoll_pwait2 io_uring_enter ");
    const struct abi abi = {.word_size = is_wide ? sizeof(uint64_t) : call_word_size(call)};
    uint64_t seconds, nanoseconds;
    if (!memory_read_word(&context->memory, &abi, address, &seconds) ||
        !memory_read_word(&context->memory, &abi, address + abi.word_size, &nanoseconds))
        return TIMEOUT_UNKNOWN;
    return (int64_t)MIN(seconds, (uint64_t)INT32_MAX) * SECOND_NS + (uint32_t)nanoseconds;
}

static int64_t duration_of(const struct timed_call *timed, const struct call_context *context)
{
    const uint64_t argument = context->call.arguments[timed->argument];
    if (timed->is_milliseconds)
        return MAX((int32_t)argument, 0) * MILLISECOND_NS;
    return argument ? timeout_read(context, argument) : 0;
}

static int64_t duration_of_ring(const struct call_context *context)
{
    /* Newer than some of the headers that we are built with. */
    enum { ABSOLUTE_TIMER = 1 << 5, REGISTERED_ARGUMENT = 1 << 6 };
    const uint64_t flags = context->call.arguments[3];
    struct io_uring_getevents_arg more;
    if (!(flags & IORING_ENTER_EXT_ARG) || flags & ABSOLUTE_TIMER)
        return 0;
    if (flags & REGISTERED_ARGUMENT ||
        !context->memory.read(context->memory.context, context->call.arguments[4], &more,
                              sizeof more))
        return TIMEOUT_UNKNOWN;
    return more.ts ? timeout_read(context, more.ts) : 0;
}

static struct timeout timeout_of_file(const struct call_context *context, bool has_moved_data)
{
    const struct call *call = &context->call;
    const struct open_file *file = &context->file;
    const enum direction direction = transfer_direction(call);
    if (file->type == FILE_TERMINAL && direction == DIRECTION_IN) {
        const bool counts =
            has_moved_data || !file->low_water || file->receive_timeout_ns == TIMEOUT_UNKNOWN;
        return (struct timeout){.duration_ns = counts ? file->receive_timeout_ns : 0,
                                .is_renewed = true};
    }
    if (direction == DIRECTION_IN || call_is_among(call, " accept accept4 "))
        return (struct timeout){.duration_ns = file->receive_timeout_ns,
                                .result = -EAGAIN,
                                .is_renewed = call_is(call, "recvmmsg")};
    if (call_is(call, "connect"))
        return (struct timeout){.duration_ns = file->send_timeout_ns,
                                .result = file->is_unix ? -EAGAIN : -EINPROGRESS};
    /* TCP has one timeout for a whole send. The others have one for each buffer or part. */
    return (struct timeout){
        .duration_ns = direction == DIRECTION_OUT ? file->send_timeout_ns : TIMEOUT_UNKNOWN,
        .result = -EAGAIN,
        .is_renewed = file->is_unix || !call_is_among(call, " write writev sendto sendmsg ")};
}

struct timeout timeout_of_call(const struct call_context *context, bool has_moved_data)
{
    for (const struct timed_call *timed = timed_calls; timed < timed_calls + COUNT_OF(timed_calls);
         timed++)
        if (call_is_among(&context->call, timed->names))
            return (struct timeout){.duration_ns = duration_of(timed, context),
                                    .result = timed->result};
    if (call_is(&context->call, "io_uring_enter"))
        return (struct timeout){.duration_ns = duration_of_ring(context), .result = -ETIME};
    if (call_is_among(&context->call, " semop getrandom "))
        return (struct timeout){0};
    return timeout_of_file(context, has_moved_data);
}
