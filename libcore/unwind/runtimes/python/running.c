#include "libcore/unwind/runtimes/python/running.h"

enum { ATTEMPTS = 6 };
/* The frames further out than these change only if all of these do, so one look is enough. */
enum { WATCHED_FRAMES = 6, LOOKS = 8, FEWEST_LOOKS_ALIVE = LOOKS / 2 };

/*
 * The innermost frame in the copy of the data stack, or 0 if the copy does not tell. `named` is the
 * one that the thread's state named just before.
 *
 * That is the highest active one. If a frame above it was called from C, though, that one may not
 * have returned, but be just calling or returning, when no frame is active.
 */
static uint64_t find_innermost(const struct python_walk *walk, uint64_t named)
{
    struct python *python = walk->python;
    const uint64_t chunk = walk->state->chunk;
    uint64_t older_chunk = 0, innermost = 0, below = 0;
    runtime_read_frames(python->memory, chunk + python->layout.chunk.previous, &older_chunk,
                        sizeof older_chunk);
    /* The first chunk leaves its first word unused. */
    uint64_t address = chunk + python->layout.chunk.data + (older_chunk ? 0 : PYTHON_WORD);
    bool is_in_doubt = true;
    for (struct python_frame frame;
         runtime_is_prefetched(python->memory, address, python_frame_header_size(python)) &&
         python_read_frame(python, address, &frame) && python_resolve_frame(python, &frame);
         below = address, address = python_frame_end(python, &frame)) {
        if (frame.is_active && python_frame_is_complete(&frame)) {
            innermost = address;
            is_in_doubt = false;
        } else if (below == innermost) {
            is_in_doubt = !below || frame.is_entry || frame.previous != below;
        }
    }
    return is_in_doubt && named > innermost ? 0 : innermost;
}

/* Notes the call too. The lead is that of a majority vote, which needs no list of candidates. */
static bool is_usual_call(struct python *python, const struct python_frame *caller,
                          const struct python_frame *callee)
{
    enum { CLEAR_LEAD = 3, MAX_LEAD = 8 };
    struct python_place *place = python_code_place(python, caller->code, caller->offset);
    if (!place->lead)
        place->usual_callee = callee->code_address;
    if (place->usual_callee != callee->code_address)
        return place->lead-- < CLEAR_LEAD;
    place->lead += place->lead < MAX_LEAD;
    return true;
}

/*
 * Whether the copy of the data stack is proof enough that the next frame has called this one. Even
 * that copy is torn now and then, between two cache lines, so an unusual call needs more. So does
 * one from a frame that has not begun. A generator's call is noted too, so that no other seems
 * usual there.
 */
static bool is_call_in_copy(struct python *python, const struct python_chain *chain, size_t index)
{
    const struct python_frame *frame = &chain->frames.items[index], *caller = frame + 1;
    if (!python_is_from(python, 11))
        return false;
    if (index + 1 == chain->frames.count)
        return !frame->is_in_generator;
    const bool is_usual = is_usual_call(python, caller, frame);
    const bool is_direct = frame->previous == caller->address && !frame->is_entry;
    return is_usual && !frame->is_in_generator && !caller->is_in_generator &&
           python_frame_is_complete(caller) && python_frame_end(python, caller) == frame->address &&
           (python_is_from(python, 14) || is_direct != caller->is_active);
}

/* A generator that has yielded has no caller. From 3.12 on, all other frames have one. */
static bool is_alive(const struct python *python, const struct python_frame *frame)
{
    return frame->is_in_generator || python_is_from(python, 12)
               ? frame->previous
               : frame->is_active || python_is_from(python, 11);
}

static unsigned line_of(struct python *python, const struct python_frame *frame)
{
    return python_code_place(python, frame->code, frame->offset)->line;
}

struct verdict {
    unsigned looks, looks_alive;
    bool has_moved; /* to another instruction; a generator, to another line */
    bool is_replaced;
};

static void compare(struct python *python, const struct python_frame *frame, bool is_innermost,
                    struct python_frame *now, struct verdict *verdict)
{
    const bool is_same = now->code_address == frame->code_address;
    /* Short calls and generators come and go, while their caller stays at one instruction. */
    const bool may_be_away = is_innermost || frame->is_in_generator;
    verdict->looks++;
    if (!is_same || !is_alive(python, now) ||
        (is_innermost && !frame->is_in_generator && !now->is_active)) {
        verdict->is_replaced |= !may_be_away;
        return;
    }
    verdict->looks_alive++;
    verdict->is_replaced |= now->previous != frame->previous;
    if (now->instruction != frame->instruction)
        verdict->has_moved |= !frame->is_in_generator || !python_resolve_frame(python, now) ||
                              line_of(python, now) != line_of(python, frame);
}

