#pragma once

/*
 * Turns hits into firings, and pairs each return with its entry. User functions are paired by their
 * stack pointers, which also tell when a longjmp or an exception has left one. A switch to another
 * coroutine looks the same, so such calls are kept as suspended, and go on if they return after
 * all. Each goroutine is paired as a thread is.
 */

#include "libcore/instruments/probe/model/call_counts.h"
#include "libcore/instruments/probe/model/probe.h"

/* A probe that has fired. */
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

/* Set the first four and zero the rest. */
struct pairing {
    const struct probe_options *options;
    void (*emit)(void *context, const struct paired_hit *paired); /* optional */
    void *context;
    struct call_counts *counts;    /* optional; its functions have to be the probes, in order */
    struct map threads, suspended; /* the second by process and stack pointer */
    bool has_seen_switch;          /* between stacks that the kernel cannot tell apart */
    size_t busy_threads;           /* when the others were last forgotten */
};

void pairing_free(struct pairing *pairing);
void pairing_take(struct pairing *pairing, const struct hit *hit, int64_t epoch_offset_ns,
                  uint64_t stack);
