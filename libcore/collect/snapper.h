#pragma once

/*
 * Copies a running thread's registers and stack, by stopping it with ptrace for just that long. A
 * helper process does it, so that the thread goes on even if we are stopped or killed meanwhile.
 */

#include <sys/types.h>

#include "libcore/data/registers.h"

/* Zero is one that has not been started. It belongs to one thread. */
struct snapper {
    pid_t helper;
    int socket;
    struct snap_page *page;
};

struct snap {
    struct registers registers;
    struct memory_copy stack; /* valid until the next */
    bool may_have_harmed;     /* the stop may have cut a transfer short */
};

/* Failure leaves its reason in errno: ETIMEDOUT if the thread did not stop soon. */
bool snapper_take(struct snapper *snapper, pid_t tid, struct snap *snap);
void snapper_close(struct snapper *snapper);
