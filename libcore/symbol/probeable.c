#include "libcore/symbol/probeable.h"

#include <string.h>

static bool is_among(uint8_t byte, const char *bytes)
{
    return byte && strchr(bytes, byte);
}

static bool is_relative_branch(const uint8_t *opcode)
{
    return opcode[0] >> 4 == 7 || is_among(opcode[0], "\xe8\xe9\xeb") ||
           (opcode[0] == 0x0f && opcode[1] >> 4 == 8);
}

bool is_probeable_on_x86(const uint8_t bytes[static LONGEST_INSTRUCTION])
{
    enum { NARROW = 0x66, REX = 0x40, REX_B = 1, EXCHANGE = 0x90, LOAD_SEGMENT = 0x8e };
    static const char harmless_prefixes[] = "\x64\x65\x66\x67\xf2\xf3";
    /* Segments and lock; input and output; interrupts and their flag; halt. */
    static const char refused[] = "\x26\x2e\x36\x3e\xf0"
                                  "\x6c\x6d\x6e\x6f\xe4\xe5\xe6\xe7\xec\xed\xee\xef"
                                  "\xcc\xcd\xcf\xf1\xfa\xfb\xf4";
    size_t at = 0;
    while (at < LONGEST_INSTRUCTION - 3 && is_among(bytes[at], harmless_prefixes))
        at++;
    const bool is_narrow = memchr(bytes, NARROW, at);
    const uint8_t rex = (bytes[at] & 0xf0) == REX ? bytes[at++] : 0, *opcode = bytes + at;
    const bool looks_like_nop = *opcode == EXCHANGE && rex & REX_B;
    return !(is_among(*opcode, refused) || is_among(*opcode, harmless_prefixes) ||
             is_vector_prefix(*opcode) || *opcode == LOAD_SEGMENT || looks_like_nop ||
             (is_narrow && is_relative_branch(opcode)));
}

bool is_probeable_on_arm(uint32_t word)
{
    /* The first that matches counts. */
    static const struct {
        uint32_t mask, value;
        bool is_probeable;
    } classes[] = {
        {0xffffffff, 0xd503201f, true}, /* nop */
        {0xffffffff, 0xd50320ff, true}, /* xpaclri */
        {0xffffffbf, 0xd503211f, true}, /* pacia1716, pacib1716 */
        {0xffffff9f, 0xd503231f, true}, /* paciaz, paciasp, pacibz, pacibsp */
        {0xffffff3f, 0xd503241f, true}, /* bti */
        {0xfffff01f, 0xd503201f},       /* other hints */
        {0xffdffc1f, 0xd61f0000, true}, /* br, blr */
        {0xfffffc1f, 0xd65f0000, true}, /* ret */
        {0xfe000000, 0xd6000000},       /* their pointer-authenticating forms */
        {0xff000000, 0xd4000000},       /* svc, brk */
        {0xfff8f01f, 0xd500401f},       /* msr of a constant */
        {0xfff00000, 0xd5100000},       /* msr */
        {0xffffffe0, 0xd53b4220},       /* mrs of the interrupt mask */
        {0x3b000000, 0x18000000},       /* literal loads, which some kernels emulate wrongly */
        {0x3f800000, 0x08000000},       /* exclusive loads and stores */
    };
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if ((word & classes[i].mask) == classes[i].value)
            return classes[i].is_probeable;
    return true;
}
