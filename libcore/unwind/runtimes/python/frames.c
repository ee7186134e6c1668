#include "libcore/unwind/runtimes/python/frames.h"

#include "libcore/unwind/runtimes/python/objects.h"

enum { CODE_UNIT = 2, OWNED_BY_GENERATOR = 1 };
enum { MAX_FRAMES = MAX_STACK_FRAMES / 2, MAX_THREADS_BYTECODES = 1 << 16 };
enum { CHUNK_SIZE = 16 << 10, MAX_CHUNKS = 32, SCATTERED_IN_READ = 64 };
/* The thread may make further calls between our reading the top of its data stack and the copy. */
enum { BYTES_ABOVE_TOP = 1024 };

size_t python_frame_header_size(const struct python *python)
{
    return MIN(python->layout.frame.header_size, sizeof(struct python_copy));
}

static void parse_frame_object(const struct python *python, const struct python_copy *header,
                               struct python_frame *frame)
{
    enum { EXECUTING = 0, UNWINDING = 2 };
    const __auto_type offsets = python->layout.frame;
    const uint64_t state = python_field(header, offsets.state, 1);
    const bool is_old = !python_is_from(python, 10);
    frame->instruction = python_field(header, offsets.instruction, sizeof(int32_t));
    frame->is_active = is_old ? state : state == EXECUTING || state == UNWINDING;
    frame->stack_top =
        is_old ? python_field(header, offsets.stack_top, PYTHON_WORD)
               : python_field(header, offsets.value_stack, PYTHON_WORD) +
                     python_field(header, offsets.stack_top, sizeof(int32_t)) * PYTHON_WORD;
}

struct python_frame python_parse_frame(const struct python *python, uint64_t address,
                                       const struct python_copy *header)
{
    const __auto_type offsets = python->layout.frame;
    struct python_frame frame = {
        .address = address,
        .previous = python_field(header, offsets.previous, PYTHON_WORD),
        .code_address = python_untagged(python_field(header, offsets.code, PYTHON_WORD))};
    if (!python_is_from(python, 11)) {
        parse_frame_object(python, header, &frame);
        return frame;
    }
    const uint64_t owner = python_field(header, offsets.owner, 1);
    frame.instruction = python_field(header, offsets.instruction, PYTHON_WORD);
    frame.is_in_generator = owner == OWNED_BY_GENERATOR;
    frame.is_placeholder = owner == PYTHON_OWNED_BY_C_STACK;
    frame.is_entry = offsets.is_entry && python_field(header, offsets.is_entry, 1);
    if (offsets.tlbc_index)
        frame.tlbc_index = (uint32_t)python_field(header, offsets.tlbc_index, sizeof(int32_t));
    if (python_is_from(python, 14)) {
        frame.stack_top = python_field(header, offsets.stack_top, PYTHON_WORD);
        frame.is_active = frame.code_address && frame.previous;
    } else {
        const int32_t count = (int32_t)python_field(header, offsets.stack_top, sizeof count);
        frame.stack_top = address + offsets.slots + (uint64_t)count * PYTHON_WORD;
        frame.is_active = count == -1;
    }
    return frame;
}

bool python_read_frame(struct python *python, uint64_t address, struct python_frame *frame)
{
    struct python_copy header = {0};
    if (!address ||
        !runtime_read_frames(python->memory, address, &header, python_frame_header_size(python)))
        return false;
    *frame = python_parse_frame(python, address, &header);
    return true;
}

/* Without the GIL, each thread has its own copy of the bytecode, in an array after its length. */
static uint64_t find_bytecode(struct python *python, const struct python_frame *frame)
{
    if (!frame->tlbc_index || frame->tlbc_index > MAX_THREADS_BYTECODES)
        return frame->code->bytecode;
    const uint64_t array =
        runtime_word(python->memory, frame->code_address + python->layout.code.tlbc);
    return runtime_word(python->memory, array + (frame->tlbc_index + UINT64_C(1)) * PYTHON_WORD);
}

static bool find_offset(struct python *python, struct python_frame *frame)
{
    frame->code = python_find_code(python, frame->code_address);
    if (!frame->code)
        return false;
    frame->bytecode = find_bytecode(python, frame);
    frame->offset = python_is_from(python, 11)   ? (int64_t)(frame->instruction - frame->bytecode)
                    : python_is_from(python, 10) ? (int64_t)(int32_t)frame->instruction * CODE_UNIT
                                                 : (int32_t)frame->instruction;
    return frame->offset >= -CODE_UNIT && frame->offset < (int64_t)frame->code->bytecode_size;
}

bool python_resolve_frame(struct python *python, struct python_frame *frame)
{
    if (find_offset(python, frame))
        return true;
    if (!frame->code || frame->code->checked == python->memory->generation)
        return false;
    frame->code->is_known = false;
    return find_offset(python, frame);
}

bool python_read_suspended_frame(struct python *python, uint64_t generator,
                                 struct python_frame *frame)
{
    const __auto_type offsets = python->layout.generator;
    const struct python_name type = python_type_name(python, python_type_of(python, generator));
    if (strcmp(type.text, "coroutine") != 0 && strcmp(type.text, "generator") != 0 &&
        strcmp(type.text, "async_generator") != 0)
        return false;
    const uint64_t address = offsets.state
                                 ? generator + offsets.frame
                                 : runtime_word(python->memory, generator + offsets.frame);
    struct python_copy header = {0};
    if (!runtime_read_cached(python->memory, address, &header, python_frame_header_size(python)))
        return false;
    *frame = python_parse_frame(python, address, &header);
    const bool is_suspended =
        offsets.state ? (int8_t)runtime_number(python->memory, generator + offsets.state, 1) <
                            (int8_t)offsets.executing_state
                      : !frame->is_active;
    return is_suspended && python_resolve_frame(python, frame);
}

