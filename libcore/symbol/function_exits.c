#include "libcore/symbol/function_exits.h"

#include <dwarf.h>

#include "libcore/base/text.h"
#include "libcore/symbol/disassembly.h"
#include "libcore/symbol/image_internal.h"
#include "libcore/symbol/probeable.h"

enum { MAX_PARTS = 8, LOCK_PREFIX = 0xf0, NOTRACK_PREFIX = 0x3e };

/* A function's code: its body, and the parts that the compiler has moved away as cold. */
struct decoding {
    struct function_exits *exits;
    struct image *image;
    struct symbol_table *symbols;
    struct code_extent parts[MAX_PARTS];
    size_t part_count;
    bool needs_no_return[MAX_PARTS];
};

static bool is_arm(const struct image *image)
{
    return image_machine(image) == EM_AARCH64;
}

static uint32_t word_at(const struct image *image, uint64_t offset)
{
    uint32_t word = 0;
    image_read(image, offset, &word, sizeof word);
    return word;
}

static bool decode(const struct image *image, struct code_extent extent, bool is_att,
                   instruction_list *list)
{
    AUTO_FREE char *bytes = alloc_bytes(MIN(extent.size, (uint64_t)MAX_FUNCTION_SIZE) + 1);
    const size_t size =
        extent.size <= MAX_FUNCTION_SIZE ? image_read(image, extent.start, bytes, extent.size) : 0;
    const struct function_code code = {
        .machine = image_machine(image), .bytes = bytes, .size = size};
    return size && disassemble(list, &code, extent.start, is_att);
}

static bool is_probeable(const struct image *image, uint64_t offset)
{
    uint8_t bytes[LONGEST_INSTRUCTION] = {0};
    if (is_arm(image))
        return is_probeable_on_arm(word_at(image, offset));
    image_read(image, offset, bytes, sizeof bytes);
    return is_probeable_on_x86(bytes);
}

const char *exits_check_entry(const struct image *image, uint64_t offset)
{
    AUTO_VEC instruction_list list = {0};
    const struct code_extent first = {offset, is_arm(image) ? 4 : LONGEST_INSTRUCTION};
    if (image_layout(image)->word_size != sizeof(void *))
        return "it is 32-bit code";
    const bool is_sound = is_probeable(image, offset) && decode(image, first, false, &list) &&
                          !(list.items->traits & TRAIT_UNKNOWN);
    return is_sound ? NULL : "its first instruction cannot be probed safely";
}

/* A tail call has already popped its frame. Without unwind tables, any jump might have. */
static bool may_be_frameless(struct image *image, uint64_t offset)
{
    enum { X86_SP = 7, ARM_SP = 31 };
    AUTO_FREE Dwarf_Frame *frame = image_frame(image, offset);
    Dwarf_Op *operations;
    size_t count;
    if (!frame || dwarf_frame_cfa(frame, &operations, &count) < 0 || !count)
        return true;
    return count == 1 && operations->atom == DW_OP_bregx &&
           operations->number == (is_arm(image) ? ARM_SP : X86_SP) &&
           operations->number2 == (is_arm(image) ? 0 : sizeof(void *));
}

static bool is_inside(const struct decoding *decoding, uint64_t offset)
{
    for (size_t i = 0; i < decoding->part_count; i++)
        if (offset - decoding->parts[i].start < decoding->parts[i].size)
            return true;
    return false;
}

static void add_computed_jump(const struct decoding *decoding, const struct instruction *jump)
{
    AUTO_VEC instruction_list again = {0};
    const char *operand =
        decode(decoding->image, (struct code_extent){jump->offset, jump->size}, true, &again)
            ? strrchr(again.items->text, is_arm(decoding->image) ? ' ' : '*')
            : NULL;
    struct function_exit *exit =
        vec_push(&decoding->exits->items, (struct function_exit){EXIT_BY_COMPUTED, jump->offset});
    text_copy(exit->operand, sizeof exit->operand, operand ? operand + 1 : "");
}

