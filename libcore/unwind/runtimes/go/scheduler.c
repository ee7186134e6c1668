/*
 * Finds the runtime's lists of goroutines and threads, and reads their members.
 *
 * A stripped program does not say where its variables are, so they are known by what they point to.
 * The linker sorts variables by size. That puts these near the start, and ahead of the larger
 * structures that hold copies of them.
 */

#include "libcore/base/field.h"
#include "libcore/unwind/runtimes/go/go.h"

#define FIRST_SEARCH_DELAY_NS (2 * MILLISECOND_NS)
#define LAST_SEARCH_DELAY_NS (10 * SECOND_NS)

enum { WORD = sizeof(uint64_t), MAX_SEARCHED_BYTES = 4 << 20, STATUS_IS_SCANNED = 0x1000 };

bool go_parse_g(const struct go_layout *layout, uint64_t address, const char *bytes, struct go_g *g)
{
    const uint64_t id = field_number(bytes, layout->g_goid, WORD);
    *g = (struct go_g){.address = address,
                       .id = id,
                       .m = field_number(bytes, layout->g_m, WORD),
                       .locked_m = field_number(bytes, layout->g_locked_m, WORD),
                       .stack = {field_number(bytes, 0, WORD), field_number(bytes, WORD, WORD)},
                       .sp = field_number(bytes, layout->sched_sp, WORD),
                       .pc = field_number(bytes, layout->sched_pc, WORD),
                       .lr = field_number(bytes, layout->sched_lr, WORD),
                       .bp = field_number(bytes, layout->sched_bp, WORD),
                       .go_pc = id == 1 ? 0 : field_number(bytes, layout->g_go_pc, WORD),
                       .start_pc = field_number(bytes, layout->g_start_pc, WORD),
                       .status = (uint32_t)field_number(bytes, layout->g_status, WORD) &
                                 ~(uint32_t)STATUS_IS_SCANNED,
                       .wait_reason = (uint8_t)bytes[layout->g_wait_reason],
                       .tracking_seq = (uint8_t)bytes[layout->g_tracking_seq]};
    return address && field_number(bytes, layout->sched_g, WORD) == address;
}

/* For what changes as a thread runs. The copies of another runtime's plan have none of it. */
static bool read_state(struct runtime *runtime, uint64_t address, void *out, size_t size)
{
    return address && (go_has_copies(runtime) ? runtime_read_frames
                                              : runtime_read)(runtime->memory, address, out, size);
}

bool go_read_g(struct runtime *runtime, uint64_t address, struct go_g *g)
{
    const struct go_state *go = runtime->state;
    char bytes[MAX_G_SIZE];
    return read_state(runtime, address, bytes, go->layout.g_size) &&
           go_parse_g(&go->layout, address, bytes, g);
}

/* The g0 of a thread of C's does not point to itself, as go_parse_g() expects. */
uint64_t go_read_g0_sp(struct runtime *runtime, const struct go_m *m)
{
    const struct go_state *go = runtime->state;
    uint64_t sp;
    return read_state(runtime, m->g0 + go->layout.sched_sp, &sp, sizeof sp) ? sp : 0;
}

static bool read_m(struct runtime *runtime, uint64_t address, struct go_m *m)
{
    struct go_state *go = runtime->state;
    const struct go_layout *layout = &go->layout;
    char bytes[MAX_M_SIZE];
    if (!read_state(runtime, address, bytes, layout->m_size))
        return false;
    *m = (struct go_m){.address = address,
                       .tid = field_number(bytes, layout->m_procid, WORD),
                       .g0 = field_number(bytes, layout->m_g0, WORD),
                       .curg = field_number(bytes, layout->m_curg, WORD),
                       .next = field_number(bytes, layout->m_alllink, WORD),
                       .cgo_calls = field_number(bytes, layout->m_ncgocall, WORD),
                       .vdso_sp = field_number(bytes, layout->m_vdso_sp, WORD)};
    go_history_add(&go->counters, address, m->cgo_calls);
    return true;
}

/*
 * `g` is left zero if it runs none. A thread of C's borrows an m for a callback, and that m may
 * keep the tid afterwards, but its goroutine is dead then.
 */
static bool is_on_thread(struct runtime *runtime, const struct go_m *m, pid_t tid, struct go_g *g)
{
    if (m->tid != (uint64_t)tid)
        return false;
    if (!go_read_g(runtime, m->curg, g))
        *g = (struct go_g){0};
    return g->status != G_DEAD && g->status != G_DEAD_EXTRA;
}

