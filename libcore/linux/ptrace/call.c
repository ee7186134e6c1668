#include "libcore/linux/ptrace/call.h"

#include <linux/net.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "libcore/base/clock.h"
#include "libcore/linux/proc/remote_memory.h"

bool call_is_among(const struct call *call, const char *names)
{
    const char *name = syscall_find(call->id)->name;
    for (const char *found = names; name && (found = strstr(found + 1, name));)
        if (found[-1] == ' ' && found[strlen(name)] == ' ')
            return true;
    return false;
}

/* The call of that name in the same ABI, without arguments. */
static struct call call_named(const struct call *sibling, const char *name)
{
    struct call call = {.id.table = sibling->id.table};
    while (call.id.number < SYSCALL_NUMBERS && !call_is(&call, name))
        call.id.number++;
    return call;
}

bool call_read_word(const struct call_context *context, uint64_t array, size_t index,
                    uint64_t *word)
{
    const struct abi abi = {.word_size = call_word_size(&context->call)};
    return memory_read_word(&context->memory, &abi, array + index * abi.word_size, word);
}

bool call_write_memory(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the address is never used in this process */
    const struct iovec remote = {(void *)(uintptr_t)address, size};
    return process_vm_writev(tid, &(struct iovec){bytes, size}, 1, &remote, 1, 0) == (ssize_t)size;
}

/* socketcall() has the arguments in memory. Only the calls that can wait are of interest. */
static struct call unwrap_socketcall(const struct call_context *context)
{
    static const struct {
        const char *name;
        uint8_t argument_count;
    } calls[] = {
        [SYS_CONNECT] = {"connect", 3},   [SYS_ACCEPT] = {"accept4", 3},
        [SYS_SEND] = {"sendto", 4},       [SYS_RECV] = {"recvfrom", 4},
        [SYS_SENDTO] = {"sendto", 6},     [SYS_RECVFROM] = {"recvfrom", 6},
        [SYS_SENDMSG] = {"sendmsg", 3},   [SYS_RECVMSG] = {"recvmsg", 3},
        [SYS_ACCEPT4] = {"accept4", 4},   [SYS_RECVMMSG] = {"recvmmsg", 5},
        [SYS_SENDMMSG] = {"sendmmsg", 4},
    };
    const struct call *wrapper = &context->call;
    const uint64_t which = wrapper->arguments[0];
    if (which >= COUNT_OF(calls) || !calls[which].name)
        return *wrapper;
    struct call call = call_named(wrapper, calls[which].name);
    for (size_t i = 0; i < calls[which].argument_count; i++)
        if (!call_read_word(context, wrapper->arguments[1], i, &call.arguments[i]))
            return *wrapper;
    return call;
}

/* The one on which the call can wait. Of two, that is the output. */
static int descriptor_of(const struct call *call)
{
    if (call_is_among(call, " splice copy_file_range "))
        return (int)call->arguments[2];
    return syscall_find(call->id)->signature[0] == ARGUMENT_FD ? (int)call->arguments[0] : -1;
}

struct call_context call_read_context(pid_t tid, const struct call *call, struct memory memory)
{
    struct call_context context = {.call = *call, .memory = memory};
    if (call_is(call, "socketcall"))
        context.call = unwrap_socketcall(&context);
    context.file = open_file_read(tid, descriptor_of(&context.call));
    return context;
}

void call_note_result(pid_t tid, const struct call *call, int64_t result)
{
    const uint64_t *arguments = call->arguments;
    const int fd = (int)arguments[0], option = (int)arguments[2];
    if (result < 0 || !call_is_among(call, " setsockopt accept accept4 ") || open_file_can_ask())
        return;
    if (!call_is(call, "setsockopt")) {
        const struct open_file listener = open_file_read(tid, fd);
        if (!listener.is_unix && listener.receive_timeout_ns != TIMEOUT_UNKNOWN)
            open_file_remember(tid, (int)result, &listener);
        return;
    }
    struct remote_window window;
    const struct call_context context = {.call = *call, .memory = memory_of_thread(&window, tid)};
    uint64_t first, second = 0;
    if ((int)arguments[1] != SOL_SOCKET ||
        (option != SO_RCVTIMEO && option != SO_SNDTIMEO && option != SO_RCVLOWAT) ||
        !call_read_word(&context, arguments[3], 0, &first))
        return;
    call_read_word(&context, arguments[3], 1, &second);
    struct open_file file = open_file_read(tid, fd);
    const int64_t timeout_ns =
        (int64_t)MIN(first, (uint64_t)INT32_MAX) * SECOND_NS + (uint32_t)second * MICROSECOND_NS;
    if (option == SO_RCVLOWAT)
        file.low_water = MAX((uint32_t)first, 1U);
    file.receive_timeout_ns = option == SO_RCVTIMEO ? timeout_ns : file.receive_timeout_ns;
    file.send_timeout_ns = option == SO_SNDTIMEO ? timeout_ns : file.send_timeout_ns;
    open_file_remember(tid, fd, &file);
}
