/* The few lines that say what a profile shows. */

#include <inttypes.h>

#include "libcore/base/text.h"
#include "libcore/base/vec_index.h"
#include "libcore/instruments/sampler/report/sample_report.h"
#include "libcore/profile/report/call_graph.h"

enum { MAX_LISTED = 4, MAX_FRAMES = 10, NAME_CELLS = 120, LINE_CELLS = 400 };

/* Where threads were: the innermost function outside the kernel. */
struct leaf {
    const struct function *function;
    const struct function *caller; /* of a wait: the nearest in another module, or NULL */
    uint64_t weight;
    uint32_t threads, tasks, order;
};

struct leaf_list {
    VEC(struct leaf) items;
    struct map index, seen_in_thread;
    uint64_t weight;
};

static void leaf_list_free(struct leaf_list *leaves)
{
    vec_free(&leaves->items);
    map_free(&leaves->index);
    map_free(&leaves->seen_in_thread);
}

static void add_leaf(struct leaf_list *leaves, struct leaf leaf,
                     const struct profile_thread *thread)
{
    if (!leaf.weight)
        return;
    const uint64_t key = hash_mix((uintptr_t)leaf.function, (uintptr_t)leaf.caller);
    const uint32_t order = (uint32_t)leaves->items.count;
    struct leaf *sum = vec_find_or_add(&leaves->items, &leaves->index, key,
                                       (struct leaf){leaf.function, leaf.caller, .order = order});
    sum->weight += leaf.weight;
    if (!map_put(&leaves->seen_in_thread, hash_mix(key, (uintptr_t)thread))->number++) {
        sum->threads += !thread->task_count;
        sum->tasks += thread->task_count;
    }
    leaves->weight += leaf.weight;
}

static bool is_in_libc(const struct function *function)
{
    return function->module && module_is_libc(function->module);
}

/* The parts of Go's library through which a goroutine waits, and the frame of its creator. */
static bool is_in_go_library(const struct function *function)
{
    static const char *const prefixes[] = {"runtime.", "internal/", "sync.", "syscall.",   "time.",
                                           "os.",      "os/",       "net.",  "created by "};
    const bool is_go =
        function->runtime_file && function->module &&
        (function_has_offsets(function) || strcmp(function->module->path, "[go]") == 0);
    for (size_t i = 0; is_go && function->name && i < COUNT_OF(prefixes); i++)
        if (text_after(function->name, prefixes[i]))
            return true;
    return false;
}

static bool enters_library(const struct function *caller, const struct function *function)
{
    return caller->module && !is_in_go_library(caller) &&
           (caller->module != function->module || is_in_go_library(function));
}

/*
 * For a wait, the library's function that was called says more than its internal ones do, and a
 * runtime's label, such as that for the GIL, says more still.
 */
static void add_stack(const struct stack_cursor *cursor, struct leaf_list *hot,
                      struct leaf_list *waits)
{
    const struct profile_entry *entry = cursor->entry;
    const struct profile_thread *thread = &cursor->profile->threads.items[entry->thread];
    const struct function *innermost = NULL, *entered = NULL, *caller = NULL;
    const struct function *of_runtime = NULL, *label = NULL;
    vec_each (step, &cursor->steps) {
        const struct function *function = step->location->function;
        if (innermost && function_is_kernel(function))
            break;
        if (innermost && enters_library(innermost, function)) {
            caller = innermost;
            entered = function;
        }
        if (function->runtime_file || innermost == of_runtime)
            label = of_runtime && !function->module ? function : NULL;
        of_runtime = function->runtime_file ? function : of_runtime;
        innermost = function;
    }
    add_leaf(hot, (struct leaf){.function = innermost, .weight = entry->running_weight}, thread);
    if (label)
        entered = innermost = label;
    if (of_runtime && (label || (caller && !caller->name)))
        caller = of_runtime;
    const bool names_entry = entered && (is_in_libc(entered) || is_in_go_library(entered));
    add_leaf(waits,
             (struct leaf){.function = names_entry ? entered : innermost,
                           .caller = caller && !is_in_libc(caller) ? caller : NULL,
                           .weight = entry->weight - entry->running_weight},
             thread);
}

/* Returns the hint about JIT code, or NULL. */
static const char *find_leaves(const struct sample_report *report, struct leaf_list *hot,
                               struct leaf_list *waits)
{
    AUTO_STACK_CURSOR struct stack_cursor cursor = {
        .profile = report->profile, .namer = report->namer, .filter = &report->shape.filter};
    struct jit_evidence jit = {0};
    while (stack_cursor_next(&cursor)) {
        add_stack(&cursor, hot, waits);
        vec_each (step, &cursor.steps)
            jit_evidence_add(&jit, step->location->function);
    }
    return jit_evidence_hint(jit);
}

static int compare_leaves(const void *left, const void *right)
{
    const struct leaf *a = left, *b = right;
    return COMPARE(b->weight, a->weight) ?: COMPARE(a->order, b->order);
}

