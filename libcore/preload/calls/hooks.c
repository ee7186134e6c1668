/*
 * The hooks of -finstrument-functions. Each thread keeps a tree of its calls, and the path to its
 * current cell is its stack. Nothing is logged, so nothing can fall behind.
 */

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/preload/calls/call_cells.h"

/* The CPU clock costs a system call, so it is read only after a gap that may hold a wait. */
#define LONG_GAP_NS (50 * MICROSECOND_NS)

enum { BATCH = 16, LARGEST_FRAME = 1 << 20, LEAST_SIGNAL_FRAME = 512 };

/* In a call that a coroutine has gone back to: others may have used its cell meanwhile. */
#define UNKNOWN_SLOT UINT64_MAX

struct caller {
    uint32_t root, current;
    uint32_t next_free, batch_end, made;
    uint32_t uncounted;   /* calls that are under way and have no cell */
    uintptr_t busy_frame; /* of the hook that it is in, which a signal's handler may interrupt */
    int64_t latest_ns, checked_ns, checked_cpu_ns;
};

static PER_THREAD struct caller self;

/* NOLINTBEGIN(bugprone-reserved-identifier): the compiler's names */
EXPORTED void __cyg_profile_func_enter(void *function, void *link);
EXPORTED void __cyg_profile_func_exit(void *function, void *link);
/* NOLINTEND(bugprone-reserved-identifier) */

static void start_clocks(void)
{
    self.checked_cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    self.latest_ns = self.checked_ns = clock_now_ns();
}

static void charge(void)
{
    struct call_cell *cell = &cells[self.current];
    const int64_t now_ns = clock_now_ns(), gap_ns = now_ns - self.latest_ns;
    self.latest_ns = now_ns;
    if (cell->kind == CELL_CALL)
        cell->call.self_ns += (uint64_t)gap_ns;
    if (gap_ns < LONG_GAP_NS)
        return;
    const int64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    if (cell->kind == CELL_CALL)
        cell->call.wait_ns +=
            (uint64_t)CLAMP(now_ns - self.checked_ns - (cpu_ns - self.checked_cpu_ns), 0, gap_ns);
    self.checked_ns = now_ns;
    self.checked_cpu_ns = cpu_ns;
}

static void begin_thread(uint32_t root)
{
    cells[root] = (struct call_cell){CELL_THREAD, .thread = {getpid(), gettid()}};
    prctl(PR_GET_NAME, cells[root].thread.name);
    self = (struct caller){.root = root, .current = root, .busy_frame = self.busy_frame};
    start_clocks();
}

/* The child goes on in the same calls, but in a tree of its own. */
static void after_fork(void)
{
    uint32_t depth = 0, old = self.current;
    for (uint32_t cell = old; cell != self.root; cell = cells[cell].parent)
        depth++;
    const uint32_t root = self.root ? cells_take(depth + 1) : 0;
    self.root = 0;
    if (!root)
        return;
    begin_thread(root);
    self.current = root + depth;
    for (uint32_t cell = self.current; cell > root; cell--, old = cells[old].parent) {
        cells[cell] = (struct call_cell){CELL_CALL, .parent = cell - 1,
                                         .first_child = cell < self.current ? cell + 1 : 0,
                                         .call = cells[old].call};
        cells[cell].call.calls = cells[cell].call.self_ns = cells[cell].call.wait_ns = 0;
        cells[cell - 1].first_child = cell;
    }
}

static uint32_t add_child(uintptr_t function)
{
    const int saved = errno;
    if (self.next_free == self.batch_end && (self.next_free = cells_take(BATCH)))
        self.batch_end = self.next_free + BATCH;
    const uint32_t cell = self.next_free ? self.next_free++ : (self.batch_end = 0);
    errno = saved;
    if (!cell)
        return 0;
    cells[cell] = (struct call_cell){
        CELL_CALL, .parent = self.current, .next = cells[self.current].first_child,
        .call = {function, .module = cells_module_of(function), .unloads = cells_unloads}};
    cells[self.current].first_child = cell;
    /* A thread is mostly named soon after it starts. */
    if (!(self.made & (self.made + 1)))
        prctl(PR_GET_NAME, cells[self.root].thread.name);
    self.made++;
    errno = saved;
    return cell;
}

static bool is_still_loaded(struct call_cell *cell)
{
    const int saved = errno;
    const bool is_same = cells_module_of(cell->call.address) == cell->call.module;
    if (is_same)
        cell->call.unloads = cells_unloads;
    errno = saved;
    return is_same;
}

