#pragma once

/*
 * Pairs each return with its entry, so that it has the call's arguments and elapsed time.
 *
 * Each thread has a stack of open calls. A system call or kernel function is paired with the
 * innermost open call of its probe. A user function is paired by its stack pointer, which is the
 * same at its entry and its exits. A call that leaves by a tail jump stays open until the function
 * that it jumped to returns.
 *
 * A hit above an open call's frame shows that a longjmp or an exception has left that call. A
 * switch to another coroutine looks the same, so the call is not dropped but suspended, under its
 * stack pointer, and is resumed if it returns after all. Each goroutine is paired as if it were a
 * thread.
 */

#include "libcore/instruments/probe/model/call_counts.h"
#include "libcore/instruments/probe/model/probe.h"

/* A hit with its probe and, for a return, the hit of its entry. */
struct paired_hit {
    const struct probe_set *set;
    const struct probe *probe;
    const struct hit *hit;
    const struct hit *entry; /* which has the arguments; NULL if that was not seen */
    bool is_return;
    int64_t time_ns;   /* since 1970 */
    uint64_t stack;    /* its number, or UINT64_MAX */
    bool *has_guessed; /* unless NULL, set when a register is read as a negative int */
};

/* Set `options`, `emit`, `context` and `counts`; zero the rest. */
struct pairing {
    const struct probe_options *options;
    void (*emit)(void *context, const struct paired_hit *paired); /* optional */
    void *context;
    struct call_counts *counts;    /* optional; its functions have to be the probes, in order */
    struct map threads, suspended; /* `suspended` is by process and stack pointer */
    bool has_seen_switch;          /* between stacks that the kernel cannot tell apart */
    size_t busy_threads;           /* how many were left when idle ones were last freed */
};

void pairing_free(struct pairing *pairing);
void pairing_take(struct pairing *pairing, const struct hit *hit, int64_t epoch_offset_ns,
                  uint64_t stack);
