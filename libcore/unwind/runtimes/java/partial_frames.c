#include "libcore/unwind/runtimes/java/partial_frames.h"

#include <string.h>

#define WORD sizeof(uint64_t)

struct frame_shape no_frame(enum instruction_set set)
{
    return set == INSTRUCTIONS_X86_64
               ? (struct frame_shape){.size = WORD, .has_return_address = true}
               : (struct frame_shape){0};
}

enum { PUSH_RBP = 0x55, POP_RBP = 0x5d, RET = 0xc3 };

/* An x86 instruction, by its first bytes. */
struct opcode {
    const char *prefix;
    uint8_t length;
};

/* The length of the instruction at `code` if it is one of a list and is all there, or else 0. */
static size_t match(const struct opcode *list, const uint8_t *code, size_t size)
{
    for (; list->prefix; list++)
        if (list->length <= size && memcmp(code, list->prefix, strlen(list->prefix)) == 0)
            return list->length;
    return 0;
}

/*
 * There are two forms: "push %rbp; sub $N,%rsp", and "sub $N,%rsp; mov %rbp,N-8(%rsp)". Checks of
 * the class and of the stack may come first, so the push is known by what it follows. A prologue
 * leaves %rbp as it is, unless that has just been pushed or stored.
 */
static struct frame_shape x86_prologue(const uint8_t *code, size_t size, uint64_t frame_size)
{
    static const struct opcode subtractions[] = {{"\x48\x83\xec", 4}, {"\x48\x81\xec", 7}, {0}};
    static const struct opcode stores[] = {
        {"\x48\x89\x2c\x24", 4}, {"\x48\x89\x6c\x24", 5}, {"\x48\x89\xac\x24", 8}, {0}};
    static const struct opcode stack_bang[] = {{"\x89\x84\x24", 7}, {0}};
    struct frame_shape shape = no_frame(INSTRUCTIONS_X86_64);
    for (size_t at = 0, length, after_bang = 0; at < size; at += MAX(length, (size_t)1)) {
        if ((length = match(stack_bang, code + at, size - at)))
            after_bang = at + length;
        else if (at == after_bang && code[at] == PUSH_RBP)
            shape = whole_frame(2 * WORD);
        else if ((length = match(subtractions, code + at, size - at)))
            shape.size = frame_size;
        else if ((length = match(stores, code + at, size - at)))
            shape.has_fp = true;
    }
    return shape;
}

/* Between the pop and the return come only a poll for a safepoint, or a check for an exception. */
static struct frame_shape x86_body(const uint8_t *code, size_t size, uint64_t frame_size)
{
    static const struct opcode checks[] = {
        {"\x85\x05", 6},         /* test %eax,page(%rip) */
        {"\x49\xba", 10},        /* movabs $page,%r10 */
        {"\x4d\x8b\x57", 4},     /* mov page(%r15),%r10 */
        {"\x4d\x8b\x97", 7},     /* the same, further away */
        {"\x41\x85\x02", 3},     /* test %eax,(%r10) */
        {"\x49\x3b\x67", 4},     /* cmp word(%r15),%rsp */
        {"\x49\x3b\xa7", 7},     /* the same, further away */
        {"\x49\x83\x7f\x08", 5}, /* cmpq $0,pending_exception(%r15) */
        {"\x49\x81\x7f\x08", 8}, /* the same, with a longer 0 */
        {"\x0f\x87", 6},         /* ja */
        {"\x0f\x85", 6},         /* jne */
        {0}};
    if (size && *code == POP_RBP)
        return whole_frame(2 * WORD);
    size_t at = 0;
    for (size_t length; (length = match(checks, code + at, size - at));)
        at += length;
    return at < size && code[at] == RET ? no_frame(INSTRUCTIONS_X86_64) : whole_frame(frame_size);
}

enum { A64_SIZE = 4 };

static uint32_t a64_at(const uint8_t *code)
{
    uint32_t instruction;
    memcpy(&instruction, code, sizeof instruction);
    return instruction;
}

/* The amount in "add sp, sp, #N" or "sub sp, sp, #N". */
static uint64_t a64_immediate(uint32_t instruction)
{
    return (uint64_t)(instruction >> 10 & 0xfff) << (instruction >> 22 & 1 ? 12 : 0);
}

/* The frame record is stored at the top of the frame, before or after that has its full size. */
static struct frame_shape a64_prologue(const uint8_t *code, size_t size, uint64_t frame_size)
{
    struct frame_shape shape = no_frame(INSTRUCTIONS_AARCH64);
    for (size_t at = 0; at + A64_SIZE <= size; at += A64_SIZE) {
        const uint32_t instruction = a64_at(code + at);
        if (instruction == 0xa9bf7bfd) /* stp x29, x30, [sp, #-16]! */
            shape = whole_frame(2 * WORD);
        else if ((instruction & 0xffc07fff) == 0xa9007bfd) /* stp x29, x30, [sp, #N] */
            shape = whole_frame(shape.size);
        else if ((instruction & 0xff8003ff) == 0xd10003ff) /* sub sp, sp, #N */
            shape.size += a64_immediate(instruction);
        else if (instruction == 0xcb2863ff) /* sub sp, sp, x8 */
            shape.size = frame_size;
    }
    return shape;
}

/* If a return is reached without loading the frame record, that has been loaded already. */
static struct frame_shape a64_body(const uint8_t *code, size_t size, uint64_t frame_size)
{
    struct frame_shape shape = no_frame(INSTRUCTIONS_AARCH64);
    for (size_t at = 0; at + A64_SIZE <= size; at += A64_SIZE) {
        const uint32_t instruction = a64_at(code + at);
        if (instruction == 0xd65f03c0) /* ret */
            return shape;
        if (at == 0 && instruction == 0xa8c17bfd) /* ldp x29, x30, [sp], #16 */
            return whole_frame(2 * WORD);
        if ((instruction & 0xff8003ff) == 0x910003ff) /* add sp, sp, #N */
            shape.size += a64_immediate(instruction);
        else if ((instruction & 0xfe407fff) == 0xa8407bfd || /* ldp x29, x30, [sp ...] */
                 (instruction & 0x7c000000) == 0x14000000 || /* b, bl */
                 (instruction & 0xfe000000) == 0xd6000000)   /* br, blr */
            break;
    }
    return whole_frame(frame_size);
}

struct frame_shape shape_in_prologue(enum instruction_set set, const uint8_t *code, size_t size,
                                     uint64_t frame_size)
{
    return (set == INSTRUCTIONS_X86_64 ? x86_prologue : a64_prologue)(code, size, frame_size);
}

struct frame_shape shape_in_body(enum instruction_set set, const uint8_t *code, size_t size,
                                 uint64_t frame_size)
{
    return (set == INSTRUCTIONS_X86_64 ? x86_body : a64_body)(code, size, frame_size);
}
