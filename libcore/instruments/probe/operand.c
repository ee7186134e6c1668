#include "libcore/instruments/probe/operand.h"

#include "libcore/base/parse.h"
#include "libcore/linux/arch.h"

static bool scan_number(const char **text, int64_t *number)
{
    const char *rest = *text;
    const bool is_negative = scan_char(&rest, '-');
    uint64_t size;
    if (!(strncmp(rest, "0x", 2) == 0 ? scan_hex : scan_unsigned)(&rest, &size))
        return false;
    *number = (int64_t)(is_negative ? -size : size);
    *text = rest;
    return true;
}

static bool scan_register(const char **text, __u8 *word)
{
    char name[8] = "";
    const char *rest = *text + strspn(*text, " %");
    const size_t length = strspn(rest, "abcdefghijklmnopqrstuvwxyz0123456789");
    memcpy(name, rest, MIN(length, sizeof name - 1));
    *word = (__u8)arch_register_word(name);
    *text = *word ? rest + length : *text;
    return *word;
}

/* What follows the opening bracket. */
static bool scan_address(const char **text, struct fetch *fetch, char closing)
{
    int64_t number = 1;
    scan_register(text, &fetch->base);
    if (scan_char(text, ',') && !scan_register(text, &fetch->index)) {
        scan_char(text, '#');
        if (closing != ']' || !scan_number(text, &number))
            return false;
        fetch->offset = number;
    }
    if (fetch->index && scan_char(text, ',') && (closing != ')' || !scan_number(text, &number)))
        return false;
    fetch->scale = fetch->index ? (__u8)number : 0;
    fetch->kind = FETCH_MEMORY;
    return scan_char(text, closing);
}

static bool scan_operand(const char **text, struct fetch *fetch)
{
    int64_t number = 0;
    if (scan_register(text, &fetch->base))
        return true;
    if (scan_char(text, '['))
        return scan_address(text, fetch, ']');
    const bool is_constant = scan_char(text, '$') || scan_char(text, '#');
    const bool has_number = scan_number(text, &number);
    fetch->offset = number;
    return !is_constant && scan_char(text, '(') ? scan_address(text, fetch, ')') : has_number;
}

static bool scan_size(const char **text, struct fetch *fetch)
{
    int64_t size = -8;
    if (strchr(*text, '@') && (!scan_signed(text, &size) || !scan_char(text, '@')))
        return false;
    if (size < -8 || size > 8 || __builtin_popcountll((uint64_t)llabs(size)) != 1)
        return false;
    *fetch = (struct fetch){.size = (__u16)llabs(size),
                            .kind = FETCH_VALUE,
                            .text = TEXT_OF_USER,
                            .is_signed = size < 0};
    return true;
}

struct fetch operand_parse(const char *text)
{
    struct fetch fetch;
    return scan_size(&text, &fetch) && scan_operand(&text, &fetch) && !*text ? fetch
                                                                             : (struct fetch){0};
}

/* gcc writes a displacement before the name, and clang after it. */
struct fetch operand_parse_variable(const char *text, char name[static MAX_OPERAND_SIZE])
{
    struct fetch fetch;
    int64_t displacement = 0;
    if (!scan_size(&text, &fetch) || (scan_number(&text, &displacement) && !scan_char(&text, '+')))
        return (struct fetch){0};
    const size_t length = strcspn(text, "+-(");
    if (!length || length >= MAX_OPERAND_SIZE)
        return (struct fetch){0};
    *(char *)mempcpy(name, text, length) = '\0';
    text += length;
    if (!displacement && (scan_char(&text, '+') || *text == '-') &&
        !scan_number(&text, &displacement))
        return (struct fetch){0};
    fetch.offset = displacement;
    fetch.kind = FETCH_MEMORY;
    fetch.base = (__u8)arch_convention.ip_word;
    return strcmp(text, "(%rip)") == 0 ? fetch : (struct fetch){0};
}

bool operand_next(const char **list, char *operand, size_t capacity)
{
    size_t length = 0;
    bool is_inside = false;
    *list += strspn(*list, " ");
    for (; **list && (is_inside || **list != ' '); ++*list) {
        is_inside = **list == '[' || (is_inside && **list != ']');
        if (length + 1 < capacity)
            operand[length++] = **list;
    }
    operand[length] = '\0';
    return length;
}
