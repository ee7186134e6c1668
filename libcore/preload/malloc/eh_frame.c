/*
 * The part of DWARF's call frame information that a compiler's ordinary frames need. libunwind
 * would do, but it is several times slower, and loading it can take over the program's C++
 * exceptions. The tables are the program's own, and are trusted to be well formed.
 */

#include <string.h>

#include "libcore/preload/malloc/preload.h"

#ifdef __x86_64__
enum { REGISTER_FP = 6, REGISTER_SP = 7 };
#else
enum { REGISTER_FP = 29, REGISTER_SP = 31 };
#endif

enum { NO_REGISTER = -1, UNDEFINED = INT32_MAX, ELSEWHERE = INT32_MIN, MAX_REMEMBERED = 8 };

struct row {
    int64_t base, size;
    int32_t return_offset, fp_offset;
};

struct program {
    const uint8_t *next;
    uint64_t code_factor, return_register;
    int64_t data_factor;
    uintptr_t address;
    struct row row, first_row, remembered[MAX_REMEMBERED];
    size_t remembered_count;
};

static uint64_t take_fixed(const uint8_t **next, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, *next, size);
    *next += size;
    return number;
}

static uint64_t take_unsigned(const uint8_t **next)
{
    uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
        const uint8_t byte = *(*next)++;
        number |= (uint64_t)(byte & 0x7f) << shift % 64;
        if (!(byte & 0x80))
            return number;
    }
}

static int64_t take_signed(const uint8_t **next)
{
    const uint8_t *first = *next;
    const uint64_t number = take_unsigned(next);
    const size_t bits = 7 * (size_t)(*next - first);
    return (int64_t)(bits < 64 && (*next)[-1] & 0x40 ? number | UINT64_MAX << bits : number);
}

static void skip_block(const uint8_t **next)
{
    const uint64_t size = take_unsigned(next);
    *next += size;
}

/* Of a pointer's encoding; 0 if that varies. */
static size_t encoded_size(uint8_t encoding)
{
    static const uint8_t sizes[8] = {8, 0, 2, 4, 8};
    return sizes[encoding & 7];
}

static void place(struct program *program, uint64_t number, int64_t offset)
{
    if (number == REGISTER_FP)
        program->row.fp_offset = (int32_t)offset;
    else if (number == program->return_register)
        program->row.return_offset = (int32_t)offset;
}

static void restore(struct program *program, uint64_t number)
{
    const struct row *first = &program->first_row;
    place(program, number, number == REGISTER_FP ? first->fp_offset : first->return_offset);
}

/* clang-format off */
enum {
    NOP, SET_LOC, ADVANCE_LOC1, ADVANCE_LOC2, ADVANCE_LOC4, OFFSET_EXTENDED, RESTORE_EXTENDED,
    UNDEFINE, SAME_VALUE, IN_REGISTER, REMEMBER_STATE, RESTORE_STATE, DEF_CFA, DEF_CFA_REGISTER,
    DEF_CFA_OFFSET, DEF_CFA_EXPRESSION, EXPRESSION, OFFSET_EXTENDED_SF, DEF_CFA_SF,
    DEF_CFA_OFFSET_SF, VAL_OFFSET, VAL_OFFSET_SF, VAL_EXPRESSION,
    NEGATE_RA_STATE = 0x2d, ARGS_SIZE, ADVANCE_LOC = 0x40, OFFSET = 0x80, RESTORE = 0xc0,
};
/* clang-format on */

/* Those that begin with a register's number. */
static void run_on_register(struct program *program, uint8_t code, uint64_t number)
{
    const uint8_t **next = &program->next;
    if (code == OFFSET_EXTENDED || code == OFFSET_EXTENDED_SF) {
        const int64_t offset =
            code == OFFSET_EXTENDED ? (int64_t)take_unsigned(next) : take_signed(next);
        place(program, number, offset * program->data_factor);
    } else if (code == RESTORE_EXTENDED) {
        restore(program, number);
    } else if (code == UNDEFINE || code == SAME_VALUE) {
        place(program, number, code == UNDEFINE ? UNDEFINED : 0);
    } else if (code == DEF_CFA || code == DEF_CFA_SF || code == DEF_CFA_REGISTER) {
        program->row.base = (int64_t)number;
        if (code != DEF_CFA_REGISTER)
            program->row.size = code == DEF_CFA ? (int64_t)take_unsigned(next)
                                                : take_signed(next) * program->data_factor;
    } else {
        if (code == EXPRESSION || code == VAL_EXPRESSION)
            skip_block(next);
        else
            take_unsigned(next);
        place(program, number, ELSEWHERE);
    }
}

