/* What a goroutine waits for: its wait reason, and the lock if it is one. */

#include "libcore/base/text.h"
#include "libcore/unwind/runtimes/go/go.h"

enum { WORD = sizeof(uint64_t), MAX_REASON_LENGTH = 64, MAX_FRAME_WORDS = 64 };

/* How the reasons begin with which a goroutine waits for work or for time. */
static const char *const idle_reasons[] = {
    "chan receive",     "select",           "sleep",           "IO wait",
    "sync.Cond.Wait",   "finalizer wait",   "force gc (idle)", "GC sweep wait",
    "GC scavenge wait", "GC worker (idle)", "cleanup wait",    "GOMAXPROCS updater",
    "coroutine",        "trace reader",
};

/* Where in a lock the semaphore is. A writer first takes the Mutex that an RWMutex begins with. */
static const uint8_t semaphore_offsets[] = {
    [ROLE_MUTEX_LOCK] = 4, [ROLE_RWMUTEX_LOCK] = 8, [ROLE_RWMUTEX_RLOCK] = 12};

void go_add_wait_evidence(struct go_wait_evidence *evidence, const struct go_site *site,
                          uint64_t sp)
{
    if (site->role == ROLE_SEMACQUIRE)
        evidence->semacquire_frame = (struct range){sp, sp + site->frame_size};
    if (site->role < ROLE_MUTEX_LOCK)
        return;
    evidence->innermost = evidence->innermost ?: site->role;
    evidence->outermost = site->role;
}

/* Their numbers vary with the version, so the texts are the program's own. */
static void add_wait_reason(struct runtime *runtime, unsigned reason, struct buffer *out)
{
    const struct go_state *go = runtime->state;
    const uint64_t string = go->wait_reasons + (uint64_t)reason * 2 * WORD;
    const uint64_t length = runtime_word(runtime->memory, string + WORD);
    if (!length || length > MAX_REASON_LENGTH ||
        !runtime_read_characters(runtime->memory, runtime_word(runtime->memory, string), length, 1,
                                 out))
        buffer_add_text(out, "waiting");
}

const char *go_describe_state(struct runtime *runtime, const struct go_g *g)
{
    struct go_state *go = runtime->state;
    if (g->status == G_RUNNABLE || g->status == G_PREEMPTED)
        return g->status == G_RUNNABLE ? "runnable" : "preempted";
    char **state = &go->states[g->locked_m != 0][g->wait_reason];
    if (!*state) {
        AUTO_BUFFER struct buffer text = {0};
        add_wait_reason(runtime, g->wait_reason, &text);
        buffer_add_text(&text, g->locked_m ? ", locked to thread" : "");
        *state = alloc_text(buffer_text(&text));
    }
    return *state;
}

/* 0 unless `address` is that of a sudog with which the goroutine waits. */
static uint64_t semaphore_of_sudog(struct runtime *runtime, uint64_t address, const struct go_g *g)
{
    const struct go_layout *layout = &((const struct go_state *)runtime->state)->layout;
    return address && runtime_word(runtime->memory, address + layout->sudog_g) == g->address
               ? runtime_word(runtime->memory, address + layout->sudog_elem)
               : 0;
}

/* Before 1.26 the g does not point to its sudog. But semacquire1 keeps that in its frame. */
static uint64_t find_semaphore(struct runtime *runtime, const struct go_g *g, struct range frame,
                               const struct memory *stack)
{
    struct go_state *go = runtime->state;
    uint64_t words[MAX_FRAME_WORDS];
    const size_t count = MIN((frame.end - frame.start) / WORD, COUNT_OF(words));
    if (!stack->read(stack->context, frame.start, words, count * WORD))
        return 0;
    for (size_t i = 0; i < count; i++) {
        const size_t slot = (go->sudog_slot + i) % count;
        const uint64_t semaphore = semaphore_of_sudog(runtime, words[slot], g);
        if (semaphore) {
            go->sudog_slot = slot;
            return semaphore;
        }
    }
    return 0;
}

static bool is_idle_reason(const char *state)
{
    for (size_t i = 0; i < COUNT_OF(idle_reasons); i++)
        if (text_after(state, idle_reasons[i]))
            return true;
    return false;
}

struct runtime_wait go_explain_goroutine(struct runtime *runtime, const struct go_g *g,
                                         const struct go_wait_evidence *evidence,
                                         const struct memory *stack)
{
    const char *state = go_describe_state(runtime, g);
    struct runtime_wait wait = {0};
    if (g->status != G_WAITING && g->status != G_LEAKED)
        return wait;
    if (text_after(state, "chan send"))
        return (struct runtime_wait){
            .kind = RUNTIME_WAIT_LOCK, .object = "receiver of a channel", .may_last = true};
    if (evidence->innermost == ROLE_IDLE || is_idle_reason(state))
        return (struct runtime_wait){.kind = RUNTIME_WAIT_IDLE,
                                     .has_timeout = text_after(state, "sleep")};
    const uint64_t semaphore =
        evidence->innermost ? find_semaphore(runtime, g, evidence->semacquire_frame, stack) : 0;
    if (semaphore) {
        wait.kind = RUNTIME_WAIT_LOCK;
        wait.address = semaphore - semaphore_offsets[evidence->innermost];
        text_copy(wait.object, sizeof wait.object,
                  evidence->outermost == ROLE_MUTEX_LOCK ? "sync.Mutex" : "sync.RWMutex");
    }
    return wait;
}
