#pragma once

/*
 * The interface of a language runtime, such as CPython or HotSpot. Each has a folder in runtimes/,
 * which fills in one `struct runtime_kind`, and is listed in runtimes/kinds.h.
 *
 * A runtime keeps its frames in one of two places:
 *
 * - On the thread's stack (HotSpot, V8, Go). They are then in the same copy of the stack as the
 *   native frames, and `step` goes through them for the unwinder.
 * - In the heap (CPython, Ruby, PHP, Perl). `read_frames` lists them, and interleave.c puts them
 *   among the native frames.
 *
 * A runtime only reads, by the functions of runtime_memory.h, and the target goes on running
 * meanwhile. So any pointer, length or list may be stale or hostile. Bound every loop, check an
 * object's type before trusting it, and give up a frame rather than guess its name.
 */

#include "libcore/base/error.h"
#include "libcore/base/intern.h"
#include "libcore/base/range.h"
#include "libcore/linux/copy_plan/wire.h"
#include "libcore/linux/proc/wait.h"
#include "libcore/unwind/unwind.h"

/* What the runtimes of one unwinder share. */
struct runtime_host {
    struct event_sink sink;
    struct runtime_memory memory;
    struct intern_pool locations, notices; /* each is sent once */
    size_t location_bytes;
    VEC(struct registers) frame_registers; /* in each native frame of a sample, for interleave.c */
};

/* One runtime in one process, from its start to the process's next exec. */
struct runtime {
    const struct runtime_kind *kind;
    struct runtime_host *host;
    struct runtime_memory *memory; /* the host's */
    pid_t pid;
    const struct code_map *code; /* the process's */
    struct code_module *module;  /* the file that holds the runtime */
    uint64_t load_address;       /* of that file */
    void *state;                 /* the kind's own */
};

struct heap_frame {
    struct frame frame;
    /*
     * Any address in the native frame that runs it. If 0, it goes with the next frame outwards that
     * has one; and if none has, just inside the innermost frame of the runtime's module.
     */
    uint64_t stack_address;
    /*
     * Optional: the values that the interpreter's instruction pointer has on this line. If it keeps
     * that in a register, a recent sample shows by it that the frame was on the same line then.
     */
    struct range instructions;
};

struct heap_stack {
    VEC(struct heap_frame) frames; /* innermost first */
    bool is_torn;                  /* they changed while they were read, so none can be trusted */
    bool is_top_torn;              /* only those further in did, and they are left out */
    bool is_cut;                   /* the outermost was not reached */
    /* With MOMENT_RECENT: other evidence than `instructions` shows that they have not moved on. */
    bool is_confirmed;
};

enum runtime_wait_kind {
    RUNTIME_WAIT_UNKNOWN,
    RUNTIME_WAIT_IDLE, /* for work or for time: a queue, a pool, an event loop, a sleep */
    RUNTIME_WAIT_LOCK,
    RUNTIME_WAIT_JOIN, /* for the end of `owner` */
};

enum { RUNTIME_NAME_SIZE = 128 };

/* What a thread or a task waits for, as only its runtime knows. */
struct runtime_wait {
    enum runtime_wait_kind kind;
    char object[RUNTIME_NAME_SIZE]; /* its type, such as "threading.Lock" */
    uint64_t address;               /* the same for all who wait for it */
    pid_t owner;                    /* a tid in the process's own PID namespace, or 0 if unknown */
    bool is_owner_inferred;         /* the lock does not record it */
    bool has_owner_ended;           /* the lock records a thread that the process no longer has */
    bool has_timeout;
    bool may_last; /* even in a healthy program, so that it is never called stuck */
};

/* A goroutine or a coroutine that is on no thread. Its texts and its stack are borrowed. */
struct runtime_task {
    uint64_t id;
    const char *name;  /* NULL if it has only its id */
    const char *state; /* in the runtime's words, such as "chan receive" */
    uint64_t turns;    /* any value that changes when the task has run; 0 if there is none */
    struct runtime_wait wait;
    const struct captured_stack *stack;
};

struct task_visitor {
    /* Returns whether to go on. */
    bool (*visit)(void *context, const struct runtime *runtime, const struct runtime_task *task);
    void *context;
    int64_t deadline_ns; /* optional: a runtime that finds nothing to visit may stop after it too */
};

