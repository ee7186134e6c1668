#include "libcore/symbol/disassembly.h"

#include <capstone.h>
#include <elf.h>
#include <endian.h>
#include <fnmatch.h>
#include <stdio.h>

#include "libcore/base/map.h"
#include "libcore/base/text.h"

/* Globs on Intel's or Arm's words, since capstone's numbers change from release to release. */
struct rule {
    const char *name, *operands;
    unsigned traits;
};

static const struct rule x86_rules[] = {
    {"@(?(i)div|?(v)@(div|sqrt)[sp][sd]|f?(i)div*|fsqrt|fprem*)", NULL, TRAIT_DIVIDES},
    {"mfence", NULL, TRAIT_LOCKS},
    {"xchg", "*ptr*", TRAIT_LOCKS},
    {"f!(xsave*|xrstor*|emms|n@(st|ld)*|ldcw|ldenv|wait)", NULL, TRAIT_X87},
    {"?(v)cvt*", NULL, TRAIT_CONVERTS},
    {"@(j*|loop*)", NULL, TRAIT_JUMPS},
    {"call", NULL, TRAIT_CALLS},
    {"@(jmp|ret|ud2|hlt)", NULL, TRAIT_LEAVES},
    {"!(lea)", "*, *\\[[er]bp - *", TRAIT_USES_SLOT},
    {"@(add|sub|cmp)", "*\\[[er]bp - *", TRAIT_USES_SLOT},
    {"push", "r1[345]", TRAIT_KEEPS},
    {"nop", "*ptr*", TRAIT_KEEPS},
    {0},
};

static const struct rule arm_rules[] = {
    {"@([suf]div|fsqrt)", NULL, TRAIT_DIVIDES},
    {"@(ld?(a)x[rp]*|st?(l)x[rp]*|cas*|swp*|@(ld|st)@(add|clr|eor|set)*|dmb)", NULL, TRAIT_LOCKS},
    {"@([su]cvtf|fcvt*)", NULL, TRAIT_CONVERTS},
    {"@(b|b.*|br|[ct]b?(n)z)", NULL, TRAIT_JUMPS},
    {"bl?(r)", NULL, TRAIT_CALLS},
    {"@(b|br|ret*|brk)", NULL, TRAIT_LEAVES},
    {"ld?(u)r*", "!(x19|x2?|x30), \\[@(sp|x29)?(, #*)]", TRAIT_USES_SLOT},
    {"stp", "x2[3-8]*", TRAIT_KEEPS},
    {0},
};

struct decoder {
    csh handle;
    cs_insn *decoded;
    bool is_arm;
    struct map rules_by_name; /* a bit for each that the name matches, and one for being known */
};

static unsigned traits_of(struct decoder *decoder, const cs_insn *decoded)
{
    const struct rule *rules = decoder->is_arm ? arm_rules : x86_rules;
    const char *blank = strrchr(decoded->mnemonic, ' '),
               *name = blank ? blank + 1 : decoded->mnemonic;
    uint64_t *matches = &map_put(&decoder->rules_by_name, hash_bytes(name, strlen(name)))->number;
    unsigned traits = strstr(decoded->mnemonic, "lock") ? TRAIT_LOCKS : 0;
    for (size_t i = 0, is_new = !*matches; rules[i].name; i++) {
        if (is_new)
            *matches |= 1 | (uint64_t)(fnmatch(rules[i].name, name, FNM_EXTMATCH) == 0) << (i + 1);
        if (*matches >> (i + 1) & 1 &&
            (!rules[i].operands || fnmatch(rules[i].operands, decoded->op_str, FNM_EXTMATCH) == 0))
            traits |= rules[i].traits;
    }
    return traits;
}

/* It is the last operand, if that is a plain number. */
static bool find_target(const char *operands, uint64_t *target)
{
    const char *blank = strrchr(operands, ' '), *word = blank ? blank + 1 : operands;
    char *end;
    *target = strtoull(word + (*word == '#'), &end, 0);
    return end > word && !*end;
}

/* capstone knows only some VEX and EVEX instructions, but all have the same layout. */
static size_t vector_instruction_size(const uint8_t *code, size_t size)
{
    enum { LONGEST = 7 };
    uint8_t bytes[LONGEST] = {0};
    memcpy(bytes, code, MIN(size, sizeof bytes));
    const size_t prefix = bytes[0] == 0xc5 ? 2 : bytes[0] == 0xc4 ? 3 : bytes[0] == 0x62 ? 4 : 0;
    const unsigned map = prefix == 2 ? 1 : bytes[1] & 7, opcode = bytes[prefix];
    const unsigned mode = bytes[prefix + 1] >> 6, operand = bytes[prefix + 1] & 7;
    const bool has_index = mode != 3 && operand == 4;
    const bool lacks_base = mode == 0 && (has_index ? bytes[prefix + 2] & 7 : operand) == 5;
    const bool has_immediate =
        map == 3 || (map == 1 && ((opcode >= 0x70 && opcode <= 0x73) || opcode == 0xc2 ||
                                  (opcode >= 0xc4 && opcode <= 0xc6)));
    return prefix
               ? prefix + 2 + has_index + (mode == 2 || lacks_base ? 4 : mode == 1) + has_immediate
               : 0;
}

