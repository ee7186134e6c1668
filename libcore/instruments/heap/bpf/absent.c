/* Stands in for BPF in a build without it. */

#include "libcore/instruments/heap/saved_registers.h"

struct saved_registers *saved_registers_open(UNUSED pid_t pid)
{
    return NULL;
}

/* There is never one to pass to these. */

void saved_registers_close(UNUSED struct saved_registers *saved)
{
}

void saved_registers_update(UNUSED struct saved_registers *saved)
{
}

bool saved_registers_append(UNUSED const struct saved_registers *saved, UNUSED pid_t tid,
                            UNUSED struct buffer *out)
{
    return false;
}
