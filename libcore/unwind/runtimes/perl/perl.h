#pragma once

/*
 * Perl 5 with threads, as distributions build it.
 *
 * Each thread has its own interpreter. That has a list of stacks of contexts, from `curstackinfo`
 * outwards; a sort, a destructor or a signal handler gets a new stack. A context stands for a sub,
 * an eval or a loop, and has the statement (a COP) that entered it. `curcop` is the current one.
 */

#include "libcore/unwind/runtime.h"
#include "libcore/unwind/runtimes/perl/layout.h"

enum { PERL_ENTRY_FUNCTIONS = 4 };

/* The `state` of the runtime. */
struct perl {
    const struct perl_layout *layout;
    uint64_t curinterp; /* the variable that points to the first interpreter */
    struct range runops;
    struct range entry_functions[PERL_ENTRY_FUNCTIONS]; /* by which C code calls Perl's */
    struct map threads;                                 /* by tid: struct perl_thread */
    struct map frames;                                  /* see statements.h */
};

struct perl_thread {
    uint64_t interpreter;
    uint64_t jmpenv; /* one of the interpreter's, which was seen on the thread's stack */
};

static inline const struct perl_layout *perl_layout(const struct runtime *runtime)
{
    return ((const struct perl *)runtime->state)->layout;
}

/* As much of a COP as is read. */
static inline size_t perl_cop_size(const struct perl_layout *layout)
{
    return MAX(layout->cop.file + sizeof(uint64_t),
               MAX(layout->cop.line, layout->cop.seq) + sizeof(uint32_t));
}

/*
 * The interpreter that a thread runs, or 0. The proof is that one of its JMPENVs, which perl_run()
 * and others keep as local variables, lies on this thread's stack.
 */
uint64_t perl_find_interpreter(struct runtime *runtime, const struct thread_snapshot *thread,
                               const struct captured_stack *native);
