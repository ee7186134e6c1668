#pragma once

/*
 * Ruby's reference interpreter, CRuby. This is the state that the files of this folder share.
 *
 *     VM -> ractors -> threads -> execution context -> control frames -> iseq or method entry
 *          thread.h                            stack.h                     code.h
 *
 * liveness.h decides which frames of a running thread to believe, and backtrace.h names the frames
 * and gives each its place among the native ones.
 */

#include "libcore/unwind/runtime.h"
#include "libcore/unwind/runtimes/ruby/layout.h"

/* A Ruby thread, as it was read just now. */
struct ruby_thread {
    uint64_t address; /* of its rb_thread_t */
    uint64_t ractor, ec, name, locking_mutex;
    pid_t tid; /* in its own PID namespace; 0 if it is on no native thread */
    uint32_t status;
    bool is_in_gvl_queue;
};

/* The `state` of a runtime of this kind. */
struct ruby {
    struct runtime *runtime;
    struct runtime_memory *memory;
    const struct ruby_layout *layout;
    uint64_t vm;
    uint64_t symbol_ids; /* the array that has the names of all symbols */
    pid_t inner_pid;

    struct map threads; /* from a tid to the address of its thread */
    int64_t listed_ns;
    struct ruby_thread thread; /* the last that was asked for, in this round of reading: */
    uint64_t thread_generation;
    char thread_name[THREAD_NAME_SIZE];

    struct intern_pool texts;
    struct map symbols, iseqs, methods; /* by ID or address */
    int64_t now_ns;                     /* when this round of reading began */

    const struct code_extent *vm_exec_core; /* the interpreter's loop, once it is known */
    bool has_jit;                           /* a frame has been seen that JIT code runs */
};

/* Whether an address is in the file that holds the interpreter. */
static inline bool ruby_module_has(const struct ruby *ruby, uint64_t address)
{
    return address - ruby->runtime->load_address < image_extent(ruby->runtime->module->image);
}

/* Whether a module of native code is what YJIT has compiled. */
static inline bool ruby_is_jit_code(const struct ruby *ruby, const struct code_module *module)
{
    return ruby->has_jit && module && !module->image && *module->module.path != '/';
}
