#include <string.h>

#include "libcore/symbol/arch.h"

enum { INSTRUCTION_SIZE = 4 };

static uint32_t instruction_at(const uint8_t *code)
{
    uint32_t instruction;
    memcpy(&instruction, code, sizeof instruction);
    return instruction;
}

/* gcc puts the frame record at the bottom of the frame, and clang a few words up. */
uint64_t arch_frame_size(UNUSED const uint8_t *code, UNUSED size_t size)
{
    return 0;
}

enum call_kind arch_call_before(const uint8_t *code, int64_t *distance)
{
    enum { BL_OPCODE = 0x25, OFFSET_BITS = 26 };
    const uint32_t instruction = instruction_at(code + CALL_SIZE - INSTRUCTION_SIZE);
    if (instruction >> OFFSET_BITS == BL_OPCODE) {
        const int64_t sign = INT64_C(1) << (OFFSET_BITS - 1), words = instruction & (2 * sign - 1);
        *distance = ((words ^ sign) - sign - 1) * INSTRUCTION_SIZE;
        return CALL_DIRECT;
    }
    /* blr, with or without authentication. */
    return (instruction & 0xfefff000) == 0xd63f0000 ? CALL_INDIRECT : CALL_NONE;
}

/* Code without tables keeps frame records here, Python's trampolines too. */
enum epilogue arch_epilogue(UNUSED const uint8_t *code)
{
    return EPILOGUE_NONE;
}

/* "ldr xN, [sp, #offset]" */
size_t arch_find_reloads(const uint8_t *code, struct frame_slot *slots)
{
    size_t count = 0;
    for (size_t i = 0; i < RELOADS_SIZE; i += INSTRUCTION_SIZE) {
        const uint32_t instruction = instruction_at(code + i);
        if ((instruction & 0xffc003e0) == 0xf94003e0)
            slots[count++] =
                (struct frame_slot){.offset = (int32_t)(instruction >> 10 & 0xfff) * 8};
    }
    return count;
}

/*
 * "mov x8, #__NR_rt_sigreturn; svc #0". A siginfo, the start of a ucontext and a word come first.
 */
uint64_t arch_signal_registers(const uint8_t *code)
{
    return instruction_at(code) == 0xd2801168 &&
                   instruction_at(code + INSTRUCTION_SIZE) == 0xd4000001
               ? 128 + 176 + 8
               : 0;
}

/* xpaclri, which does nothing on a CPU without pointer authentication. */
uint64_t arch_plain_address(uint64_t address)
{
    register uint64_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link));
    return link;
}
