#include "libcore/symbol/arch.h"

#include <string.h>

enum { WORD = 8 };

static int32_t read_int32(const uint8_t *code)
{
    int32_t value;
    memcpy(&value, code, sizeof value);
    return value;
}

/* The length of a push of a callee-saved register at `code`, or 0. */
static size_t push_length(const uint8_t *code)
{
    return code[0] == 0x53 ? 1 : code[0] == 0x41 && code[1] >= 0x54 && code[1] <= 0x57 ? 2 : 0;
}

/*
 * This looks for byte patterns and decodes nothing, since compilers mix other instructions into a
 * prologue. It may be wrong, which is why the caller checks what it finds there.
 */
uint64_t arch_frame_size(const uint8_t *code, size_t size)
{
    static const uint8_t set_fp[] = {0x48, 0x89, 0xe5}; /* mov %rsp,%rbp */
    static const uint8_t subtract_8[] = {0x48, 0x83, 0xec}, subtract_32[] = {0x48, 0x81, 0xec};
    enum { PATTERN = 3, LONGEST = PATTERN + sizeof(int32_t), CALL = 0xe8, MAX_PUSHES = 5 };

    const uint8_t *at = memmem(code, size, set_fp, PATTERN);
    uint64_t pushes = 0;
    for (at = at ? at + PATTERN : code + size; at + LONGEST <= code + size && *at != CALL;) {
        if (memcmp(at, subtract_8, PATTERN) == 0)
            return pushes * WORD + at[PATTERN];
        if (memcmp(at, subtract_32, PATTERN) == 0)
            return pushes * WORD + (uint32_t)read_int32(at + PATTERN);
        const size_t length = push_length(at);
        pushes += length && pushes < MAX_PUSHES;
        at += MAX(length, 1);
    }
    return 0;
}

/* The length of a `call *operand` that starts at `code`, or 0. It may look at three bytes. */
static size_t indirect_call_length(const uint8_t *code, size_t room)
{
    enum { OPCODE = 0xff, EXTENSION = 2, HAS_SIB = 4, NO_BASE = 5, REGISTER = 3 };
    const unsigned mode = code[1] >> 6, operand = code[1] & 7;
    if (code[0] != OPCODE || (code[1] >> 3 & 7) != EXTENSION)
        return 0;
    if (mode == REGISTER)
        return 2;
    const bool has_sib = operand == HAS_SIB;
    if (has_sib && room < 3)
        return 0;
    const unsigned base = has_sib ? code[2] & 7U : operand;
    return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || base == NO_BASE ? 4 : 0);
}

enum call_kind arch_call_before(const uint8_t *code, int64_t *distance)
{
    enum { DIRECT_OPCODE = 0xe8, DIRECT_LENGTH = 5 };
    if (code[CALL_SIZE - DIRECT_LENGTH] == DIRECT_OPCODE) {
        *distance = read_int32(code + CALL_SIZE - sizeof(int32_t));
        return CALL_DIRECT;
    }
    for (size_t length = 2; length < CALL_SIZE; length++)
        if (indirect_call_length(code + CALL_SIZE - length, length) == length)
            return CALL_INDIRECT;
    return CALL_NONE;
}

enum epilogue arch_epilogue(const uint8_t *code)
{
    static const uint8_t add_8_and_return[] = {0x48, 0x83, 0xc4, 0x08, 0xc3},
                         pop_and_return[] = {0x5d, 0xc3};
    if (memcmp(code, add_8_and_return, sizeof add_8_and_return) == 0)
        return EPILOGUE_DROPS_WORD;
    return memcmp(code, pop_and_return, sizeof pop_and_return) == 0 ? EPILOGUE_POPS_FP
                                                                    : EPILOGUE_NONE;
}

/* "mov offset(%rsp), %reg" or "mov offset(%rbp), %reg", with an offset of one byte or four. */
size_t arch_find_reloads(const uint8_t *code, struct frame_slot *slots)
{
    enum {
        WIDE = 0x48,
        TO_HIGH_REGISTER = 4,
        LOAD = 0x8b,
        FROM_SP = 4,
        FROM_FP = 5,
        SP_SIB = 0x24
    };
    enum { LONGEST = 8 };
    size_t count = 0;
    for (size_t i = 0; i + LONGEST <= RELOADS_SIZE && count < MAX_RELOADS; i++) {
        const unsigned mode = code[i + 2] >> 6, base = code[i + 2] & 7U;
        const uint8_t *offset = code + i + (base == FROM_SP ? 4 : 3);
        if ((code[i] & ~TO_HIGH_REGISTER) == WIDE && code[i + 1] == LOAD && mode < 3 &&
            (base == FROM_SP ? code[i + 3] == SP_SIB : base == FROM_FP && mode))
            slots[count++] = (struct frame_slot){.offset = mode == 2   ? (int32_t)read_int32(offset)
                                                           : mode == 1 ? (int8_t)*offset
                                                                       : 0,
                                                 .is_from_fp = base == FROM_FP};
    }
    return count;
}

/* The C library's signal trampoline has unwind tables, so nothing needs guessing. */
uint64_t arch_signal_registers(UNUSED const uint8_t *code)
{
    return 0;
}

uint64_t arch_plain_address(uint64_t address)
{
    return address;
}