/* The address of an operand that is relative to the instruction pointer, or 0. */
static uint64_t operand_address(const struct image *image, const struct instruction *instruction)
{
    const char *text = instruction->text, *relative = strstr(text, "[rip"),
               *number = strchr(text, '#');
    if (is_arm(image))
        return number && !strchr(text, '[') && (text_after(text, "ldr") || text_after(text, "adr"))
                   ? strtoull(number + 1, NULL, 0)
                   : 0;
    const char *sign = relative ? strpbrk(relative, "+-]") : NULL;
    const uint64_t distance = sign && *sign != ']' ? strtoull(sign + 1, NULL, 0) : 0;
    return sign ? instruction->offset + instruction->size + (*sign == '-' ? -distance : distance)
                : 0;
}

/* Where a stub of the PLT has its pointer, or 0. On Arm that takes a page, and a load from it. */
static uint64_t pointer_of_stub(const struct image *image, uint64_t stub)
{
    enum { STUB_SIZE = 16 };
    AUTO_VEC instruction_list list = {0};
    uint64_t address = 0;
    decode(image, (struct code_extent){stub, STUB_SIZE}, false, &list);
    vec_each (instruction, &list) {
        const char *load = is_arm(image) ? strstr(instruction->text, "[x16, #") : NULL;
        address += load ? strtoull(load + strlen("[x16, #"), NULL, 0)
                        : operand_address(image, instruction);
        if (instruction->traits & TRAIT_JUMPS)
            break;
    }
    return address;
}

static void add_jump(const struct decoding *decoding, const struct instruction *jump,
                     uint64_t pointer)
{
    vec_push(&decoding->exits->items,
             (struct function_exit){.exit_kind = pointer ? EXIT_BY_TABLE_JUMP : EXIT_BY_JUMP,
                                    .offset = jump->offset,
                                    .target = pointer ?: jump->target});
}

/* In a stripped file a cold part has no name, but an entry of its own in the unwind tables. */
static const char *take_outward_jump(struct decoding *decoding, const struct instruction *jump)
{
    const struct symbol *symbol = symbol_table_find(decoding->symbols, jump->target);
    const bool is_frameless = may_be_frameless(decoding->image, jump->offset);
    const bool is_conditional = !(jump->traits & TRAIT_LEAVES);
    const bool is_to_table =
        text_after(image_section_at(decoding->image, jump->target) ?: "", ".plt");
    const struct code_extent *unnamed =
        symbol || is_to_table ? NULL : image_function_at(decoding->image, jump->target);
    if (symbol ? strstr(symbol->name, ".cold") != NULL
               : unnamed && (is_conditional || !is_frameless)) {
        if (decoding->part_count == MAX_PARTS)
            return "it is in too many parts";
        decoding->needs_no_return[decoding->part_count] = !symbol && is_frameless;
        decoding->parts[decoding->part_count++] =
            symbol ? (struct code_extent){symbol->offset, symbol->size} : *unnamed;
    } else if (is_frameless && is_conditional) {
        return "it has a conditional tail call";
    } else if (is_frameless) {
        add_jump(decoding, jump, is_to_table ? pointer_of_stub(decoding->image, jump->target) : 0);
    }
    return NULL;
}

/* glibc jumps over a lock prefix while there is only one thread. */
static bool is_instruction_start(const struct decoding *decoding, const instruction_list *list,
                                 uint64_t target)
{
    const struct instruction *found = instruction_at(list, target);
    return !found || found->offset == target ||
           (found->offset + 1 == target &&
            (uint8_t)word_at(decoding->image, found->offset) == LOCK_PREFIX);
}

static void take_loop(const struct decoding *decoding, const struct instruction *jump)
{
    const uint64_t next = jump->offset + jump->size;
    const bool is_conditional = !(jump->traits & TRAIT_LEAVES);
    decoding->exits->loops_to_start = true;
    vec_push(&decoding->exits->items,
             (struct function_exit){.offset = jump->offset, .loops_back = true});
    if (is_conditional)
        vec_push(&decoding->exits->items, (struct function_exit){.offset = next});
}

