#include <asm/perf_regs.h>
#include <stdio.h>
#include <sys/user.h>

#include "libcore/linux/arch.h"

enum { NONE = UINT8_MAX };

static const struct abi abis[] = {
    [false] = {.word_size = 8,
               .sp = 7,
               .fp = 6,
               .pc = 16,
               .register_count = 17,
               .arguments = {5, 4, 1, 2, 8, 9}},
    [true] = {.word_size = 4, .sp = 4, .fp = 5, .pc = 8, .register_count = 9},
};

/* All but the flags and the segment registers, which lie between IP and R8. */
const uint64_t arch_perf_register_mask =
    ((UINT64_C(2) << PERF_REG_X86_IP) - 1) | UINT64_C(0xff) << PERF_REG_X86_R8;

const struct range arch_kept_vectors = {0};

struct registers arch_registers_from_perf(const uint64_t *values, bool compat)
{
    /* DWARF's numbers for ax, bx, cx, dx, si, di, bp, sp, ip and r8 to r15. */
    static const uint8_t numbers[2][17] = {
        [false] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15},
        [true] = {0, 3, 1, 2, 6, 7, 5, 4, 8, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE},
    };
    struct registers registers = {.abi = &abis[compat]};
    for (size_t i = 0; i < COUNT_OF(numbers[0]); i++)
        if (numbers[compat][i] != NONE)
            registers_set(&registers, numbers[compat][i], compat ? (uint32_t)values[i] : values[i]);
    return registers;
}

struct registers arch_registers_from_position(const struct task_position *position, bool compat)
{
    /* The sixth 32-bit argument is in ebp only for int 0x80, so it is left out. */
    static const uint8_t numbers[2][SYSCALL_ARGUMENTS] = {
        [false] = {5, 4, 1, 10, 8, 9},
        [true] = {3, 1, 2, 6, 7, NONE},
    };
    struct registers registers = {.abi = &abis[compat]};
    for (size_t i = 0; position->in_call && i < SYSCALL_ARGUMENTS; i++)
        if (numbers[compat][i] != NONE)
            registers_set(&registers, numbers[compat][i], position->arguments[i]);
    registers_set(&registers, registers.abi->sp, position->sp);
    registers_set(&registers, registers.abi->pc, position->pc);
    return registers;
}

#define WORD_OF(name) (offsetof(struct user_regs_struct, name) / sizeof(uint64_t))

const struct arch_convention arch_convention = {
    .arguments = "%rdi %rsi %rdx %rcx %r8 %r9",
    .go_arguments = "%rax %rbx %rcx %rdi %rsi %r8 %r9 %r10 %r11",
    .link = "(%rsp)",
    .result = "%rax",
    .call_arguments = {"%rdi %rsi %rdx %r10 %r8 %r9", "%rbx %rcx %rdx %rsi %rdi %rbp"},
    .ip_word = WORD_OF(rip) + 1,
    .call_number_word = WORD_OF(orig_rax) + 1,
    .word_count = WORD_OF(ss) + 1,
    .compat_member = "status",
    .compat_mask = 0x0002,
};

unsigned arch_register_word(const char *name)
{
    static const char *const names[] = {
        " r15 r15d r15w r15b ", " r14 r14d r14w r14b ",
        " r13 r13d r13w r13b ", " r12 r12d r12w r12b ",
        " rbp ebp bp bpl ",     " rbx ebx bx bl ",
        " r11 r11d r11w r11b ", " r10 r10d r10w r10b ",
        " r9 r9d r9w r9b ",     " r8 r8d r8w r8b ",
        " rax eax ax al ",      " rcx ecx cx cl ",
        " rdx edx dx dl ",      " rsi esi si sil ",
        " rdi edi di dil ",     [WORD_OF(rsp)] = " rsp esp sp spl "};
    char word[16];
    snprintf(word, sizeof word, " %.12s ", name);
    for (unsigned i = 0; i < COUNT_OF(names); i++)
        if (names[i] && strstr(names[i], word))
            return i + 1;
    return 0;
}

struct registers arch_registers_from_kernel(const uint64_t *words)
{
    enum { USER32_CS = 0x23 };
    static const uint8_t order[] = {
        WORD_OF(rax), WORD_OF(rbx), WORD_OF(rcx), WORD_OF(rdx), WORD_OF(rsi), WORD_OF(rdi),
        WORD_OF(rbp), WORD_OF(rsp), WORD_OF(rip), WORD_OF(r8),  WORD_OF(r9),  WORD_OF(r10),
        WORD_OF(r11), WORD_OF(r12), WORD_OF(r13), WORD_OF(r14), WORD_OF(r15)};
    uint64_t values[COUNT_OF(order)];
    for (size_t i = 0; i < COUNT_OF(order); i++)
        values[i] = words[order[i]];
    return arch_registers_from_perf(values, (uint16_t)words[WORD_OF(cs)] == USER32_CS);
}
