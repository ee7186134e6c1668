#include "libcore/profile/naming/stack_interner.h"

#include "libcore/base/text.h"
#include "libcore/base/vec_index.h"
#include "libcore/profile/naming/function_disassembly.h"

enum {
    MAX_REMEMBERED_STACKS = 1 << 20, /* one that is forgotten is merely sent again */
    CODE_BUDGET = 256 << 10,
    SELF_FACTOR = 16, /* a function's own time counts so much more than that of its callees */
    COLDEST = 1000,   /* code with less than 1/COLDEST of the heat is not sent */
};

struct known_thread {
    pid_t pid, tid;
    char name[THREAD_NAME_SIZE];
    int64_t number, leader; /* `number` is -1 until the thread has been sent */
};

struct sent_frame {
    struct frame frame;
    const struct function *function;
    int64_t number;
    double heat;
};

typedef VEC(struct sent_frame) sent_frames;

struct stack_interner {
    struct symbolizer *symbolizer;
    struct event_sink sink;
    struct location_sender locations;
    struct map threads, leaders; /* by tid; and by pid, a thread's number plus 1 */
    sent_frames frames;
    struct map frame_index, stacks;
    int64_t thread_count, stack_count;
    double heat;
    int64_t numbers[MAX_STACK_FRAMES];
};

struct stack_interner *stack_interner_new(struct symbolizer *symbolizer, struct event_sink sink)
{
    struct stack_interner *interner = alloc_zeroed(1, sizeof *interner);
    interner->symbolizer = symbolizer;
    interner->sink = sink;
    return interner;
}

void stack_interner_free(struct stack_interner *interner)
{
    map_free(&interner->locations.numbers);
    map_free_with(&interner->threads, free);
    map_free(&interner->leaders);
    vec_free(&interner->frames);
    map_free(&interner->frame_index);
    map_free(&interner->stacks);
    free(interner);
}

static void send_thread(const struct stack_interner *interner, const struct known_thread *thread)
{
    const struct numbered_thread numbered = {.number = thread->number,
                                             .pid = thread->pid,
                                             .tid = thread->tid,
                                             .leader = thread->leader,
                                             .name = thread->name};
    event_send(interner->sink, (struct event){EVENT_NUMBERED_THREAD, .thread = &numbered});
}

static struct known_thread *thread_of(struct stack_interner *interner, const struct event *event)
{
    union map_value *slot = map_put(&interner->threads, (uint64_t)event->tid);
    struct known_thread *thread =
        slot->pointer ?: (slot->pointer = NEW(struct known_thread, .pid = -1));
    if (thread->pid != event->pid)
        *thread = (struct known_thread){event->pid, event->tid, .number = -1};
    return thread;
}

/* A process is named after its main thread, which therefore goes first. */
static int64_t number_thread(struct stack_interner *interner, struct known_thread *thread)
{
    struct known_thread *main = map_get(&interner->threads, (uint64_t)thread->pid);
    if (thread->number >= 0)
        return thread->number;
    if (main && main != thread && main->pid == main->tid)
        number_thread(interner, main);
    uint64_t *leader = &map_put(&interner->leaders, (uint64_t)thread->pid)->number;
    thread->number = interner->thread_count++;
    *leader = *leader ?: (uint64_t)thread->number + 1;
    thread->leader = (int64_t)*leader - 1;
    send_thread(interner, thread);
    return thread->number;
}

static const struct source_location *location_of(const struct stack_interner *interner,
                                                 struct frame frame)
{
    const struct namer namer = symbolizer_namer(interner->symbolizer);
    return namer.name(namer.context, frame);
}

/* The kernel's addresses are secret, so its frames have only their names. */
static int64_t send_frame(struct stack_interner *interner, struct frame frame, int64_t replaces)
{
    const struct source_location *location = location_of(interner, frame);
    const bool has_flags = frame.guessed || frame.is_interpreter;
    if (!frame_is_in_module(frame) && frame.module != MODULE_PSEUDO && !has_flags)
        return location_sender_send(&interner->locations, interner->sink, location);
    struct named_location named =
        location_sender_describe(&interner->locations, interner->sink, location);
    named.address = frame_is_in_module(frame) ? (int64_t)frame.offset : 0;
    named.pseudo_frame = frame.module == MODULE_PSEUDO ? (int64_t)frame.offset + 1 : 0;
    named.is_guessed = frame.guessed;
    named.is_interpreter = frame.is_interpreter;
    named.replaces = replaces;
    return location_sender_add(&interner->locations, interner->sink, &named);
}

