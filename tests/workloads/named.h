#pragma once

/* Keeps a function a frame of its own, under its own name. */
#if __has_attribute(noipa)
#define NAMED __attribute__((noipa))
#else
#define NAMED __attribute__((noinline))
#endif

/* Overwrites the dead stack, where copies of lost pointers linger. */
NAMED __attribute__((unused)) static void wipe_stack(void)
{
    volatile char dead[16384];
    for (unsigned i = 0; i < sizeof dead; i++)
        dead[i] = 0;
}
