#include "libcore/unwind/guess.h"

#include "libcore/symbol/arch.h"

enum { MAX_SCANNED_BYTES = 256 << 10, MAX_ALIGNMENT_SLACK = 64 };

/* What the call before a return address is. `target` is only for a direct one. */
static enum call_kind find_call(const struct code_map *map, uint64_t word, uint64_t *target)
{
    word = arch_plain_address(word);
    const struct code_range *range = code_map_find(map, word - 1);
    uint8_t code[CALL_SIZE];
    int64_t distance = 0;
    if (!range)
        return CALL_NONE;
    if (!range->module->image)
        return CALL_INDIRECT;
    if (image_read(range->module->image, word - CALL_SIZE - range->load_address, code, CALL_SIZE) !=
        CALL_SIZE)
        return CALL_NONE;
    const enum call_kind kind = arch_call_before(code, &distance);
    *target = word + (uint64_t)distance;
    return kind;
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
    const struct code_extent *function = image_function_at(image, address - range->load_address);
    if (!function)
        return false;
    const uint64_t start = function->start;
    const size_t size = image_read(image, start, prologue, sizeof prologue);
    const uint64_t expected = registers->values[abi->sp] + arch_frame_size(prologue, size);

    uint64_t word;
    for (uint64_t fp = expected; fp - expected < MAX_SCANNED_BYTES &&
                                 memory_read_word(memory, abi, fp + abi->word_size, &word);
         fp += abi->word_size) {
        uint64_t target = 0;
        const enum call_kind kind = find_call(map, word, &target);
        if ((kind == CALL_DIRECT && target == range->load_address + start) ||
            (kind != CALL_NONE && fp - expected <= MAX_ALIGNMENT_SLACK)) {
            registers_set(registers, abi->fp, fp);
            return true;
        }
    }
    return false;
}

/* A stub of the PLT or a leaf can have called nobody: either has left by a jump. */
static bool makes_calls(const struct code_map *map, uint64_t function, const struct abi *abi)
{
    enum { STEP = 4 };
    const struct code_range *range = code_map_find(map, function);
    for (uint64_t at = function; range && range->module->image && at < function + PROLOGUE_SIZE;
         at += STEP) {
        const struct cfi_rule *rule = code_range_rule(range, at, abi);
        const struct code_extent *around =
            image_function_at(range->module->image, at - range->load_address);
        if (!rule || !around || range->load_address + around->start != function)
            return false;
        if (cfi_rule_saves(rule, abi->link))
            return true;
    }
    return false;
}

bool guess_frame_record(const struct code_map *map, struct registers *registers,
                        const struct memory *memory, uint64_t *caller)
{
    enum { MAX_DISTANCE = 8 << 20 };
    const struct abi *abi = registers->abi;
    const uint64_t sp = registers->values[abi->sp];
    uint64_t outer, word, target = 0;
    for (uint64_t fp = sp;
         fp - sp < MAX_SCANNED_BYTES && memory_read_word(memory, abi, fp, &outer) &&
         memory_read_word(memory, abi, fp + abi->word_size, &word);
         fp += abi->word_size) {
        const enum call_kind kind = (outer > fp && outer - fp < MAX_DISTANCE) || !outer
                                        ? find_call(map, word, &target)
                                        : CALL_NONE;
        if (kind == CALL_NONE)
            continue;
        *caller = kind == CALL_DIRECT && makes_calls(map, target, abi) ? target : 0;
        registers_set(registers, abi->fp, fp);
        return true;
    }
    return false;
}
