/*
 * farterm SECONDS BYTES_PER_SECOND COMMAND...: an 80x24 terminal at the far end of a link. Like
 * ssh, it queues whatever the command writes, and answers a status request once that has "arrived".
 * After SECONDS it types q. It prints the bytes written, the longest queue and the longest silence.
 */
#include <err.h>
#include <poll.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TICK_MS = 10, MAX_BYTES = 1 << 22 };

static char bytes[MAX_BYTES];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void deliver(int terminal, size_t from, size_t to)
{
    static const char request[] = "\033[5n", answer[] = "\033[0n";
    const size_t length = sizeof request - 1;
    for (size_t end = from + 1; end <= to; end++)
        if (end >= length && memcmp(bytes + end - length, request, length) == 0)
            (void)!write(terminal, answer, sizeof answer - 1);
}

int main(int argc, char **argv)
{
    int terminal;
    if (argc < 4)
        errx(2, "usage: farterm SECONDS BYTES_PER_SECOND COMMAND...");
    const pid_t child =
        forkpty(&terminal, NULL, NULL, &(struct winsize){.ws_row = 24, .ws_col = 80});
    if (child == 0) {
        setenv("TERM", "xterm", 1);
        execvp(argv[3], argv + 3);
        _exit(1);
    }
    mlockall(MCL_CURRENT); /* so that what it measures under memory pressure is the command */

    const double end = now() + strtod(argv[1], NULL), rate = strtod(argv[2], NULL);
    double heard = now(), last = heard, silence = 0, arrived = 0, queue = 0;
    size_t written = 0;
    while (last < end) {
        if (poll(&(struct pollfd){terminal, POLLIN, 0}, 1, TICK_MS) > 0) {
            const ssize_t size = read(terminal, bytes + written, MAX_BYTES - written);
            if (size <= 0)
                errx(1, "the command has ended, or has written too much");
            written += (size_t)size;
            heard = now();
        }
        const double time = now(), could = arrived + (time - last) * rate;
        const double next = could < (double)written ? could : (double)written;
        deliver(terminal, (size_t)arrived, (size_t)next);
        queue = (double)written - next > queue ? (double)written - next : queue;
        silence = time - heard > silence ? time - heard : silence;
        arrived = next;
        last = time;
    }
    printf("written %zu longest_queue %.0f longest_silence_ms %.0f\n", written, queue,
           silence * 1000);
    fflush(stdout);
    (void)!write(terminal, "q", 1);
    while (read(terminal, bytes, MAX_BYTES) > 0)
        continue;
    int status;
    return waitpid(child, &status, 0) < 0 || status != 0;
}
