#include "libcore/profile/naming/scribe.h"

#include "libcore/base/text.h"
#include "libcore/base/vec_index.h"
#include "libcore/profile/naming/routines.h"

enum {
    MAX_REMEMBERED_STACKS = 1 << 20, /* one that is forgotten is merely sent again */
    CODE_BUDGET = 256 << 10,
    SELF_FACTOR = 16, /* a function's own time counts so much more than that of its callees */
    COLDEST = 1000,   /* in parts of the whole */
};

struct known_thread {
    pid_t pid, tid;
    char name[TASK_NAME_SIZE];
    int64_t number, leader; /* the first is -1 until it has been sent */
};

struct sent_frame {
    struct frame frame;
    const struct function *function;
    int64_t number;
    double heat;
};

typedef VEC(struct sent_frame) sent_frames;

struct scribe {
    struct symbolizer *symbolizer;
    struct event_sink sink;
    struct place_sender places;
    struct map threads, leaders; /* by tid; and by pid, a thread's number plus 1 */
    sent_frames frames;
    struct map frame_index, stacks;
    int64_t thread_count, stack_count;
    double heat;
    int64_t numbers[MAX_STACK_FRAMES];
};

struct scribe *scribe_new(struct symbolizer *symbolizer, struct event_sink sink)
{
    struct scribe *scribe = alloc_zeroed(1, sizeof *scribe);
    scribe->symbolizer = symbolizer;
    scribe->sink = sink;
    return scribe;
}

void scribe_free(struct scribe *scribe)
{
    map_free(&scribe->places.numbers);
    map_free_with(&scribe->threads, free);
    map_free(&scribe->leaders);
    vec_free(&scribe->frames);
    map_free(&scribe->frame_index);
    map_free(&scribe->stacks);
    free(scribe);
}

static void send_thread(const struct scribe *scribe, const struct known_thread *thread)
{
    const struct numbered_thread numbered = {thread->number, thread->pid, thread->tid,
                                             thread->leader, thread->name};
    event_send(scribe->sink, (struct event){EVENT_NUMBERED_THREAD, .thread = &numbered});
}

static struct known_thread *thread_of(struct scribe *scribe, const struct event *event)
{
    union map_value *slot = map_put(&scribe->threads, (uint64_t)event->tid);
    struct known_thread *thread = slot->pointer ?: (slot->pointer = NEW(struct known_thread, -1));
    if (thread->pid != event->pid)
        *thread = (struct known_thread){event->pid, event->tid, .number = -1};
    return thread;
}

/* A process is named after its main thread, which therefore goes first. */
static int64_t number_thread(struct scribe *scribe, struct known_thread *thread)
{
    struct known_thread *main = map_get(&scribe->threads, (uint64_t)thread->pid);
    if (thread->number >= 0)
        return thread->number;
    if (main && main != thread && main->pid == main->tid)
        number_thread(scribe, main);
    uint64_t *leader = &map_put(&scribe->leaders, (uint64_t)thread->pid)->number;
    thread->number = scribe->thread_count++;
    *leader = *leader ?: (uint64_t)thread->number + 1;
    thread->leader = (int64_t)*leader - 1;
    send_thread(scribe, thread);
    return thread->number;
}

static bool is_in_module(struct frame frame)
{
    return frame.module < MODULE_LABEL;
}

static const struct place *place_of(const struct scribe *scribe, struct frame frame)
{
    const struct namer namer = symbolizer_namer(scribe->symbolizer);
    return namer.name(namer.context, frame);
}

/* The kernel's addresses are secret, so its frames have only their names. */
static int64_t send_frame(struct scribe *scribe, struct frame frame, int64_t replaces)
{
    const struct place *place = place_of(scribe, frame);
    if (!is_in_module(frame) && frame.module != MODULE_REMARK)
        return place_sender_send(&scribe->places, scribe->sink, place);
    struct named_place named = place_sender_describe(&scribe->places, scribe->sink, place);
    named.address = is_in_module(frame) ? (int64_t)frame.offset : 0;
    named.remark = is_in_module(frame) ? 0 : (int64_t)frame.offset + 1;
    named.is_guessed = frame.guessed;
    named.replaces = replaces;
    return place_sender_add(&scribe->places, scribe->sink, &named);
}