/* If the length is unknown, what follows would decode as garbage, so skip to a jump's target. */
static void skip_undecodable(const struct decoder *decoder, const instruction_list *list,
                             const uint8_t *code, size_t size, struct instruction *instruction)
{
    uint32_t word = 0;
    memcpy(&word, code, MIN(size, sizeof word));
    word = le32toh(word);
    const size_t known = decoder->is_arm ? sizeof word : vector_instruction_size(code, size);
    /* capstone 4 lacks Arm's atomic operations and its compare and swap. */
    const bool is_atomic =
        decoder->is_arm && ((word & 0x3f200c00) == 0x38200000 || (word & 0x3fa07c00) == 0x08a07c00);
    enum { LOOKED_AT = 256, SHOWN_BYTES = 15 };
    for (size_t i = list->count - MIN(list->count, LOOKED_AT); !known && i < list->count; i++)
        if (list->items[i].traits & TRAIT_HAS_TARGET && list->items[i].target > instruction->offset)
            size = MIN(size, list->items[i].target - instruction->offset);
    instruction->size = (uint32_t)(known ? MIN(size, known) : size);
    instruction->traits = TRAIT_UNKNOWN | (is_atomic ? TRAIT_LOCKS : 0);
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_text(&text, is_atomic ? "(atomic)" : "(unknown)");
    for (size_t i = 0; i < MIN(instruction->size, SHOWN_BYTES); i++)
        buffer_printf(&text, " %02x", code[i]);
    buffer_add_text(&text, instruction->size > SHOWN_BYTES ? " ..." : "");
    text_copy(instruction->text, sizeof instruction->text, buffer_text(&text));
}

static bool decode(const struct decoder *decoder, const uint8_t *code, size_t size,
                   struct instruction *instruction)
{
    const cs_insn *decoded = decoder->decoded;
    if (!cs_disasm_iter(decoder->handle, &code, &size, &(uint64_t){instruction->offset},
                        decoder->decoded))
        return false;
    instruction->size = decoded->size;
    snprintf(instruction->text, sizeof instruction->text, "%-*.24s%s%.70s",
             *decoded->op_str ? 7 : 0, decoded->mnemonic, *decoded->op_str ? " " : "",
             decoded->op_str);
    return true;
}

bool disassemble(instruction_list *list, const struct function_code *code, uint64_t start,
                 bool is_att)
{
    const uint8_t *bytes = (const uint8_t *)code->bytes;
    struct decoder decoder = {.is_arm = code->machine == EM_AARCH64};
    const cs_mode mode = decoder.is_arm            ? CS_MODE_ARM
                         : code->machine == EM_386 ? CS_MODE_32
                                                   : CS_MODE_64;
    if ((!decoder.is_arm && code->machine != EM_X86_64 && code->machine != EM_386) ||
        cs_open(decoder.is_arm ? CS_ARCH_ARM64 : CS_ARCH_X86, mode, &decoder.handle) != CS_ERR_OK)
        return false;
    decoder.decoded = cs_malloc(decoder.handle);
    list->count = 0;
    for (size_t at = 0; at < code->size; at += list->items[list->count - 1].size) {
        struct instruction instruction = {.offset = start + at};
        if (decode(&decoder, bytes + at, code->size - at, &instruction))
            instruction.traits = traits_of(&decoder, decoder.decoded);
        else
            skip_undecodable(&decoder, list, bytes + at, code->size - at, &instruction);
        if (instruction.traits & (TRAIT_JUMPS | TRAIT_CALLS) &&
            find_target(decoder.decoded->op_str, &instruction.target))
            instruction.traits |= TRAIT_HAS_TARGET;
        vec_push(list, instruction);
    }
    is_att = is_att && !decoder.is_arm &&
             cs_option(decoder.handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT) == CS_ERR_OK;
    for (size_t i = 0; is_att && i < list->count; i++)
        decode(&decoder, bytes + (list->items[i].offset - start), list->items[i].size,
               &list->items[i]);
    cs_free(decoder.decoded, 1);
    cs_close(&decoder.handle);
    map_free(&decoder.rules_by_name);
    return true;
}