static bool run_one(struct program *program)
{
    const uint8_t **next = &program->next;
    const uint8_t byte = *(*next)++, code = byte & 0xc0 ?: byte, operand = byte & 0x3f;
    if (code == ADVANCE_LOC)
        program->address += operand * program->code_factor;
    else if (code >= ADVANCE_LOC1 && code <= ADVANCE_LOC4)
        program->address += take_fixed(next, 1U << (code - ADVANCE_LOC1)) * program->code_factor;
    else if (code == OFFSET || code == RESTORE)
        run_on_register(program, code == OFFSET ? OFFSET_EXTENDED : RESTORE_EXTENDED, operand);
    else if (code == REMEMBER_STATE && program->remembered_count < MAX_REMEMBERED)
        program->remembered[program->remembered_count++] = program->row;
    else if (code == RESTORE_STATE && program->remembered_count)
        program->row = program->remembered[--program->remembered_count];
    else if (code == DEF_CFA_OFFSET)
        program->row.size = (int64_t)take_unsigned(next);
    else if (code == DEF_CFA_OFFSET_SF)
        program->row.size = take_signed(next) * program->data_factor;
    else if (code == DEF_CFA_EXPRESSION)
        skip_block(next), program->row.base = NO_REGISTER;
    else if (code == ARGS_SIZE)
        take_unsigned(next);
    else if (code >= OFFSET_EXTENDED && code <= VAL_EXPRESSION && code != REMEMBER_STATE &&
             code != RESTORE_STATE)
        run_on_register(program, code, take_unsigned(next));
    else
        return code == NOP || code == NEGATE_RA_STATE;
    return true;
}

static bool run(struct program *program, const uint8_t *end, uintptr_t address)
{
    while (program->next < end && program->address <= address)
        if (!run_one(program))
            return false;
    return true;
}

/* Runs what all its functions begin with. Returns the size of their addresses, or 0. */
static size_t read_common_entry(struct program *program, const uint8_t *next)
{
    const uint8_t *end = next + sizeof(uint32_t) + *(const uint32_t *)next;
    const uint8_t version = next[2 * sizeof(uint32_t)];
    const char *augmentation = (const char *)next + 2 * sizeof(uint32_t) + 1;
    next = (const uint8_t *)augmentation + strlen(augmentation) + 1;
    program->code_factor = take_unsigned(&next);
    program->data_factor = take_signed(&next);
    program->return_register = version == 1 ? *next++ : take_unsigned(&next);
    if (*augmentation != 'z' || strchr(augmentation, 'S'))
        return 0;
    program->next = next;
    skip_block(&program->next);
    take_unsigned(&next);
    for (augmentation++; *augmentation && *augmentation != 'R'; augmentation++)
        next += *augmentation == 'P' ? 1 + encoded_size(*next) : *augmentation == 'L';
    return run(program, end, UINTPTR_MAX) ? encoded_size(*augmentation ? *next : 0) : 0;
}

/* The linker's table has pairs of a function's start and its entry, as offsets from the header. */
static const int32_t *search_table(const uint8_t *header, uintptr_t address)
{
    static const uint8_t usual_form[] = {1, 0x1b, 0x03, 0x3b};
    if (!header || memcmp(header, usual_form, sizeof usual_form) != 0)
        return NULL;
    const int32_t *pairs = (const int32_t *)header + 3;
    size_t low = 0;
    for (size_t high = (uint32_t)pairs[-1]; low < high;) {
        const size_t middle = (low + high) / 2;
        if ((uintptr_t)(header + pairs[2 * middle]) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &pairs[2 * (low - 1)] : NULL;
}

bool eh_frame_find_rule(const void *header, uintptr_t address, struct frame_rule *rule)
{
    const int32_t *pair = search_table(header, address);
    const uint32_t *entry = pair ? (const uint32_t *)((const char *)header + pair[1]) : NULL;
    if (!entry || entry[0] == UINT32_MAX)
        return false;
    struct program program = {.row.base = NO_REGISTER};
    const size_t address_size = read_common_entry(&program, (const uint8_t *)&entry[1] - entry[1]);
    program.first_row = program.row;
    program.address = (uintptr_t)((const char *)header + pair[0]);
    program.next = (const uint8_t *)&entry[2] + address_size;
    if (!address_size || address - program.address >= take_fixed(&program.next, address_size))
        return false;
    skip_block(&program.next);
    if (!run(&program, (const uint8_t *)&entry[1] + entry[0], address))
        return false;

    const struct row *row = &program.row;
    *rule = (struct frame_rule){.size = (int32_t)row->size,
                                .return_offset = row->return_offset,
                                .fp_offset = row->fp_offset == UNDEFINED ? 0 : row->fp_offset,
                                .counts_from_fp = row->base == REGISTER_FP,
                                .is_outermost = row->return_offset == UNDEFINED};
    return rule->is_outermost ||
           ((row->base == REGISTER_FP || row->base == REGISTER_SP) && row->size == rule->size &&
            row->return_offset != ELSEWHERE && row->fp_offset != ELSEWHERE);
}
