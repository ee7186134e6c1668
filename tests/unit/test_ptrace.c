/* The rest of a transfer, timeouts, and the evidence for a stop, on calls that are made up. */

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "libcore/linux/ptrace/stop_evidence.h"
#include "libcore/linux/ptrace/timeout.h"
#include "libcore/linux/ptrace/transfer.h"
#include "libcore/linux/ptrace/wakeup.h"
#include "tests/unit/unit.h"

static bool read_own_memory(UNUSED void *context, uint64_t address, void *out, size_t size)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return address && memcpy(out, (const void *)(uintptr_t)address, size);
}

enum { STACK_POINTER = 0x7000 };

#define AT(pointer) ((uint64_t)(uintptr_t)(pointer))
#define CALL(name, open_file, ...)                                                                 \
    (&(struct call_context){                                                                       \
        {{SYS_##name}, {__VA_ARGS__}}, open_file, {read_own_memory}, STACK_POINTER})
#define OPEN(...) ((struct open_file){.low_water = 1, .type = __VA_ARGS__})

/* Cuts each step at random, as signals would. Every byte has to be moved once, and in order. */
TEST(steps_cover_the_rest_of_any_vector)
{
    static char bytes[4096];
    for (int round = 0; round < 2000; round++) {
        struct iovec parts[8];
        char *expected[sizeof bytes] = {0};
        const size_t count = 1 + random_below(COUNT_OF(parts));
        size_t total = 0;
        for (size_t i = 0; i < count; i++) {
            parts[i] =
                (struct iovec){bytes + random_below(2048), random_below(4) * random_below(99)};
            for (size_t j = 0; j < parts[i].iov_len; j++)
                expected[total++] = (char *)parts[i].iov_base + j;
        }
        const struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
        const struct call_context *contexts[] = {
            CALL(writev, OPEN(FILE_PIPE), 7, AT(parts), count),
            CALL(sendmsg, OPEN(FILE_STREAM_SOCKET), 7, AT(&message), MSG_NOSIGNAL | MSG_ZEROCOPY),
            CALL(recvmsg, OPEN(FILE_STREAM_SOCKET), 7, AT(&message), MSG_WAITALL),
        };
        const size_t which = random_below(3);
        uint64_t done = total ? 1 + random_below(total) : 0;
        for (struct transfer_step step; transfer_plan_rest(contexts[which], done, &step);) {
            const uint64_t *arguments = step.call.arguments;
            struct {
                struct iovec part;
                struct msghdr message;
            } own;
            memcpy(&own, step.scratch, sizeof own);
            assert_true(step.call.id.number == contexts[which]->call.id.number &&
                        arguments[0] == 7);
            assert_true(step.scratch_address + step.scratch_size <= STACK_POINTER - 128);
            assert_true(own.message.msg_iovlen == 1 &&
                        AT(own.message.msg_iov) == step.scratch_address);
            assert_int_equal(arguments[1], step.scratch_address + (which ? sizeof own.part : 0));
            assert_int_equal(arguments[2], ((uint64_t[]){1, MSG_NOSIGNAL, MSG_WAITALL}[which]));
            assert_true(step.size && step.size == own.part.iov_len && done + step.size <= total);
            for (size_t i = 0; i < step.size; i++)
                assert_ptr_equal((char *)own.part.iov_base + i, expected[done + i]);
            done += 1 + random_below(step.size);
        }
        assert_int_equal(done, total);
    }
}

static uint64_t rest_size(const struct call_context *context, uint64_t done)
{
    struct transfer_step step;
    return transfer_plan_rest(context, done, &step) ? step.size : 0;
}

TEST(a_result_that_may_be_short_by_itself_is_left)
{
    const struct open_file stream = OPEN(FILE_STREAM_SOCKET);
    struct open_file marked = stream;
    marked.low_water = 50;
    assert_int_equal(rest_size(CALL(write, stream, 1, 1, 100), 40), 60);
    assert_int_equal(rest_size(CALL(write, OPEN(FILE_PIPE, .is_nonblocking = true), 1, 1, 100), 40),
                     0);
    assert_int_equal(rest_size(CALL(write, OPEN(FILE_REGULAR), 1, 1, 100), 40), 0);
    assert_int_equal(
        rest_size(CALL(write, OPEN(FILE_STREAM_SOCKET, .has_failed = true), 1, 1, 100), 40), 0);
    assert_int_equal(rest_size(CALL(sendto, stream, 1, 1, 100, MSG_DONTWAIT), 40), 0);
    assert_int_equal(rest_size(CALL(read, stream, 1, 1, 100), 40), 0);
    assert_int_equal(rest_size(CALL(read, OPEN(FILE_PIPE), 1, 1, 100), 40), 0);
    assert_int_equal(rest_size(CALL(read, marked, 1, 1, 100), 40), 10);
    assert_int_equal(rest_size(CALL(read, marked, 1, 1, 45), 40), 5);
    assert_int_equal(
        rest_size(CALL(read, OPEN(FILE_MEMORY_DEVICE, .is_nonblocking = true), 1, 1, 100), 40), 60);
    assert_int_equal(
        rest_size(CALL(recvfrom, OPEN(FILE_MESSAGE_SOCKET), 1, 1, 100, MSG_WAITALL), 40), 0);
    assert_int_equal(rest_size(CALL(sendfile, OPEN(FILE_PIPE), 1, 2, 0, 100), 40), 0);
    assert_int_equal(rest_size(CALL(copy_file_range, OPEN(FILE_REGULAR), 1, 0, 2, 0, 100), 40), 60);
    assert_int_equal(rest_size(CALL(io_getevents, OPEN(FILE_OTHER), 1, 5, 9, 1), 2), 3);
    assert_int_equal(rest_size(CALL(write, stream, 1, 1, UINT32_MAX), 0x7ffff000), 0);

    /* Descriptors might come with the rest. */
    struct iovec part = {&part, 100};
    const struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &part};
    assert_int_equal(rest_size(CALL(recvmsg, stream, 1, AT(&message), MSG_WAITALL), 40), 60);
    assert_int_equal(rest_size(CALL(recvmsg, OPEN(FILE_STREAM_SOCKET, .is_unix = true), 1,
                                    AT(&message), MSG_WAITALL),
                               40),
                     0);
}

TEST(timeouts_have_their_lengths_and_results)
{
    const struct open_file none = OPEN(FILE_OTHER);
    const struct timespec time = {2, 5};
    struct timeout timeout = timeout_of_call(CALL(epoll_pwait, none, 3, 0, 1, 250), false);
    assert_true(timeout.duration_ns == 250 * MILLISECOND_NS && timeout.result == 0);
    timeout = timeout_of_call(CALL(semtimedop, none, 3, 0, 1, AT(&time)), false);
    assert_true(timeout.duration_ns == 2 * SECOND_NS + 5 && timeout.result == -EAGAIN);
    timeout =
        timeout_of_call(CALL(connect, OPEN(FILE_STREAM_SOCKET, .send_timeout_ns = 9), 3), false);
    assert_true(timeout.duration_ns == 9 && timeout.result == -EINPROGRESS);
    assert_int_equal(timeout_of_call(CALL(ioctl, none, 3), false).duration_ns, TIMEOUT_UNKNOWN);

    /* With VMIN, VTIME counts from the first byte. */
    const struct call_context *typing = CALL(read, OPEN(FILE_TERMINAL, .receive_timeout_ns = 7), 0);
    assert_int_equal(timeout_of_call(typing, false).duration_ns, 0);
    assert_int_equal(timeout_of_call(typing, true).duration_ns, 7);
}

TEST(only_known_calls_are_harmless_to_wake)
{
    const struct open_file none = OPEN(FILE_OTHER), pipe = OPEN(FILE_PIPE);
    const struct open_file stream = OPEN(FILE_STREAM_SOCKET);
    const struct {
        const struct call_context *context;
        enum wakeup_effect effect;
    } cases[] = {
        {CALL(futex, none, 0), WAKEUP_UNNOTICED},
        {CALL(read, pipe, 0, 1, 1 << 20), WAKEUP_UNNOTICED},
        {CALL(write, pipe, 0, 1, 4096), WAKEUP_UNNOTICED},
        {CALL(write, pipe, 0, 1, 4097), WAKEUP_CUTS_TRANSFER},
        {CALL(recvfrom, stream, 0, 1, 100), WAKEUP_UNNOTICED},
        {CALL(recvfrom, stream, 0, 1, 100, MSG_WAITALL), WAKEUP_CUTS_TRANSFER},
        {CALL(accept4, OPEN(FILE_STREAM_SOCKET, .receive_timeout_ns = 1), 0),
         WAKEUP_RESETS_TIMEOUT},
        {CALL(read, OPEN(FILE_STREAM_SOCKET, .receive_timeout_ns = TIMEOUT_UNKNOWN), 0),
         WAKEUP_UNKNOWN},
        {CALL(epoll_pwait, none, 0, 1, 1, UINT32_MAX), WAKEUP_FAILS},
        {CALL(epoll_pwait, none, 0, 1, 1, 3000), WAKEUP_RESETS_TIMEOUT},
        {CALL(rt_sigtimedwait, none, 1), WAKEUP_FAILS},
        {CALL(read, OPEN(FILE_REGULAR), 0, 1, 100), WAKEUP_UNKNOWN},
        {CALL(ioctl, stream, 0), WAKEUP_UNKNOWN},
        {CALL(openat, none, 0), WAKEUP_UNKNOWN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(wakeup_effect_of_call(cases[i].context), cases[i].effect);
}

static bool look(struct stop_evidence *evidence, struct thread_counters now)
{
    stop_evidence_add(evidence, &now);
    return stop_evidence_is_outside_old_wait(evidence, now.time_ns);
}

/* Wake-ups that find nothing to do are brief, however many there are and whenever we look. */
TEST(spurious_wakeups_are_no_evidence)
{
    struct stop_evidence evidence = {0};
    struct thread_counters now = {.time_ns = SECOND_NS};
    for (int i = 0; i < 10000; i++) {
        const uint64_t wakeups = random_below(4);
        now.time_ns += (int64_t)(1 + random_below(2 * MILLISECOND_NS));
        now.sleeps += wakeups;
        now.schedule.turns += wakeups;
        now.schedule.cpu_ns += wakeups * random_below(20 * MICROSECOND_NS);
        now.is_runnable = random_below(2);
        assert_false(look(&evidence, now));
    }
    now.time_ns += MILLISECOND_NS;
    now.sleeps++;
    now.schedule.turns++;
    now.io_calls++;
    assert_true(look(&evidence, now));
    assert_false(stop_evidence_is_outside_old_wait(&evidence, now.time_ns + 10 * MILLISECOND_NS));
}

TEST(a_thread_that_keeps_its_cpu_is_outside_any_wait_until_it_sleeps)
{
    struct stop_evidence evidence = {0};
    struct thread_counters now = {SECOND_NS, .is_runnable = true, .schedule.turns = 1};
    assert_false(look(&evidence, now));
    now.time_ns += 30 * MICROSECOND_NS;
    assert_false(look(&evidence, now));
    now.time_ns += 30 * MICROSECOND_NS;
    assert_true(look(&evidence, now));

    stop_evidence_note_stop(&evidence, now.time_ns);
    now.time_ns += SECOND_NS;
    now.sleeps++;
    assert_true(look(&evidence, now));
    now.time_ns += SECOND_NS;
    now.sleeps++;
    assert_false(look(&evidence, now));
}

TEST(time_in_the_kernel_counts_until_user_code_runs_again)
{
    struct stop_evidence evidence = {0};
    const struct {
        uint64_t user, system;
        enum cpu_use use;
    } ticks[] = {{0, 0, CPU_USE_UNKNOWN}, {0, 1, CPU_USE_KERNEL}, {1, 1, CPU_USE_USER},
                 {1, 5, CPU_USE_USER},    {1, 6, CPU_USE_KERNEL}, {2, 90, CPU_USE_KERNEL},
                 {3, 91, CPU_USE_USER}};
    for (size_t i = 0; i < COUNT_OF(ticks); i++) {
        look(&evidence, (struct thread_counters){1, .user_ticks = ticks[i].user,
                                                 .system_ticks = ticks[i].system});
        assert_int_equal(evidence.cpu_use, ticks[i].use);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_cover_the_rest_of_any_vector),
        cmocka_unit_test(a_result_that_may_be_short_by_itself_is_left),
        cmocka_unit_test(timeouts_have_their_lengths_and_results),
        cmocka_unit_test(only_known_calls_are_harmless_to_wake),
        cmocka_unit_test(spurious_wakeups_are_no_evidence),
        cmocka_unit_test(a_thread_that_keeps_its_cpu_is_outside_any_wait_until_it_sleeps),
        cmocka_unit_test(time_in_the_kernel_counts_until_user_code_runs_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