/* Only the first five members are required. */
struct runtime_kind {
    const char *module_name; /* shown as the module of its frames, such as "[python]" */
    const char *library;     /* a glob for the name of its shared library, or NULL */
    /* Is asked once about each program, and each library of that name. It has to be quick. */
    bool (*recognize)(struct image *image);
    /*
     * Sets `state`. ERROR_UNFIT is for good, as for an unknown version, and its text is shown to
     * the user. After any other error it is tried again later: the runtime may still be starting.
     */
    bool (*open)(struct runtime *runtime, struct error *error);
    void (*close)(struct runtime *runtime);

    /* Whether another file is part of it too, so that its frames are shown only with --native. */
    bool (*owns_module)(const struct runtime *runtime, const struct code_module *module);
    bool shows_own_frames; /* its module is the program's own code too */

    /*
     * Is offered each frame before the unwind tables are. It either returns STEP_DECLINED and
     * changes nothing, or adds the frame, with those inlined in it, and moves on to the caller.
     */
    enum step (*step)(struct runtime *runtime, struct unwind_cursor *cursor);
    /* Leaves `out` empty if the thread is in none of the program's functions. */
    void (*read_frames)(struct runtime *runtime, const struct thread_snapshot *thread,
                        const struct captured_stack *native, struct heap_stack *out);
    /*
     * For one that has `read_frames`: adds the steps that copy all that it reads of a thread, for a
     * tracer to run at each event (copy_plan/builder.h). Copy each frame after its names, so that a
     * run which is given up leaves no frame without them. The copies may be of any of the process's
     * forks, which give the same addresses and serial numbers to different code.
     */
    void (*plan_copy)(const struct runtime *runtime, struct copy_plan *plan);
    /* Has the last word on a stack: it may mend it, add labels, and name the thread. */
    void (*finish)(struct runtime *runtime, const struct thread_snapshot *thread,
                   struct captured_stack *stack);

    /* For a blocked thread, whose stack has just been captured. `wait` starts as zeros. */
    void (*explain_wait)(struct runtime *runtime, const struct thread_snapshot *thread,
                         const struct task_position *position, struct runtime_wait *wait);
    /* Its threads wake now and then to try a lock, so that is also asked about one that runs. */
    bool polls_locks;
    /* For one that gives its stacks `gil_switches`. See unwinder_still_awaits_gil(). */
    bool (*still_awaits_gil)(struct runtime *runtime, pid_t inner_tid, uint64_t gil_switches);
    bool retries_waits;      /* its own code goes on with a wait that has returned EINTR */
    bool preempts_by_signal; /* so any call that a running thread begins may be interrupted */

    const char *task_noun; /* such as "goroutine" */
    /*
     * Visits the tasks from `*position` on, which is 0 at first. When the visitor stops it, it
     * leaves there where to go on, and returns false. It returns true after the last task.
     */
    bool (*list_tasks)(struct runtime *runtime, uint64_t *position, struct task_visitor visitor);
};

/* The address of a variable or a function that the runtime's module exports, or 0. */
uint64_t runtime_find_export(const struct runtime *runtime, const char *name);

/* The file of a native frame, or NULL. */
const struct code_module *runtime_module_of(const struct runtime *runtime, struct frame frame);
/* Whether it is in the runtime's module, or in another that is part of the runtime. */
bool runtime_owns_frame(const struct runtime *runtime, struct frame frame);
/* Whether any of its frames is in the runtime's module. */
bool runtime_is_on_stack(const struct runtime *runtime, const struct captured_stack *native);

/* Leaves the other members as they are. */
void runtime_set_wait(struct runtime_wait *wait, enum runtime_wait_kind kind, const char *object,
                      uint64_t address);

/* The frame of one line of a function. The texts are copied. A `line` of 0 is unknown. */
struct frame runtime_frame(struct runtime *runtime, const char *function, const char *file,
                           unsigned line);
/* A frame that is no function, such as "[GC]". */
struct frame runtime_label(struct runtime *runtime, const char *text);
/* Whether it is from runtime_frame() of a runtime of this kind. */
bool runtime_has_frame(const struct runtime *runtime, struct frame frame);
/* The function of such a frame, valid while the host lives. It is empty for any other frame. */
const char *runtime_frame_function(const struct runtime *runtime, struct frame frame);

/* Tells the user, once for each text. */
void runtime_notify(struct runtime *runtime, const char *text);

/* Sends one of its locations. Its own sink has got each as it was added. */
void runtime_host_announce(const struct runtime_host *host, size_t number, struct event_sink sink);
void runtime_host_free(struct runtime_host *host);
