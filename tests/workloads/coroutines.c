/*
 * coroutines MODE: makes known calls on more than one stack, and prints how many it made.
 *
 *   ucontext  run() resumes three coroutines in turn. In each, task() calls step(N) 10 times, which
 *             calls before(), yields, calls after() and returns N. Between rounds run() calls
 * rest(). threads   the same, but each round has a thread of its own raw       the same as the
 * first, by getcontext() and setcontext() handler   interrupted() calls before(), takes a signal on
 * a stack that lies above its own, where handler() calls rest(), and calls after(); 10 times
 */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/workloads/named.h"

#define UNSEEN __attribute__((no_instrument_function))

enum { COROUTINES = 3, STEPS = 10, STACK_SIZE = 1 << 16 };

static ucontext_t scheduler, coroutines[COROUTINES];
static bool is_raw;
static volatile int current, count;

NAMED void before(void)
{
    count++;
}

NAMED void after(void)
{
    count++;
}

NAMED void rest(void)
{
    usleep(1000);
    count++;
}

UNSEEN static void switch_to(ucontext_t *from, const ucontext_t *to)
{
    volatile bool has_left = false;
    if (!is_raw) {
        swapcontext(from, to);
    } else if (getcontext(from) == 0 && !has_left) {
        has_left = true;
        setcontext(to);
    }
}

NAMED int step(int number)
{
    before();
    switch_to(&coroutines[current], &scheduler);
    after();
    return number;
}

NAMED void task(void)
{
    for (int i = 0, first = current * STEPS; i < STEPS; i++)
        step(first + i);
    count++;
}

UNSEEN static void *resume_all(void *unused)
{
    for (current = 0; current < COROUTINES; current++)
        switch_to(&scheduler, &coroutines[current]);
    return unused;
}

NAMED void run(bool has_threads)
{
    for (int i = 0; i < COROUTINES; i++) {
        getcontext(&coroutines[i]);
        coroutines[i].uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE};
        coroutines[i].uc_link = &scheduler;
        makecontext(&coroutines[i], task, 0);
    }
    for (int round = 0; round <= STEPS; round++) {
        pthread_t thread;
        if (!has_threads)
            resume_all(NULL);
        else if (pthread_create(&thread, NULL, resume_all, NULL) == 0)
            pthread_join(thread, NULL);
        rest();
    }
}

NAMED void handler(int signal)
{
    rest();
    count += signal == SIGUSR1;
}

NAMED void interrupted(void)
{
    before();
    raise(SIGUSR1);
    after();
    count++;
}

int main(int argc, char **argv)
{
    char stack[STACK_SIZE];
    const char *mode = argc > 1 ? argv[1] : "";
    is_raw = strcmp(mode, "raw") == 0;
    if (strcmp(mode, "handler") == 0) {
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK},
                  NULL);
        for (int i = 0; i < STEPS; i++)
            interrupted();
    } else {
        run(strcmp(mode, "threads") == 0);
    }
    printf("%d\n", count);
    return 0;
}
