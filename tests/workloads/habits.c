/*
 * habits MODE [AMOUNT]: work whose profile is known.
 *
 *   dividing, locking, extended, converting  a loop that earns one of prof's hints, for AMOUNT ms
 *   multiplying, counting, plain, adding     the same loop, mended
 *   seldom                                   a hot loop, with a division outside of it
 *   phases                                   first_phase and then second_phase, each for AMOUNT ms
 *   faulting                                 touches AMOUNT fresh pages in touch_pages
 *   napping                                  sleeps AMOUNT times in nap
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "tests/workloads/named.h"

enum { STEPS = 100000 };

static volatile long sink = 3;
static volatile double real_sink = 1.0000001;
static long shared;

#define LOOP(name, type, start, result, step)                                                      \
    NAMED static void name(void)                                                                   \
    {                                                                                              \
        type value = (start), other = (start);                                                     \
        for (long i = 1; i < STEPS; i++)                                                           \
            (step);                                                                                \
        (result) = value + other;                                                                  \
    }

LOOP(dividing, unsigned long, sink, sink, value = (value + 123456789012345) / other)
LOOP(multiplying, unsigned long, sink, sink, value = (value + 123456789012345) * other)
LOOP(locking, long, sink, sink, __atomic_fetch_add(&shared, other, __ATOMIC_SEQ_CST))
LOOP(counting, long, sink, sink, sink += other)
LOOP(extended, long double, real_sink, real_sink, value = value * other - other / 2)
LOOP(plain, double, real_sink, real_sink, value = value * other - other / 2)
LOOP(converting, long, sink, sink, value = (long)((double)value * 0.5) + i)
LOOP(adding, long, sink, sink, value = (value >> 1) + i)
LOOP(seldom, unsigned long, 1000 / sink, sink, value = (value + 123456789012345) * other)
LOOP(first_phase, unsigned long, sink, sink, value = (value + 1) * other)
LOOP(second_phase, unsigned long, sink, sink, value = (value + 2) * other)

static void repeat(void (*loop)(void), long milliseconds)
{
    const clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
    while (clock() < end) {
        sink = 3;
        real_sink = 1.0000001;
        loop();
    }
}

NAMED static void touch_pages(long count)
{
    const size_t page = (size_t)getpagesize(), size = (size_t)count * page;
    volatile char *pages =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += page)
        pages[at] = 1;
}

NAMED static void nap(long count)
{
    while (count-- > 0)
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*loop)(void);
    } modes[] = {{"dividing", dividing},     {"multiplying", multiplying}, {"locking", locking},
                 {"counting", counting},     {"extended", extended},       {"plain", plain},
                 {"converting", converting}, {"adding", adding},           {"seldom", seldom},
                 {"phases", first_phase},    {"phases", second_phase}};
    const char *mode = argc > 1 ? argv[1] : "";
    const long amount = argc > 2 ? strtol(argv[2], NULL, 10) : 200;
    printf("ready %d\n", getpid());
    fflush(stdout);
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
        if (strcmp(mode, modes[i].name) == 0)
            repeat(modes[i].loop, amount);
    if (strcmp(mode, "faulting") == 0)
        touch_pages(amount);
    if (strcmp(mode, "napping") == 0)
        nap(amount);
    return 0;
}
