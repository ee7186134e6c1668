#pragma once

/* Keeps a function a frame of its own, under its own name. */
#if __has_attribute(noipa)
#define NAMED __attribute__((noipa))
#else
#define NAMED __attribute__((noinline))
#endif

NAMED __attribute__((unused)) static void take_arguments(long a, long b, long c, long d, long e,
                                                         long f)
{
    __asm__ volatile("" : : "r"(a | b | c | d | e | f));
}

/* Overwrites where copies of lost pointers linger: the dead stack, and the argument registers,
 * which the next printf would save on it. */
NAMED __attribute__((unused)) static void wipe_stack(void)
{
    volatile char dead[16384];
    for (unsigned i = 0; i < sizeof dead; i++)
        dead[i] = 0;
    take_arguments(0, 0, 0, 0, 0, 0);
}