static const char *take_jump(struct decoding *decoding, const instruction_list *list,
                             const struct instruction *jump)
{
    if (jump->traits & TRAIT_HAS_TARGET) {
        if (jump->target == decoding->parts->start)
            take_loop(decoding, jump);
        else if (!is_inside(decoding, jump->target))
            return take_outward_jump(decoding, jump);
        return is_instruction_start(decoding, list, jump->target)
                   ? NULL
                   : "it jumps into the middle of an instruction";
    }
    const bool is_switch = !is_arm(decoding->image) &&
                           (uint8_t)word_at(decoding->image, jump->offset) == NOTRACK_PREFIX;
    if (is_switch || !may_be_frameless(decoding->image, jump->offset))
        return NULL;
    if (operand_address(decoding->image, jump))
        add_jump(decoding, jump, operand_address(decoding->image, jump));
    else
        add_computed_jump(decoding, jump);
    return NULL;
}

/* Whether an undecoded instruction still has a known length, and is no branch. */
static bool is_harmlessly_unknown(const struct image *image, const struct instruction *instruction)
{
    const uint32_t word = word_at(image, instruction->offset);
    return is_arm(image) ? word >> 25 != 0x6b : is_vector_prefix((uint8_t)word);
}

static bool falls_through_end(const instruction_list *list)
{
    size_t count = list->count;
    while (count > 1 && (strstr(list->items[count - 1].text, "nop") ||
                         text_after(list->items[count - 1].text, "int3")))
        count--;
    return !(list->items[count - 1].traits & (TRAIT_LEAVES | TRAIT_CALLS));
}

/*
 * Data in the code could look like a return. Taking an address inside the function is harmless only
 * if it also has an indirect jump, as with a computed goto.
 */
static bool has_data_inside(const struct decoding *decoding, const instruction_list *list)
{
    bool has_label = false, jumps_to_labels = false;
    vec_each (instruction, list) {
        const char *text = instruction->text;
        const uint64_t address =
            text_after(text, "adrp") ? 0 : operand_address(decoding->image, instruction);
        const bool is_own = address && is_inside(decoding, address);
        if (is_own && !text_after(text, "lea") && !text_after(text, "adr"))
            return true;
        has_label |= is_own && address != decoding->parts->start;
        jumps_to_labels |= (instruction->traits & (TRAIT_JUMPS | TRAIT_HAS_TARGET)) == TRAIT_JUMPS;
    }
    return has_label && !jumps_to_labels;
}

static const char *take_part(struct decoding *decoding, size_t index, instruction_list *list)
{
    if (!decode(decoding->image, decoding->parts[index], false, list))
        return "its code cannot be read, or is larger than 1 MiB";
    const bool falls_through = falls_through_end(list);
    vec_each (instruction, list) {
        const bool returns = instruction->traits & TRAIT_LEAVES && strstr(instruction->text, "ret");
        const char *obstacle =
            instruction->traits & TRAIT_JUMPS ? take_jump(decoding, list, instruction) : NULL;
        if (instruction->traits & TRAIT_UNKNOWN &&
            !is_harmlessly_unknown(decoding->image, instruction))
            return "it has bytes that cannot be decoded";
        if (obstacle || (returns && decoding->needs_no_return[index]))
            return obstacle ?: "it has a conditional tail call";
        if (returns)
            vec_push(&decoding->exits->items,
                     (struct function_exit){EXIT_BY_RETURN, instruction->offset});
    }
    if (has_data_inside(decoding, list))
        return "it may have data among its instructions";
    return falls_through ? "it runs on into the next function" : NULL;
}

const char *exits_find(struct function_exits *exits, struct image *image,
                       struct symbol_table *symbols, struct code_extent function)
{
    struct decoding decoding = {
        .exits = exits, .image = image, .symbols = symbols, .parts = {function}, .part_count = 1};
    AUTO_VEC instruction_list list = {0};
    const char *obstacle = NULL;
    for (size_t i = 0; i < decoding.part_count && !obstacle; i++)
        obstacle = take_part(&decoding, i, &list);
    vec_each (exit, &exits->items)
        if (!obstacle && (exit->exit_kind ? !is_probeable(image, exit->offset)
                                          : exits_check_entry(image, exit->offset) != NULL))
            obstacle = exit->exit_kind
                           ? "an instruction by which it leaves cannot be probed safely"
                           : "its loop back to its first instruction cannot be probed safely";
    return obstacle;
}
