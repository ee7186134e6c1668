#pragma once

/*
 * What the files that read Go's runtime share. They use its names: a g is a goroutine, an m is a
 * thread, and g0 is the m's own stack, on which the scheduler and C code run.
 *
 * Go's code lies in a file, so its frames stay module and offset, and symbol/go_table.h names them.
 * A stack has the frames of Go's dump on SIGQUIT, which include the runtime's and the wrappers.
 */

#include "libcore/symbol/go_table.h"
#include "libcore/unwind/runtime_batch.h"
#include "libcore/unwind/runtimes/go/layout.h"

/* What a function means to us, beyond being a frame. */
enum go_role {
    ROLE_NONE,
    ROLE_GOEXIT,      /* the outermost of each goroutine */
    ROLE_MCALL,       /* leaves its goroutine for good, for the scheduler */
    ROLE_PREEMPTS,    /* takes the goroutine off its thread */
    ROLE_SYSTEMSTACK, /* this and the next three go from a goroutine's stack to g0 */
    ROLE_MORESTACK,
    ROLE_ASMCGOCALL,
    ROLE_CALLS_VDSO,
    ROLE_SYSTEMSTACK_SWITCH, /* stands for one of those on the goroutine's stack */
    ROLE_ALIGNS_SP,          /* to call C on the same stack */
    ROLE_CROSSCALL,          /* C calls it, and it calls cgocallback */
    ROLE_CGOCALLBACK,        /* goes from g0 back to the goroutine's stack */
    ROLE_CLONE,              /* changes stacks only in the new thread */
    ROLE_SIGTRAMP,
    ROLE_SIGRETURN,
    ROLE_INJECTED, /* a signal handler has made it seem to be called */
    ROLE_SEMACQUIRE,
    ROLE_MUTEX_LOCK, /* this and the rest say what a wait is for */
    ROLE_RWMUTEX_LOCK,
    ROLE_RWMUTEX_RLOCK,
    ROLE_IDLE, /* waits for work */
};

/* What is known of one value of the program counter. */
struct go_site {
    uint64_t entry; /* the address of its function, or 0 if that is none of Go's */
    uint64_t load_address;
    uint32_t module, frame_size, version;
    enum go_role role;
    bool is_top_frame, writes_sp;
};

enum go_status {
    G_RUNNABLE = 1,
    G_RUNNING = 2,
    G_SYSCALL = 3, /* or in C code */
    G_WAITING = 4,
    G_DEAD = 6,
    G_PREEMPTED = 9,
    G_LEAKED = 10,
    G_DEAD_EXTRA = 11,
};

/* It has no padding, so that two readings compare as bytes. */
struct go_g {
    uint64_t address, id, m, locked_m;
    struct range stack;
    uint64_t sp, pc, lr, bp; /* as it last left its stack */
    uint64_t go_pc;          /* after the go statement that created it, or 0 */
    uint64_t start_pc;
    uint32_t status;
    uint16_t wait_reason;
    uint16_t tracking_seq; /* goes up, modulo 256, whenever it stops running */
};

struct go_m {
    uint64_t address, tid, g0, curg, next;
    uint64_t cgo_calls; /* how many it has begun */
    uint64_t vdso_sp;   /* of whoever calls the vDSO, for as long as it does */
};

/* For each key, the value that was last read there, and since when. */
struct go_history {
    VEC(struct go_reading) readings;
    struct map index;
};

struct go_state {
    const struct go_module *module;
    VEC(struct go_site) sites;
    struct map site_index;    /* by program counter */
    struct map creator_index; /* by go_pc: the offset of its frame */

    struct go_layout layout;            /* go_find_roots() sets it, and the next line */
    uint64_t allgs, allm, wait_reasons; /* the addresses of those variables */
    int64_t next_search_ns, search_delay_ns;
    bool has_started;
    char *states[2][UINT8_MAX + 1]; /* by whether it is locked to a thread, and by wait reason */
    struct map m_by_tid;

    struct go_history counters;       /* an m's count of cgo calls and a g's id, by address */
    struct go_history creators;       /* go_pc, by start_pc */
    struct go_history callees, joins; /* see stack_switch.c */
    /* Only while a walk goes on after a change of stacks. */
    bool has_changed_stacks;
    uint64_t outer_callback_sp;

    size_t sudog_slot;            /* which word of semacquire1's frame last had it */
    struct captured_stack *stack; /* for a goroutine, or a second look at a thread */
    struct runtime_batch batch;
    struct buffer batch_bytes, single_bytes;
};

