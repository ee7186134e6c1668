#include "libcore/instruments/probe/model/contexts.h"

enum { SENT_DEPTH = 256 };

void contexts_free(struct contexts *contexts)
{
    vec_free(&contexts->items);
    vec_free(&contexts->functions);
    vec_free(&contexts->threads);
    map_free(&contexts->children);
    map_free(&contexts->roots);
    intern_free(&contexts->texts);
}

uint32_t contexts_add_function(struct contexts *contexts, struct counted_function function)
{
    function.name = function.name ? intern_text(&contexts->texts, function.name) : NULL;
    function.module = intern_text(&contexts->texts, function.module);
    function.build_id = intern_text(&contexts->texts, function.build_id);
    vec_push(&contexts->functions, function);
    return (uint32_t)contexts->functions.count - 1;
}

static uint32_t find_or_add(struct contexts *contexts, struct map *index, uint64_t key,
                            struct context context)
{
    const union map_value *known = map_find(index, key);
    if (known || contexts->items.count == MAX_CONTEXTS)
        return known ? (uint32_t)known->number : 0;
    vec_push(&contexts->items, context);
    return (uint32_t)(map_put(index, key)->number = contexts->items.count);
}

uint32_t contexts_thread(struct contexts *contexts, uint64_t key, pid_t pid, pid_t tid,
                         const char *name)
{
    const uint32_t root =
        find_or_add(contexts, &contexts->roots, key,
                    (struct context){0, NO_FUNCTION, (uint32_t)contexts->threads.count});
    if (!root)
        return 0;
    const uint32_t number = contexts->items.items[root - 1].thread;
    if (number == contexts->threads.count)
        vec_push(&contexts->threads, (struct counted_thread){pid, tid});
    memcpy(contexts->threads.items[number].name, name, sizeof contexts->threads.items->name - 1);
    return root;
}

uint32_t contexts_call(struct contexts *contexts, uint32_t parent, uint32_t function,
                       uint64_t calls)
{
    const uint32_t context =
        parent ? find_or_add(
                     contexts, &contexts->children, (uint64_t)parent << 32 | function,
                     (struct context){parent, function, contexts->items.items[parent - 1].thread})
               : 0;
    *(context ? &contexts->items.items[context - 1].calls : &contexts->lost) += calls;
    return context;
}

void contexts_charge(struct contexts *contexts, uint32_t context, uint64_t self_ns,
                     uint64_t wait_ns)
{
    if (!context || !contexts->items.items[context - 1].parent)
        return;
    contexts->items.items[context - 1].self_ns += self_ns;
    contexts->items.items[context - 1].wait_ns += MIN(wait_ns, self_ns);
}

static void send_names(const struct contexts *contexts, struct event_sink sink)
{
    AUTO_MAP struct map leaders = {0};
    vec_each (function, &contexts->functions)
        event_send(sink,
                   (struct event){EVENT_LOCATION, .location = &(struct named_location){
                                                      function->name, .module = function->module,
                                                      .offset = (int64_t)function->offset,
                                                      .outer = -1, .build_id = function->build_id,
                                                      .address = (int64_t)function->offset}});
    event_send(sink,
               (struct event){EVENT_LOCATION, .location = &(struct named_location){
                                                  .outer = -1, .pseudo_frame = PSEUDO_CUT + 1}});
    for (size_t i = 0; i < contexts->threads.count; i++) {
        const struct counted_thread *thread = &contexts->threads.items[i];
        uint64_t *leader = &map_put(&leaders, (uint64_t)thread->pid)->number;
        *leader = *leader ?: i + 1;
        event_send(sink,
                   (struct event){EVENT_NUMBERED_THREAD, .thread = &(struct numbered_thread){
                                                             (int64_t)i, thread->pid, thread->tid,
                                                             (int64_t)*leader - 1, thread->name}});
    }
}

/* A sample needs a weight to count, and has room for only so many calls. */
static void send_times(const struct context *context, int64_t stack, struct event_sink sink)
{
    struct timed_sample sample = {0, context->thread, stack, (int64_t)context->wait_ns, -1, true};
    uint64_t calls = MIN(context->calls, UINT64_C(1) << 44);
    if (sample.weight)
        event_send(sink, (struct event){EVENT_TIMED_SAMPLE, .timed = &sample});
    sample.is_blocked = false;
    sample.weight = (int64_t)(context->self_ns - context->wait_ns ?: 1);
    do {
        sample.calls = (int64_t)MIN(calls, (uint64_t)UINT32_MAX);
        event_send(sink, (struct event){EVENT_TIMED_SAMPLE, .timed = &sample});
        sample.weight = 1;
    } while (calls -= (uint64_t)sample.calls);
}

void contexts_send(const struct contexts *contexts, struct event_sink sink)
{
    const struct context *items = contexts->items.items;
    /* By context: its depth, and itself or the deepest above it that is sent. */
    AUTO_FREE uint32_t(*locations)[2] = alloc_zeroed(contexts->items.count + 1, sizeof *locations);
    AUTO_MAP struct map sent = {0};
    int64_t stack[SENT_DEPTH + 2];
    send_names(contexts, sink);
    for (uint32_t number = 1; number <= contexts->items.count; number++) {
        const struct context *context = &items[number - 1];
        size_t depth = 0;
        if (!context->parent)
            continue;
        locations[number][0] = locations[context->parent][0] + 1;
        const uint32_t anchor = locations[number][1] =
            locations[number][0] <= SENT_DEPTH ? number : locations[context->parent][1];
        uint64_t *known = &map_put(&sent, (uint64_t)anchor << 32 |
                                              (anchor == number ? NO_FUNCTION : context->function))
                               ->number;
        if (!*known && anchor != number) {
            stack[depth++] = context->function;
            stack[depth++] = (int64_t)contexts->functions.count;
        }
        for (uint32_t at = anchor; !*known && items[at - 1].parent; at = items[at - 1].parent)
            stack[depth++] = items[at - 1].function;
        if (!*known) {
            event_send(sink, (struct event){EVENT_STACK, .stack = {stack, depth}});
            *known = sent.count;
        }
        send_times(context, (int64_t)*known - 1, sink);
    }
}
