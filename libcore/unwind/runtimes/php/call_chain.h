#pragma once

/*
 * Lists PHP's frames, and makes sure that those of a running thread are of one moment.
 *
 * A call takes some 20 ns, so even two reads in a row see different moments. A frame that has
 * returned still looks valid and points to its caller's place, where another function may be by
 * now. So each recent call has to be borne out by its caller:
 *
 * - A caller that is PHP code stands at a call instruction that names the callee. If the call has
 *   no name, as with `$f()`, the callee's frame at least starts just where the caller's ends.
 * - Nothing in a caller tells of a callback, a magic method or a generator. There the caller must
 *   have been the same before the pointer to the innermost frame was read, and after.
 *
 * Otherwise the frames are read again. A few true calls fail these tests, so one that is seen many
 * times in a row is accepted.
 */

#include "libcore/unwind/runtimes/php/functions.h"

/* A zend_execute_data. */
struct php_call {
    uint64_t address, function_address, object, caller;
    uint64_t opline;  /* current only while the frame waits for a callee */
    uint64_t pending; /* the frame of the next call, while its arguments are worked out */
    uint32_t call_info, argument_count;
    bool is_delegating; /* a generator that waits in `yield from` */
    struct php_function function;
};

struct php_call_chain {
    VEC(struct php_call) calls; /* innermost first, without the engine's placeholders */
    bool is_cut;
};

/* False if the frames changed while they were read. */
bool php_read_call_chain(struct runtime *runtime, const struct thread_snapshot *thread,
                         struct php_call_chain *out);
