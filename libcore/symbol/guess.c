#include "libcore/symbol/guess.h"

#include "libcore/symbol/arch.h"

enum { MAX_SCANNED_BYTES = 256 << 10, MAX_ALIGNMENT_SLACK = 64 };

enum verdict {
    NOT_A_RETURN,
    RETURNS_FROM_OTHER,   /* a direct call of something else: stale, or a tail call or PLT entry */
    RETURNS_FROM_UNKNOWN, /* an indirect call */
    RETURNS_FROM_FUNCTION,
};

static enum verdict judge(const struct code_map *map, uint64_t word, uint64_t function)
{
    const struct code_range *range = code_map_find(map, word - 1);
    uint8_t code[CALL_SIZE];
    int64_t distance = 0;
    if (!range)
        return NOT_A_RETURN;
    if (!range->module->image)
        return RETURNS_FROM_UNKNOWN;
    if (image_read(range->module->image, word - CALL_SIZE - range->load_address, code, CALL_SIZE) !=
        CALL_SIZE)
        return NOT_A_RETURN;
    switch (arch_call_before(code, &distance)) {
    case CALL_DIRECT:
        return word + (uint64_t)distance == function ? RETURNS_FROM_FUNCTION : RETURNS_FROM_OTHER;
    case CALL_INDIRECT:
        return RETURNS_FROM_UNKNOWN;
    default:
        return NOT_A_RETURN;
    }
}

/*
 * The prologue says where the return address should be, and any call will do there, give or take
 * the stack's realignment. Further up lie alloca() and large arrays, full of stale return
 * addresses: there only a call of this very function is believed.
 */
bool guess_frame_pointer(const struct code_map *map, const struct code_range *range,
                         uint64_t address, struct registers *registers, const struct memory *memory)
{
    const struct abi *abi = registers->abi;
    struct image *image = range->module->image;
    uint8_t prologue[PROLOGUE_SIZE];
    uint64_t start;
    if (!image_function_start(image, address - range->load_address, &start))
        return false;
    const size_t size = image_read(image, start, prologue, sizeof prologue);
    const uint64_t expected = registers->values[abi->sp] + arch_frame_size(prologue, size);

    uint64_t word;
    for (uint64_t fp = expected; fp - expected < MAX_SCANNED_BYTES &&
                                 memory_read_word(memory, abi, fp + abi->word_size, &word);
         fp += abi->word_size) {
        const enum verdict verdict = judge(map, word, range->load_address + start);
        if (verdict == RETURNS_FROM_FUNCTION ||
            (verdict != NOT_A_RETURN && fp - expected <= MAX_ALIGNMENT_SLACK)) {
            registers_set(registers, abi->fp, fp);
            return true;
        }
    }
    return false;
}
