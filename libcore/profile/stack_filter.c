#include "libcore/profile/stack_filter.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "libcore/base/clock.h"
#include "libcore/base/text.h"

enum match_flag { MATCH_KNOWN = 1, FOCUSED = 2, EXCLUDED = 4, CHARGED = 8 };
enum { LONGEST_CYCLE = 8 };

struct stack_filter stack_filter_copy(const struct stack_filter *filter)
{
    struct stack_filter copy = *filter;
    vec_detach(&copy.processes);
    vec_detach(&copy.threads);
    vec_detach(&copy.focus);
    vec_detach(&copy.exclude);
    vec_detach(&copy.charge);
    return copy;
}

void stack_filter_free(struct stack_filter *filter)
{
    vec_free(&filter->processes);
    vec_free(&filter->threads);
    vec_free(&filter->focus);
    vec_free(&filter->exclude);
    vec_free(&filter->charge);
}

static void describe_list(struct buffer *out, size_t start, const char *words,
                          const pattern_list *patterns)
{
    vec_each (pattern, patterns)
        buffer_printf(out, "%s%s %s", out->size > start ? ", " : "", words, *pattern);
}

void stack_filter_describe(struct buffer *out, const struct stack_filter *filter)
{
    const size_t start = out->size;
    if (filter->range.from_ns || filter->range.to_ns)
        buffer_printf(out, "from %.3f s", clock_seconds(filter->range.from_ns));
    if (filter->range.to_ns)
        buffer_printf(out, " to %.3f s", clock_seconds(filter->range.to_ns));
    if (filter->range.cpu)
        buffer_printf(out, "%sCPU %d", out->size > start ? ", " : "", (int)filter->range.cpu - 1);
    describe_list(out, start, "process", &filter->processes);
    describe_list(out, start, "thread", &filter->threads);
    describe_list(out, start, "focus on", &filter->focus);
    describe_list(out, start, "no stack with", &filter->exclude);
    describe_list(out, start, "callers charged for", &filter->charge);
    if (filter->collapses_recursion)
        buffer_printf(out, "%srecursion collapsed", out->size > start ? ", " : "");
    if (filter->skips_inlined)
        buffer_printf(out, "%sno inlined functions", out->size > start ? ", " : "");
    if (filter->shows_interpreter)
        buffer_printf(out, "%sthe interpreter's frames too", out->size > start ? ", " : "");
    if (filter->max_depth)
        buffer_printf(out, "%sat most %zu frames", out->size > start ? ", " : "",
                      filter->max_depth);
}

bool patterns_match(const pattern_list *patterns, const char *name, char sequel)
{
    for (size_t i = 0; name && i < patterns->count; i++) {
        const char *rest = text_after(name, patterns->items[i]);
        if ((rest && (!*rest || *rest == sequel)) || fnmatch(patterns->items[i], name, 0) == 0)
            return true;
    }
    return false;
}

static bool is_picked(const pattern_list *patterns, const char *name, pid_t id)
{
    char number[16];
    if (!patterns->count)
        return true;
    snprintf(number, sizeof number, "%d", id);
    return patterns_match(patterns, name, 0) || patterns_match(patterns, number, 0);
}

bool stack_filter_shows_thread(const struct stack_filter *filter,
                               const struct profile_thread *thread)
{
    return is_picked(&filter->threads, thread->name, thread->tid) &&
           is_picked(&filter->processes, thread->process_name, thread->pid);
}

bool patterns_match_function(const pattern_list *patterns, const struct function *function)
{
    char offset[24];
    if (!function->name)
        snprintf(offset, sizeof offset, "0x%" PRIx64, function->offset);
    return patterns_match(patterns, function->name ?: offset, '(') ||
           patterns_match(patterns, function->short_name, '(');
}

bool patterns_match_code(const pattern_list *patterns, const struct function *function)
{
    return patterns_match_function(patterns, function) ||
           (function->module &&
            patterns_match(patterns, text_base_name(function->module->path), '.'));
}