static void write_leaves(struct buffer *out, const char *title, struct leaf_list *leaves,
                         uint64_t all)
{
    if (!leaves->weight)
        return;
    buffer_printf(out, "  %s, %" PRIu64 " of %" PRIu64 " stacks:\n", title, leaves->weight, all);
    vec_sort(&leaves->items, compare_leaves);
    for (size_t i = 0; i < MIN(leaves->items.count, (size_t)MAX_LISTED); i++) {
        const struct leaf *leaf = &leaves->items.items[i];
        buffer_printf(out, "    %5.1f%%  ", 100.0 * (double)leaf->weight / (double)leaves->weight);
        function_write(out, leaf->function, false, NAME_CELLS);
        if (leaf->caller) {
            buffer_add_text(out, "  from ");
            function_write(out, leaf->caller, false, NAME_CELLS);
        }
        if (leaf->threads)
            buffer_printf(out, "  %u thread%s", leaf->threads, plural(leaf->threads));
        if (leaf->tasks)
            buffer_printf(out, "  %u task%s", leaf->tasks, plural(leaf->tasks));
        buffer_add_char(out, '\n');
    }
}

static void write_thread(struct buffer *out, const struct profile *profile, pid_t tid)
{
    const struct profile_thread *thread = profile_find_thread(profile, tid);
    if (thread && thread->task_count) {
        text_escape(out, thread->name);
        return;
    }
    buffer_printf(out, "Thread_%d (", tid);
    text_escape(out, thread ? thread->name : "not seen alive");
    buffer_add_char(out, ')');
}

static int compare_contention(const void *left, const void *right)
{
    const struct contention *a = left, *b = right;
    return COMPARE(b->weight, a->weight) ?: COMPARE(a->lock.address, b->lock.address);
}

static void write_locks(struct buffer *out, const struct profile *profile)
{
    const size_t count = profile->contentions.count;
    if (!count)
        return;
    AUTO_FREE struct contention *all = alloc_copy(profile->contentions.items, count * sizeof *all);
    qsort(all, count, sizeof *all, compare_contention);
    buffer_add_text(out, "  Contended mutexes:\n");
    for (size_t i = 0; i < MIN(count, (size_t)MAX_LISTED); i++) {
        buffer_printf(out, "    0x%" PRIx64 ", %sheld by ", all[i].lock.address,
                      all[i].lock.owner && all[i].lock.is_owner_inferred ? "probably " : "");
        if (all[i].lock.owner)
            write_thread(out, profile, all[i].lock.owner);
        else
            buffer_add_text(out,
                            all[i].first_waiter < 0 ? "an unknown owner" : "an unknown thread");
        buffer_add_text(out, ": ");
        write_thread(out, profile, all[i].first_waiter);
        buffer_printf(out, "%s waited for %" PRIu64 " sample%s\n",
                      all[i].has_more ? " and others" : "", all[i].weight, plural(all[i].weight));
    }
}

/* Names the thread with the most such samples, and counts the others. */
static void write_gil_users(struct buffer *out, const struct profile *profile, bool are_waiting)
{
    const struct profile_thread *first = NULL;
    uint64_t most = 0, all = 0, count = 0;
    vec_each (thread, &profile->threads) {
        const uint64_t weight = are_waiting ? thread->gil_wait_weight : thread->gil_weight;
        first = weight > most ? thread : first;
        most = MAX(most, weight);
        all += weight;
        count += weight > 0;
    }
    if (!first)
        return;
    buffer_add_text(out, are_waiting ? "  Waiting for the GIL: " : "  Holding the GIL: ");
    write_thread(out, profile, first->tid);
    buffer_printf(out, " in %" PRIu64 " of %" PRIu64 " sample%s", most, profile->ticks,
                  plural(profile->ticks));
    if (count > 1)
        buffer_printf(out, ", and %" PRIu64 " more thread%s in %" PRIu64 " stack%s", count - 1,
                      plural(count - 1), all - most, plural(all - most));
    buffer_add_char(out, '\n');
}

static void write_line(struct buffer *out, const char *indent, struct buffer *text)
{
    buffer_add_text(out, indent);
    text_fit(out, buffer_text(text), LINE_CELLS, CUT_END);
    buffer_add_char(out, '\n');
    text->size = 0;
}

static void write_stuck(struct buffer *out, const struct wait_graph *graph)
{
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < MIN(graph->findings.count, (size_t)2); i++) {
        const struct finding *finding = &graph->findings.items[i];
        if (!finding->stuck)
            continue;
        why_add_headline(&text, finding);
        write_line(out, "  ", &text);
        for (size_t at = 0; at < MIN(finding->groups.count, (size_t)MAX_LISTED); at++) {
            why_add_description(&text, &finding->groups.items[at]);
            write_line(out, "    ", &text);
            why_write_frames(out, &finding->groups.items[at], MAX_FRAMES);
        }
    }
}

void sample_write_findings(struct buffer *out, const struct sample_report *report)
{
    CLEANUP(leaf_list_free) struct leaf_list hot = {0};
    CLEANUP(leaf_list_free) struct leaf_list waits = {0};
    const char *jit_hint = find_leaves(report, &hot, &waits);
    buffer_add_text(out, "\nFindings:\n");
    if (report->analysis)
        write_stuck(out, &report->analysis->graph);
    write_leaves(out, "Running", &hot, hot.weight + waits.weight);
    write_leaves(out, "Blocked", &waits, hot.weight + waits.weight);
    write_locks(out, report->profile);
    write_gil_users(out, report->profile, false);
    write_gil_users(out, report->profile, true);
    buffer_add_text(out, hot.weight + waits.weight ? "" : "  There is no stack to show.\n");
    if (jit_hint)
        buffer_printf(out, "  Note: %s.\n", jit_hint);
}