/* The one that is found moves to the front. */
static uint32_t find_child(uintptr_t function)
{
    uint32_t *first = &cells[self.current].first_child;
    for (uint32_t *link = first, cell; (cell = *link); link = &cells[cell].next) {
        if (cells[cell].call.address != function ||
            (cells[cell].call.unloads != cells_unloads && !is_still_loaded(&cells[cell])))
            continue;
        if (link != first) {
            *link = cells[cell].next;
            cells[cell].next = *first;
            *first = cell;
        }
        return cell;
    }
    return 0;
}

#ifdef __x86_64__
#define HAS_SLOTS true
#else
#define HAS_SLOTS false
#endif

/* Where in its frame a function has its return address. Arm has no such fixed place. */
static uint32_t find_slot(const uintptr_t *frame, uintptr_t link, uint32_t guess)
{
    uint32_t offset = 0;
    if (!HAS_SLOTS)
        return 0;
    if (guess && frame[guess] == link)
        return guess;
    while (offset < LARGEST_FRAME / sizeof *frame && frame[offset] != link)
        offset++;
    return offset;
}

/*
 * After a longjmp, the calls whose frames have gone are ended. A function that was inlined has its
 * host's frame and return address, but calls the hook from a place of its own.
 */
static uint32_t find_caller(uintptr_t slot, uint32_t link, uint32_t hook)
{
    uint32_t caller = self.current;
    for (uint32_t cell = caller; cell != self.root && cells[cell].call.slot <= slot;
         cell = cells[cell].parent)
        if (cells[cell].call.link != link || cells[cell].call.hook == hook)
            caller = cells[cell].parent;
    return caller;
}

/* A slot on the signal stack becomes its offset there, which lies below every other stack. */
static uintptr_t lower_if_on_signal_stack(uintptr_t slot)
{
    const int saved = errno;
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_ONSTACK)
        slot -= (uintptr_t)stack.ss_sp;
    errno = saved;
    return slot;
}

static void enter(uintptr_t function, uintptr_t link, uint32_t hook, const uintptr_t *frame)
{
    uint32_t cell = find_child(function);
    const uint32_t offset = find_slot(
        frame, link, cell && cells[cell].call.hook == hook ? cells[cell].call.slot_offset : 0);
    uintptr_t slot = (uintptr_t)(frame + offset);
    if (find_caller(slot, (uint32_t)link, hook) != self.current) {
        slot = lower_if_on_signal_stack(slot);
        self.current = find_caller(slot, (uint32_t)link, hook);
        cell = find_child(function);
    }
    charge();
    if (self.uncounted || !(cell = cell ?: add_child(function))) {
        self.uncounted++;
        __atomic_fetch_add(&cells->head.lost, 1, __ATOMIC_RELAXED);
        return;
    }
    struct call_cell *call = &cells[self.current = cell];
    call->call.calls++;
    call->call.slot_offset = offset;
    call->call.slot = slot;
    call->call.link = (uint32_t)link;
    call->call.hook = hook;
}

/* The hook may be jumped to once the frame has gone, so only the function says which call ends. */
static void leave(uintptr_t function, uint32_t link)
{
    uint32_t cell = self.current;
    if (self.uncounted) {
        self.uncounted--;
        return;
    }
    while (cell != self.root &&
           (cells[cell].call.address != function ||
            (cells[cell].call.link != link && cells[cell].call.slot != UNKNOWN_SLOT)))
        cell = cells[cell].parent;
    /* Without slots, the calls that a longjmp has left may have been taken for callers. */
    if (cell == self.root || (!HAS_SLOTS && cell != self.current))
        cells->head.has_stack_switches = true;
    if (cell == self.root)
        return;
    self.current = cell;
    charge();
    self.current = cells[cell].parent;
}

/* On a cell that no thread has as its root, so that the tool leaves it out. */
static void calibrate(void)
{
    enum { CALLS = 1000 };
    const uintptr_t frame[] = {0, 1};
    if (cells->head.cost_ns || !(self.current = self.root = cells_take(1)))
        return;
    start_clocks();
    enter(0, 1, 0, frame);
    const int64_t start_ns = clock_now_ns();
    for (int i = 0; i < CALLS; i++) {
        leave(0, 1);
        enter(0, 1, 0, frame);
    }
    cells->head.cost_ns = (uint64_t)(clock_now_ns() - start_ns) / CALLS;
    self.root = 0;
}