uint64_t python_frame_end(const struct python *python, const struct python_frame *frame)
{
    return frame->address + python->layout.frame.slots +
           ((uint64_t)frame->code->local_count + frame->code->stack_size) * PYTHON_WORD;
}

bool python_frame_is_complete(const struct python_frame *frame)
{
    return frame->is_in_generator || frame->offset >= (int64_t)frame->code->body_offset;
}

static uint64_t read_link(const struct python_walk *walk, uint64_t address)
{
    uint64_t link = 0;
    if (!runtime_read_frames(walk->python->memory, address, &link, sizeof link) && walk->c_stack)
        walk->c_stack->read(walk->c_stack->context, address, &link, sizeof link);
    return link;
}

uint64_t python_begin_walk(const struct python_walk *walk)
{
    struct python *python = walk->python;
    const struct python_state *state = walk->state;
    const struct range ranges[] = {
        {state->frame_pointer, state->frame_pointer + PYTHON_WORD},
        {state->chunk, MIN(state->chunk_top + BYTES_ABOVE_TOP, state->chunk_limit)}};
    runtime_prefetch_ranges(python->memory, ranges, state->chunk ? 2 : 1);
    uint64_t chunk = state->chunk;
    for (int i = 0; i < MAX_CHUNKS && chunk; i++)
        if ((chunk = read_link(walk, chunk + python->layout.chunk.previous)))
            runtime_prefetch_frames(python->memory, chunk, CHUNK_SIZE);
    return read_link(walk, state->frame_pointer);
}

/*
 * Most of what lies outside the data stack is where it was at the last walk. So the first such
 * address that comes up again has those that followed it then read in one system call.
 */
struct scattered {
    python_addresses last, now;
    size_t fetched; /* of `last` */
};

static void prefetch_scattered(struct python *python, struct scattered *scattered, uint64_t address)
{
    const size_t size = python_frame_header_size(python);
    const python_addresses *last = &scattered->last;
    struct range ranges[SCATTERED_IN_READ];
    size_t count = 0, index = scattered->fetched;
    const bool has_copy = runtime_is_prefetched(python->memory, address, size);
    if (has_copy && !vec_any(item, last, *item == address))
        return;
    vec_push(&scattered->now, address);
    while (!has_copy && index < last->count && last->items[index] != address)
        index++;
    for (; !has_copy && index < last->count && count < COUNT_OF(ranges); index++) {
        ranges[count++] = (struct range){last->items[index], last->items[index] + size};
        scattered->fetched = index + 1;
    }
    runtime_prefetch_ranges(python->memory, ranges, count);
}

static bool read_next(const struct python_walk *walk, struct scattered *scattered, uint64_t address,
                      struct python_frame *frame)
{
    struct python *python = walk->python;
    struct python_copy header = {0};
    prefetch_scattered(python, scattered, address);
    if (python_read_frame(python, address, frame))
        return true;
    if (!walk->c_stack || !walk->c_stack->read(walk->c_stack->context, address, &header,
                                               python_frame_header_size(python)))
        return false;
    *frame = python_parse_frame(python, address, &header);
    return true;
}

static void add_cframes(const struct python_walk *walk, struct scattered *scattered,
                        struct python_chain *chain)
{
    uint64_t cframe = walk->state->cframe;
    vec_each (frame, &chain->frames) {
        if (!frame->is_entry || !cframe)
            continue;
        frame->stack_address = cframe;
        if (frame + 1 == chain->frames.items + chain->frames.count)
            return;
        prefetch_scattered(walk->python, scattered, cframe);
        cframe = read_link(walk, cframe + walk->python->layout.cframe.previous);
    }
}

void python_walk_frames(const struct python_walk *walk, uint64_t innermost,
                        struct python_chain *chain)
{
    struct scattered scattered = {.last = walk->thread->scattered};
    struct python_frame frame = {0};
    uint64_t address = innermost, landmark = 0; /* a cycle comes back to that */
    chain->frames.count = 0;
    for (size_t steps = 1; address && address != landmark && chain->frames.count < MAX_FRAMES &&
                           steps <= 2 * (size_t)MAX_FRAMES + 1;
         steps++) {
        if (!read_next(walk, &scattered, address, &frame) ||
            !(frame.is_placeholder || python_resolve_frame(walk->python, &frame)))
            break;
        struct python_frame *callee =
            chain->frames.count ? &chain->frames.items[chain->frames.count - 1] : NULL;
        if (!frame.is_placeholder)
            vec_push(&chain->frames, frame);
        else if (callee && !callee->stack_address)
            callee->stack_address = address;
        landmark = steps & (steps - 1) ? landmark : address;
        address = frame.previous;
    }
    chain->is_cut = address && chain->frames.count == MAX_FRAMES;
    /* A generator that yields forgets its caller a moment before the thread goes back there. */
    const bool is_yielding = !address && frame.is_in_generator;
    chain->is_broken = (address && !chain->is_cut) || is_yielding;
    add_cframes(walk, &scattered, chain);
    vec_free(&scattered.last);
    walk->thread->scattered = scattered.now;
}

bool python_check_chain(struct python *python, const struct python_chain *chain)
{
    AUTO_VEC python_code_list codes = {0};
    vec_each (frame, &chain->frames)
        vec_push(&codes, frame->code);
    return python_check_codes(python, &codes);
}

void python_read_chain(const struct python_walk *walk, struct python_chain *chain)
{
    const uint64_t innermost = python_begin_walk(walk);
    do
        python_walk_frames(walk, innermost, chain);
    while (!python_check_chain(walk->python, chain));
}
