#pragma once

/*
 * PHP without thread safety, as the command line, FPM and Apache's module are usually built.
 *
 * `executor_globals.current_execute_data` is the innermost frame, and each frame points to its
 * caller. The frames lie one after another in the pages of the VM stack, except that a generator's
 * is on the heap. One native call of execute_ex() runs those up to a frame with ZEND_CALL_TOP.
 *
 * No name is kept from one capture to the next. The next request, or opcache after a reset, puts
 * other functions at the same addresses, and nothing but their names tells them apart.
 */

#include "libcore/unwind/runtime.h"
#include "libcore/unwind/runtimes/php/layout.h"

enum { PHP_SAVING_FUNCTIONS = 4 };

/* The `state` of the runtime. */
struct php {
    const struct php_layout *layout;
    uint64_t executor_globals;
    uint64_t frameless_functions; /* zend_flf_functions, from 8.4 on */
    struct range execute_ex, execute_ex_cold;
    /* Functions that can block, and that the engine calls only after it has saved its line. */
    struct range saving_functions[PHP_SAVING_FUNCTIONS];
};

static inline const struct php_layout *php_layout(const struct runtime *runtime)
{
    return ((const struct php *)runtime->state)->layout;
}