/* history.c */

struct go_reading {
    uint64_t value, count;
    int64_t since_ns;
    bool has_varied;
};

void go_history_free(struct go_history *history);
/* Notes a value that has just been read. */
struct go_reading go_history_add(struct go_history *history, uint64_t key, uint64_t value);
/* Its count is 0 if there is none. */
struct go_reading go_history_find(const struct go_history *history, uint64_t key);

/* scheduler.c */

/* Whether the layout and the lists have been found, which needs the runtime to have started. */
bool go_find_roots(struct runtime *runtime);
/* A stack has shown that it has. From then on, the user is told if they are not found. */
void go_note_started(struct runtime *runtime);
/* `bytes` has the layout's g_size. False if they are no g. */
bool go_parse_g(const struct go_layout *layout, uint64_t address, const char *bytes,
                struct go_g *g);
bool go_read_g(struct runtime *runtime, uint64_t address, struct go_g *g);
/* Where the thread last left g0 for a goroutine's stack, or 0. */
uint64_t go_read_g0_sp(struct runtime *runtime, const struct go_m *m);
/* A thread's m, and the goroutine that it runs now. False if it runs none. */
bool go_read_current(struct runtime *runtime, pid_t inner_tid, struct go_m *m, struct go_g *g);

/* copy_plan.c */

void go_plan_copy(const struct runtime *runtime, struct copy_plan *plan);
/* Whether the thread that is being read has come with the copies of that plan. */
bool go_has_copies(const struct runtime *runtime);

/* frames.c */

struct go_site go_find_site(struct runtime *runtime, uint64_t pc);
/* Adds the cursor's frame, and returns its site. If that has no entry, nothing was added. */
struct go_site go_add_frame(struct runtime *runtime, struct unwind_cursor *cursor);
/* Moves to the caller, by the site's frame size alone. */
enum step go_leave_frame(struct unwind_cursor *cursor, const struct go_site *site);
/* The same, but it stops at a frame that is outermost or changes stacks. */
enum step go_step_on_stack(struct unwind_cursor *cursor, const struct go_site *site);
/* For ROLE_ALIGNS_SP. */
enum step go_leave_aligned_frame(struct runtime *runtime, struct unwind_cursor *cursor,
                                 const struct go_site *site);
/* Sets the registers to those with which a goroutine will go on. */
void go_resume_at(struct unwind_cursor *cursor, const struct go_g *g);
struct go_site go_site_of_frame(struct runtime *runtime, struct frame frame);
/* The function that a stack's last frame has called: its address if it is Go's; or a hash, or 0. */
uint64_t go_find_callee(struct runtime *runtime, const struct captured_stack *stack);

/* creator.c: each adds the frame "created by FUNCTION", if there is one. */

void go_add_creator(struct runtime *runtime, struct captured_stack *stack, const struct go_g *g);
/* For a thread's stack, which has just got to goexit. */
void go_add_running_creator(struct runtime *runtime, const struct unwind_cursor *cursor);

/* stack_switch.c */

/* Whether what is read of the thread is of the same moment as the frames that are being added. */
bool go_is_one_moment(const struct runtime *runtime, const struct thread_snapshot *thread);
/* These two go on from the frame that was just added. */
enum step go_step_from_g0(struct runtime *runtime, struct unwind_cursor *cursor,
                          const struct go_site *site);
enum step go_step_from_callback(struct runtime *runtime, struct unwind_cursor *cursor,
                                const struct go_site *site);

/* waits.c */

/* What the frames of a stack say of its wait. Zero is nothing. */
struct go_wait_evidence {
    struct range semacquire_frame;
    enum go_role innermost, outermost; /* of those that take a lock or are idle */
};

void go_add_wait_evidence(struct go_wait_evidence *evidence, const struct go_site *site,
                          uint64_t sp);
/* As in a traceback, such as "chan receive". It lives as long as the runtime. */
const char *go_describe_state(struct runtime *runtime, const struct go_g *g);
struct runtime_wait go_explain_goroutine(struct runtime *runtime, const struct go_g *g,
                                         const struct go_wait_evidence *evidence,
                                         const struct memory *stack);

/* goroutines.c */

/* Puts the frames from the cursor on into the runtime's `stack`, up to any change of stacks. */
struct go_wait_evidence go_walk_stack(struct runtime *runtime, struct unwind_cursor *cursor);
bool go_list_goroutines(struct runtime *runtime, uint64_t *position, struct task_visitor visitor);
