#include "calls.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile long sink;

void c_descend(int depth)
{
    if (depth)
        goCallback(depth - (depth > 0));
    for (;;)
        pause();
}

static void c_handle(int number)
{
    for (sink = number;;)
        pause();
}

/* Go passes a signal on to the handler that was there before its own. */
__attribute__((constructor)) static void install_handler(void)
{
    signal(SIGSEGV, c_handle);
}

void c_fault(void)
{
    sink = *(const long *)mmap(NULL, sizeof sink, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

__attribute__((noinline)) static void c_left(long rounds)
{
    while (rounds--)
        sink++;
}

__attribute__((noinline)) static void c_right(long rounds)
{
    while (rounds--)
        sink--;
}

void c_choose(int is_right, long rounds)
{
    if (is_right)
        c_right(rounds);
    else
        c_left(rounds);
    sink = 0;
}