typedef VEC(size_t) index_list;

static void look_again(struct python *python, const struct python_chain *chain,
                       const index_list *indices, struct verdict *verdicts)
{
    const size_t size = python_frame_header_size(python);
    AUTO_FREE struct read_request *requests = alloc_zeroed(indices->count + 1, sizeof *requests);
    AUTO_FREE char *bytes = alloc_zeroed(indices->count + 1, size);
    for (size_t i = 0; i < indices->count; i++)
        requests[i] =
            (struct read_request){.address = chain->frames.items[indices->items[i]].address,
                                  .out = bytes + i * size,
                                  .size = size};
    runtime_read_many(python->memory, requests, indices->count);
    struct python_copy header = {0};
    for (size_t i = 0; i < indices->count; i++) {
        const size_t index = indices->items[i];
        memcpy(&header, requests[i].out, size);
        struct python_frame now = requests[i].is_done
                                      ? python_parse_frame(python, requests[i].address, &header)
                                      : (struct python_frame){0};
        compare(python, &chain->frames.items[index], index == 0, &now, &verdicts[index]);
    }
}

/* Lists each frame as often as it is to be looked at. */
static void plan_looks(struct python *python, const struct python_chain *chain, bool doubts_all,
                       index_list *indices)
{
    AUTO_VEC index_list doubtful = {0};
    bool doubts_callee = false;
    for (size_t i = 0; i < chain->frames.count; i++) {
        const bool doubts_call = doubts_all || !is_call_in_copy(python, chain, i);
        if (doubts_call || doubts_callee)
            vec_push(&doubtful, i);
        doubts_callee = doubts_call;
    }
    for (int look = 1; look <= LOOKS; look++)
        for (size_t i = 0; i < doubtful.count && (i < WATCHED_FRAMES || look == LOOKS); i++)
            vec_push(indices, doubtful.items[i]);
}

/* How many of the innermost frames nobody vouches for. */
static size_t count_torn(struct python *python, const struct python_chain *chain, bool doubts_all)
{
    AUTO_VEC index_list indices = {0};
    AUTO_FREE struct verdict *verdicts = alloc_zeroed(chain->frames.count + 1, sizeof *verdicts);
    plan_looks(python, chain, doubts_all, &indices);
    look_again(python, chain, &indices, verdicts);
    for (size_t i = chain->frames.count; i-- > 0;) {
        const struct verdict *verdict = &verdicts[i];
        const bool is_gone = verdict->is_replaced || !is_alive(python, &chain->frames.items[i]) ||
                             verdict->looks_alive * LOOKS < verdict->looks * FEWEST_LOOKS_ALIVE;
        if (is_gone)
            return i + 1;
        if (verdict->has_moved && i)
            return i;
    }
    return 0;
}

/*
 * If the first try has lost a frame, that was most likely a short generator's. To take the next
 * try's stack in its place would charge its time to others. So that one counts as torn too, and
 * keeps only the frames that stay for a while.
 */
enum python_reading python_read_running_chain(const struct python_walk *first_walk,
                                              struct python_chain *chain)
{
    struct python *python = first_walk->python;
    struct python_state state = *first_walk->state;
    const struct python_walk walk = {
        .python = python, .thread = first_walk->thread, .state = &state};
    uint64_t first_named = 0;
    unsigned times_named = 0;
    bool has_lost_frame = false;
    for (unsigned attempt = 1; attempt <= ATTEMPTS; attempt++) {
        runtime_forget_frames(python->memory);
        if (attempt > 1 && !python_read_state(python, state.address, &state))
            break;
        const uint64_t named = python_begin_walk(&walk);
        const bool is_in_chunk = range_has((struct range){state.chunk, state.chunk_limit}, named);
        uint64_t innermost = is_in_chunk ? find_innermost(&walk, named) : named;
        first_named = first_named ?: named;
        times_named += named == first_named;
        /* A return can take long, if it frees much. */
        innermost = innermost ?: times_named == ATTEMPTS ? named : 0;
        if (named && !innermost)
            continue;
        python_walk_frames(&walk, innermost, chain);
        const size_t count = chain->frames.count;
        const size_t torn = chain->is_broken ? count : count_torn(python, chain, has_lost_frame);
        if (!python_check_chain(python, chain)) {
            runtime_forget_all(python->memory);
            continue;
        }
        if (innermost && torn == count) {
            has_lost_frame = true;
            continue;
        }
        if (torn)
            memmove(chain->frames.items, chain->frames.items + torn,
                    (count - torn) * sizeof *chain->frames.items);
        chain->frames.count -= torn;
        return torn || has_lost_frame ? PYTHON_TOP_TORN : PYTHON_WHOLE;
    }
    return PYTHON_TORN;
}