/* A JIT compiler may put another function at the same address. */
static struct sent_frame *find_frame(struct scribe *scribe, struct frame frame)
{
    const struct function *function = place_outermost(place_of(scribe, frame))->function;
    const uint64_t key = hash_mix(hash_bytes(&frame, sizeof frame), (uintptr_t)function);
    return vec_find_or_add(&scribe->frames, &scribe->frame_index, key,
                           (struct sent_frame){frame, function, send_frame(scribe, frame, 0)});
}

static int64_t number_stack(struct scribe *scribe, const struct sample *sample)
{
    const size_t depth = MIN(sample->depth, (size_t)MAX_STACK_FRAMES);
    const double heat = sample->running ? (double)sample->weight : 0;
    for (size_t i = 0; i < depth; i++) {
        const bool is_cut = i + 1 == depth && depth < sample->depth;
        struct sent_frame *sent =
            find_frame(scribe, is_cut ? frame_of_remark(REMARK_CUT) : sample->frames[i]);
        sent->heat += i ? heat : heat * SELF_FACTOR;
        scribe->numbers[i] = sent->number;
    }
    scribe->heat += heat * SELF_FACTOR;
    if (scribe->stacks.count == MAX_REMEMBERED_STACKS)
        map_free(&scribe->stacks);
    uint64_t *known =
        &map_put(&scribe->stacks, hash_bytes(scribe->numbers, depth * sizeof *scribe->numbers))
             ->number;
    if (!*known) {
        event_send(scribe->sink, (struct event){EVENT_STACK, .stack = {scribe->numbers, depth}});
        *known = (uint64_t)++scribe->stack_count;
    }
    return (int64_t)*known - 1;
}

static void take_sample(struct scribe *scribe, const struct event *event)
{
    const struct sample *sample = &event->sample;
    struct timed_sample timed = {event->time_ns, .weight = (int64_t)sample->weight,
                                 .cpu = (int64_t)sample->cpu - 1, .is_blocked = !sample->running};
    timed.thread = number_thread(scribe, thread_of(scribe, event));
    timed.stack = number_stack(scribe, sample);
    event_send(scribe->sink, (struct event){EVENT_TIMED_SAMPLE, timed.time_ns, .timed = &timed});
}

void scribe_take(struct scribe *scribe, const struct event *event)
{
    if (event->kind == EVENT_SAMPLE) {
        take_sample(scribe, event);
    } else if (event->kind == EVENT_THREAD) {
        struct known_thread *thread = thread_of(scribe, event);
        text_copy(thread->name, sizeof thread->name, event->text);
        if (thread->number >= 0)
            send_thread(scribe, thread);
    } else if (event->kind == EVENT_EXIT && event->tid) {
        free(map_get(&scribe->threads, (uint64_t)event->tid));
        map_remove(&scribe->threads, (uint64_t)event->tid);
    } else if (event->kind == EVENT_EXIT) {
        map_remove(&scribe->leaders, (uint64_t)event->pid);
    } else if (event->kind >= EVENT_MOMENTS && event->kind < EVENT_END) {
        event_send(scribe->sink, *event);
    }
}

static int compare_heat(const void *left, const void *right)
{
    const struct sent_frame *a = left, *b = right;
    return COMPARE(b->heat, a->heat) ?: COMPARE(a->number, b->number);
}

static void send_hot_code(struct scribe *scribe)
{
    sent_frames functions = {0};
    AUTO_MAP struct map index = {0};
    vec_each (sent, &scribe->frames)
        if (is_in_module(sent->frame))
            vec_find_or_add(&functions, &index, (uintptr_t)sent->function,
                            (struct sent_frame){sent->frame, sent->function, sent->number})
                ->heat += sent->heat;
    vec_sort(&functions, compare_heat);
    size_t spent = 0;
    vec_each (function, &functions)
        if (spent < CODE_BUDGET && function->heat * COLDEST > scribe->heat)
            spent += routine_send_from_file(&scribe->places, scribe->sink, scribe->symbolizer,
                                            function->frame);
    vec_free(&functions);
}

void scribe_finish(struct scribe *scribe)
{
    symbolizer_refresh(scribe->symbolizer);
    vec_each (sent, &scribe->frames)
        if (!sent->function->name && place_outermost(place_of(scribe, sent->frame))->function->name)
            send_frame(scribe, sent->frame, sent->number + 1);
    send_hot_code(scribe);
}
