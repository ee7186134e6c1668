#include <asm/perf_regs.h>

#include "libcore/base/parse.h"
#include "libcore/linux/arch.h"

/* DWARF, perf events and ptrace all have x0 to x30, sp and pc. 32-bit code is not unwound. */
static const struct abi abi = {.word_size = 8,
                               .sp = 31,
                               .fp = 29,
                               .pc = 32,
                               .register_count = 33,
                               .link = 30,
                               .arguments = {0, 1, 2, 3, 4, 5}};

const uint64_t arch_perf_register_mask = (UINT64_C(1) << PERF_REG_ARM64_MAX) - 1;

/* v8 to v15. */
const struct range arch_kept_vectors = {128, 256};

struct registers arch_registers_from_perf(const uint64_t *values, bool compat)
{
    struct registers registers = {.abi = &abi};
    for (unsigned number = compat ? abi.pc : 0; number < abi.register_count; number++)
        registers_set(&registers, number, values[number]);
    return registers;
}

struct registers arch_registers_from_position(const struct task_position *position, bool compat)
{
    struct registers registers = {.abi = &abi};
    for (unsigned number = 1; position->in_call && !compat && number < SYSCALL_ARGUMENTS; number++)
        registers_set(&registers, number, position->arguments[number]);
    if (!compat)
        registers_set(&registers, abi.sp, position->sp);
    registers_set(&registers, abi.pc, position->pc);
    return registers;
}

/* After x0 to x30 and sp come pc, pstate, what x0 was as a call began, and that call's number. */
enum { PSTATE = 33, ORIGINAL_X0, CALL_NUMBER };

const struct arch_convention arch_convention = {
    .arguments = "x0 x1 x2 x3 x4 x5 x6 x7",
    .go_arguments = "x0 x1 x2 x3 x4 x5 x6 x7 x8",
    .link = "x30",
    .result = "x0",
    .call_arguments = {"origx0 x1 x2 x3 x4 x5", "origx0 x1 x2 x3 x4 x5"},
    .ip_word = PSTATE,
    .call_number_word = CALL_NUMBER + 1,
    .word_count = PSTATE + 1,
    .compat_member = "flags",
    .compat_mask = 1 << 22,
};

struct registers arch_registers_from_kernel(const uint64_t *words)
{
    enum { MODE_32 = 0x10 };
    return arch_registers_from_perf(words, words[PSTATE] & MODE_32);
}

unsigned arch_register_word(const char *name)
{
    int64_t number;
    if (strcmp(name, "origx0") == 0)
        return ORIGINAL_X0 + 1;
    if (strcmp(name, "sp") == 0)
        return abi.sp + 1;
    return (*name == 'x' || *name == 'w') && parse_integer(name + 1, 0, abi.link, &number)
               ? (unsigned)number + 1
               : 0;
}