/* New threads come first in the list. */
static bool search_allm(struct runtime *runtime, pid_t tid, struct go_m *m, struct go_g *g)
{
    enum { MAX_THREADS = 1 << 16 };
    struct go_state *go = runtime->state;
    AUTO_MAP struct map seen = {0};
    if (go->m_by_tid.count > MAX_THREADS)
        map_free(&go->m_by_tid);
    m->next = runtime_word(runtime->memory, go->allm);
    while (seen.count < MAX_THREADS && !map_put(&seen, m->next)->number++ &&
           read_m(runtime, m->next, m)) {
        map_put(&go->m_by_tid, m->tid)->number = m->address;
        if (is_on_thread(runtime, m, tid, g))
            return true;
    }
    return false;
}

bool go_read_current(struct runtime *runtime, pid_t inner_tid, struct go_m *m, struct go_g *g)
{
    struct go_state *go = runtime->state;
    if (!go_find_roots(runtime))
        return false;
    if (go_has_copies(runtime))
        return read_m(runtime, runtime->memory->event_copies.root, m) &&
               go_read_g(runtime, m->curg, g) && g->m == m->address;
    const union map_value *known = map_find(&go->m_by_tid, (uint64_t)inner_tid);
    return ((known && read_m(runtime, known->number, m) &&
             is_on_thread(runtime, m, inner_tid, g)) ||
            search_allm(runtime, inner_tid, m, g)) &&
           g->m == m->address;
}

/* An m and its g0 point to each other. */
static bool is_allm(struct runtime *runtime, const uint64_t *words)
{
    const struct go_layout *layout = &((const struct go_state *)runtime->state)->layout;
    const uint64_t g0 = words[0] ? runtime_word(runtime->memory, words[0] + layout->m_g0) : 0;
    return g0 && runtime_word(runtime->memory, g0 + layout->g_m) == words[0];
}

/* A slice of goroutines. */
static bool is_allgs(struct runtime *runtime, const uint64_t *words)
{
    struct go_g g;
    return words[0] && words[1] && words[1] <= words[2] && words[2] <= UINT32_MAX &&
           go_read_g(runtime, runtime_word(runtime->memory, words[0]), &g) &&
           go_read_g(runtime, runtime_word(runtime->memory, words[0] + (words[1] - 1) * WORD), &g);
}

/* An array of strings, whose first is empty. The order of the later ones varies. */
static bool is_wait_reasons(struct runtime *runtime, const uint64_t *words)
{
    static const char second[] = "GC assist marking";
    char text[sizeof second - 1];
    return words[1] == 0 && words[3] == sizeof text &&
           runtime_read_cached(runtime->memory, words[2], text, sizeof text) &&
           memcmp(text, second, sizeof text) == 0;
}

/* `matches` may look at four words. Returns 0 if it takes none. */
static uint64_t find_variable(struct runtime *runtime, struct range section,
                              bool (*matches)(struct runtime *runtime, const uint64_t *words))
{
    enum { WINDOW = 4, STRIDE = 1024 };
    uint64_t words[STRIDE + WINDOW];
    const uint64_t size = MIN(section.end - section.start, (uint64_t)MAX_SEARCHED_BYTES);
    for (uint64_t done = 0; done < size; done += STRIDE * WORD) {
        const uint64_t address = runtime->load_address + section.start + done;
        const size_t length = MIN(size - done, sizeof words);
        if (!runtime_read(runtime->memory, address, words, length))
            break;
        for (size_t i = 0; i < STRIDE && i + WINDOW <= length / WORD; i++)
            if (matches(runtime, words + i))
                return address + i * WORD;
    }
    return 0;
}

bool go_find_roots(struct runtime *runtime)
{
    struct go_state *go = runtime->state;
    if (go->allm || clock_now_ns() < go->next_search_ns)
        return go->allm;
    if (go_layout_read(runtime, go->module, &go->layout) &&
        (go->allgs = find_variable(runtime, go->module->bss, is_allgs)) &&
        (go->wait_reasons = find_variable(runtime, go->module->data, is_wait_reasons)) &&
        (go->allm = find_variable(runtime, go->module->bss, is_allm))) {
        /* That notes each thread's count of cgo calls, ahead of its first sample. */
        search_allm(runtime, -1, &(struct go_m){0}, &(struct go_g){0});
        return true;
    }
    go->search_delay_ns =
        CLAMP(2 * go->search_delay_ns, FIRST_SEARCH_DELAY_NS, LAST_SEARCH_DELAY_NS);
    go->next_search_ns = clock_now_ns() + go->search_delay_ns;
    const bool is_alive = runtime_read(
        runtime->memory, runtime->load_address + go->module->data.start, &(char){0}, 1);
    if (go->has_started && is_alive)
        runtime_notify(runtime, "Go's list of goroutines was not found, so only threads are shown");
    return false;
}

void go_note_started(struct runtime *runtime)
{
    struct go_state *go = runtime->state;
    if (!go->has_started)
        go->next_search_ns = go->search_delay_ns = 0;
    go->has_started = true;
}