static void start(void)
{
    if (cells_open() && pthread_atfork(NULL, NULL, after_fork) == 0)
        calibrate();
}

static bool begin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const int saved = errno;
    pthread_once(&once, start);
    const uint32_t root = cells_take(1);
    if (root)
        begin_thread(root);
    else if (cells)
        __atomic_fetch_add(&cells->head.lost, 1, __ATOMIC_RELAXED);
    errno = saved;
    return root;
}

/* A handler that jumps out of a hook leaves it busy. One that is running lies well below it. */
static bool is_in_handler(uintptr_t frame)
{
    stack_t other;
    return frame + LEAST_SIGNAL_FRAME < self.busy_frame || sigaltstack(NULL, &other) < 0 ||
           other.ss_flags & SS_ONSTACK;
}

static bool claim(const void *frame)
{
    if (self.busy_frame && is_in_handler((uintptr_t)frame))
        return false;
    self.busy_frame = (uintptr_t)frame;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return true;
}

static void release(void)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    self.busy_frame = 0;
}

/* Its frame begins above our own frame pointer and return address. */
void __cyg_profile_func_enter(void *function, void *link)
{
    if (!claim(__builtin_frame_address(0))) {
        if (cells)
            __atomic_fetch_add(&cells->head.lost, 1, __ATOMIC_RELAXED);
        return;
    }
    if (self.root || begin())
        enter((uintptr_t)function, (uintptr_t)link,
              (uint32_t)(uintptr_t)__builtin_return_address(0),
              (const uintptr_t *)__builtin_frame_address(0) + 2);
    release();
}

void __cyg_profile_func_exit(void *function, void *link)
{
    if (!self.root || !claim(__builtin_frame_address(0)))
        return;
    leave((uintptr_t)function, (uint32_t)(uintptr_t)link);
    release();
}

/* Where a coroutine was when it gave way. */
struct position {
    const struct call_cell *cells;
    uint32_t root, current, uncounted;
};

/* Not inlined, like the next, since the thread and so the address of `self` can change between. */
__attribute__((noinline)) static struct position suspend_calls(void)
{
    const struct position position = {
        .cells = cells, .root = self.root, .current = self.current, .uncounted = self.uncounted};
    if (!self.root || !claim(__builtin_frame_address(0)))
        return (struct position){0};
    charge();
    self.current = self.root;
    self.uncounted = 0;
    release();
    return position;
}

/* Goes down the same chain in this thread's tree. A small stack has no room for a list. */
static void copy_position(const struct position *position)
{
    const struct call_cell *old = position->cells;
    uint32_t depth = 0;
    for (uint32_t cell = position->current; cell != position->root; cell = old[cell].parent)
        depth++;
    for (; depth; depth--) {
        uint32_t cell = position->current;
        for (uint32_t i = 1; i < depth; i++)
            cell = old[cell].parent;
        const uintptr_t function = old[cell].call.address;
        if (!(cell = find_child(function) ?: add_child(function)))
            break;
        self.current = cell;
    }
    self.uncounted += depth;
}

__attribute__((noinline)) static void resume_calls(const struct position *position)
{
    if ((!position->root && !self.root) || !claim(__builtin_frame_address(0)))
        return;
    if (self.root || begin()) {
        charge();
        self.uncounted = position->uncounted;
        self.current = position->root == self.root ? position->current : self.root;
        if (position->root != self.root)
            copy_position(position);
        for (uint32_t cell = self.current; cell != self.root; cell = cells[cell].parent)
            cells[cell].call.slot = UNKNOWN_SLOT;
    }
    release();
}

/* Each coroutine has its own chain of calls, which begins at the thread. */
EXPORTED int swapcontext(ucontext_t *from, const ucontext_t *to)
{
    const struct position position = suspend_calls();
    const int result = NEXT_NAMED(swapcontext, "swapcontext")(from, to);
    resume_calls(&position);
    return result;
}

const struct exec_listener exec_listener = {.library = CELLS_LIBRARY};

__attribute__((constructor)) static void construct(void)
{
    execs_start();
}

/* The calls that exit() was called from never return. */
__attribute__((destructor)) static void finish(void)
{
    if (!self.root || !claim(__builtin_frame_address(0)))
        return;
    charge();
    release();
}
