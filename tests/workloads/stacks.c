/*
 * stacks: threads whose stacks are hard to unwind, each named after its case and called from
 * thread_main. Prints "ready PID" when all are in place, and runs until it is killed.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "tests/workloads/named.h"

enum { DEPTH = 2000, HUGE_FRAME = 200 << 10 };

static pthread_barrier_t in_place;
static volatile int forever = 1, sink;

NAMED static void block(void)
{
    pthread_barrier_wait(&in_place);
    while (forever)
        pause();
}

NAMED static void spin_on_clock(void)
{
    pthread_barrier_wait(&in_place);
    for (struct timespec now; forever;)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

NAMED static void recurse(int depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        block();
    sink++;
}

NAMED static void deep(void)
{
    recurse(DEPTH);
    sink++;
}

NAMED static void handler(int number)
{
    block();
    sink += number;
}

NAMED static void in_handler(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
    raise(SIGUSR1);
    sink++;
}

NAMED static void with_huge_frame(void (*then)(void))
{
    volatile char bytes[HUGE_FRAME];
    bytes[0] = 0;
    then();
    sink += bytes[0];
}

NAMED static void huge_blocked(void)
{
    with_huge_frame(block);
    sink++;
}

NAMED static void huge_running(void)
{
    with_huge_frame(spin_on_clock);
    sink++;
}

static const struct thread_case {
    const char *name;
    void (*run)(void);
} cases[] = {
    {"deep", deep},
    {"in-handler", in_handler},
    {"huge-blocked", huge_blocked},
    {"huge-running", huge_running},
    {"vdso", spin_on_clock},
};

NAMED static void *thread_main(void *argument)
{
    const struct thread_case *chosen = argument;
    prctl(PR_SET_NAME, chosen->name);
    chosen->run();
    sink++;
    return NULL;
}

int main(void)
{
    const unsigned count = sizeof cases / sizeof *cases;
    pthread_barrier_init(&in_place, NULL, count + 1);
    for (unsigned i = 0; i < count; i++)
        if (pthread_create(&(pthread_t){0}, NULL, thread_main, (void *)&cases[i]) != 0)
            return 1;
    pthread_barrier_wait(&in_place);
    printf("ready %d\n", getpid());
    fflush(stdout);
    while (forever)
        pause();
    return 0;
}