/* A JIT compiler may put another function at the same address. */
static struct sent_frame *find_frame(struct stack_interner *interner, struct frame frame)
{
    const struct function *function = location_outermost(location_of(interner, frame))->function;
    const uint64_t key = hash_mix(hash_bytes(&frame, sizeof frame), (uintptr_t)function);
    return vec_find_or_add(&interner->frames, &interner->frame_index, key,
                           (struct sent_frame){.frame = frame,
                                               .function = function,
                                               .number = send_frame(interner, frame, 0)});
}

static int64_t number_stack(struct stack_interner *interner, const struct sample *sample)
{
    const size_t depth = MIN(sample->depth, (size_t)MAX_STACK_FRAMES);
    const double heat = sample->running ? (double)sample->weight : 0;
    for (size_t i = 0; i < depth; i++) {
        const bool is_cut = i + 1 == depth && depth < sample->depth;
        struct sent_frame *sent =
            find_frame(interner, is_cut ? frame_of_pseudo(PSEUDO_CUT) : sample->frames[i]);
        sent->heat += i ? heat : heat * SELF_FACTOR;
        interner->numbers[i] = sent->number;
    }
    interner->heat += heat * SELF_FACTOR;
    if (interner->stacks.count == MAX_REMEMBERED_STACKS)
        map_free(&interner->stacks);
    uint64_t *known = &map_put(&interner->stacks,
                               hash_bytes(interner->numbers, depth * sizeof *interner->numbers))
                           ->number;
    if (!*known) {
        event_send(interner->sink,
                   (struct event){EVENT_STACK, .stack = {interner->numbers, depth}});
        *known = (uint64_t)++interner->stack_count;
    }
    return (int64_t)*known - 1;
}

static void take_sample(struct stack_interner *interner, const struct event *event)
{
    const struct sample *sample = &event->sample;
    struct timed_sample timed = {event->time_ns, .weight = (int64_t)sample->weight,
                                 .cpu = (int64_t)sample->cpu - 1, .is_blocked = !sample->running};
    timed.thread = number_thread(interner, thread_of(interner, event));
    timed.stack = number_stack(interner, sample);
    event_send(interner->sink, (struct event){EVENT_TIMED_SAMPLE, timed.time_ns, .timed = &timed});
}

void stack_interner_take(struct stack_interner *interner, const struct event *event)
{
    if (event->kind == EVENT_SAMPLE) {
        take_sample(interner, event);
    } else if (event->kind == EVENT_THREAD) {
        struct known_thread *thread = thread_of(interner, event);
        text_copy(thread->name, sizeof thread->name, event->text);
        if (thread->number >= 0)
            send_thread(interner, thread);
    } else if (event->kind == EVENT_EXIT && event->tid) {
        free(map_get(&interner->threads, (uint64_t)event->tid));
        map_remove(&interner->threads, (uint64_t)event->tid);
    } else if (event->kind == EVENT_EXIT) {
        map_remove(&interner->leaders, (uint64_t)event->pid);
    } else if (event->kind == EVENT_TRACE_RECORDS || event->kind == EVENT_TICKS ||
               event->kind == EVENT_RESUMED || event->kind == EVENT_LOST ||
               event->kind == EVENT_NOTICE || event->kind == EVENT_CAUGHT_UP) {
        event_send(interner->sink, *event);
    }
}

static int compare_heat(const void *left, const void *right)
{
    const struct sent_frame *a = left, *b = right;
    return COMPARE(b->heat, a->heat) ?: COMPARE(a->number, b->number);
}

static void send_hot_code(struct stack_interner *interner)
{
    AUTO_VEC sent_frames functions = {0};
    AUTO_MAP struct map index = {0};
    vec_each (sent, &interner->frames)
        if (frame_is_in_module(sent->frame))
            vec_find_or_add(&functions, &index, (uintptr_t)sent->function,
                            (struct sent_frame){.frame = sent->frame,
                                                .function = sent->function,
                                                .number = sent->number})
                ->heat += sent->heat;
    vec_sort(&functions, compare_heat);
    AUTO_BUFFER struct buffer bytes = {0};
    size_t spent = 0;
    vec_each (function, &functions) {
        struct function_code code;
        if (spent >= CODE_BUDGET || function->heat * COLDEST <= interner->heat ||
            !symbolizer_read_function(interner->symbolizer, &function->frame, &code, &bytes))
            continue;
        disassembly_send(&interner->locations, interner->sink,
                         symbolizer_namer(interner->symbolizer), function->frame, code);
        spent += code.size;
    }
}

void stack_interner_finish(struct stack_interner *interner)
{
    symbolizer_refresh(interner->symbolizer);
    vec_each (sent, &interner->frames)
        if (!sent->function->name &&
            location_outermost(location_of(interner, sent->frame))->function->name)
            send_frame(interner, sent->frame, sent->number + 1);
    send_hot_code(interner);
}
