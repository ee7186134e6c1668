#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libcore/preload/malloc/preload.h"

enum { STEP = 4096, WIDEST_GAP = 1 << 20 };

PER_THREAD struct readable readable;

/* The kernel reads the mask before it finds that there is no such operation. */
static bool can_read(uintptr_t address)
{
    return syscall(SYS_rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) == 0 || errno != EFAULT;
}

static uintptr_t extend(uintptr_t end, uintptr_t wanted)
{
    while (end < wanted && can_read(end))
        end += STEP;
    return end;
}

/* A stack that has grown is joined to what is known of it; another one replaces that. */
COLD bool readable_probe(uintptr_t sp, uintptr_t end)
{
    const int saved_errno = errno;
    const uintptr_t start = sp & ~(uintptr_t)(STEP - 1);
    struct readable known = readable;
    if (sp < known.start && known.start - sp < WIDEST_GAP &&
        extend(start, known.start) == known.start)
        known.start = start;
    if (sp < known.start || sp >= known.end)
        known = (struct readable){start, start};
    known.end = extend(known.end, end);
    readable = known;
    errno = saved_errno;
    return end <= known.end;
}