static uint64_t match_flags(struct stack_cursor *cursor, const struct function *function)
{
    const struct stack_filter *filter = cursor->filter;
    if (!filter->focus.count && !filter->exclude.count && !filter->charge.count)
        return MATCH_KNOWN;
    uint64_t *flags = &map_put(&cursor->flags_by_function, (uintptr_t)function)->number;
    if (*flags)
        return *flags;
    return *flags = MATCH_KNOWN |
                    (patterns_match_function(&filter->focus, function) ? FOCUSED : 0) |
                    (patterns_match_function(&filter->exclude, function) ? EXCLUDED : 0) |
                    (patterns_match_code(&filter->charge, function) ? CHARGED : 0);
}

void stack_cursor_free(struct stack_cursor *cursor)
{
    vec_free(&cursor->steps);
    map_free(&cursor->flags_by_function);
}

static void expand(struct stack_cursor *cursor, const struct profile_entry *entry)
{
    const struct stack stack = profile_stack(cursor->profile, entry);
    cursor->steps.count = 0;
    for (const struct frame *frame = stack.frames; frame < stack.frames + stack.depth; frame++) {
        if (frame->is_interpreter && !cursor->filter->shows_interpreter)
            continue;
        for (const struct source_location *location =
                 cursor->namer.name(cursor->namer.context, *frame);
             location; location = location->outer)
            if (!location->outer || !cursor->filter->skips_inlined)
                vec_push(&cursor->steps, (struct stack_step){.location = location,
                                                             .offset = frame->offset,
                                                             .guessed = frame->guessed});
    }

    struct stack_step *steps = cursor->steps.items;
    for (size_t low = 0, high = cursor->steps.count; low + 1 < high--; low++) {
        const struct stack_step outer = steps[high];
        steps[high] = steps[low];
        steps[low] = outer;
    }
}

/* If the last few functions repeat those before them, they take their place. Returns the count. */
static size_t collapse(struct stack_step *steps, size_t count)
{
    for (size_t cycle = 1; cycle <= MIN(count / 2, (size_t)LONGEST_CYCLE); cycle++) {
        struct stack_step *first = steps + count - 2 * cycle, *second = first + cycle;
        size_t same = 0;
        while (same < cycle && first[same].location->function == second[same].location->function)
            same++;
        if (same == cycle) {
            memcpy(first, second, cycle * sizeof *steps);
            return count - cycle;
        }
    }
    return count;
}

static size_t shorten(struct stack_step *steps, size_t count, size_t max_depth)
{
    if (!max_depth || count <= max_depth)
        return count;
    const size_t outer = max_depth / 2, inner = max_depth - outer - 1;
    steps[outer] = (struct stack_step){.location = location_of_pseudo(PSEUDO_PRUNED)};
    memmove(steps + outer + 1, steps + count - inner, inner * sizeof *steps);
    return max_depth;
}

bool stack_cursor_seek(struct stack_cursor *cursor, const struct profile_entry *entry)
{
    const struct stack_filter *filter = cursor->filter;
    cursor->entry = entry;
    if (!stack_filter_shows_thread(filter, &cursor->profile->threads.items[entry->thread]))
        return false;
    expand(cursor, entry);

    struct stack_step *steps = cursor->steps.items;
    bool is_in_focus = !filter->focus.count;
    size_t kept = 0;
    vec_each (step, &cursor->steps) {
        const uint64_t flags = match_flags(cursor, step->location->function);
        if (flags & EXCLUDED)
            return false;
        is_in_focus |= (flags & FOCUSED) != 0;
        if (!is_in_focus || flags & CHARGED)
            continue;
        steps[kept++] = *step;
        kept = filter->collapses_recursion ? collapse(steps, kept) : kept;
    }
    cursor->steps.count = shorten(steps, kept, filter->max_depth);
    if (!kept)
        vec_push(&cursor->steps,
                 (struct stack_step){.location = location_of_pseudo(PSEUDO_CHARGED)});
    return is_in_focus;
}

bool stack_cursor_next(struct stack_cursor *cursor)
{
    const struct profile_entry *entries = cursor->profile->entries.items;
    size_t i = cursor->entry ? (size_t)(cursor->entry - entries) + 1 : 0;
    while (i < cursor->profile->entries.count)
        if (stack_cursor_seek(cursor, &entries[i++]))
            return true;
    cursor->entry = NULL;
    return false;
}
