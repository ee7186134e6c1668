#include "libcore/instruments/probe/model/condition.h"

#include <assert.h>
#include <ctype.h>
#include <fnmatch.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/linux/syscall.h"

/* Three-valued logic, as numbers: "and" is the minimum, "or" the maximum, and "not" 2 minus it. */
enum truth { IS_FALSE = 0, IS_UNKNOWN = 1, IS_TRUE = 2 };

struct parser {
    struct condition *condition;
    const char *cursor;
    const char *fault;
    unsigned depth;
};

void condition_free(struct condition *condition)
{
    vec_free(&condition->tests);
    intern_free(&condition->texts);
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static bool accept(struct parser *parser, const char *token)
{
    const char *rest = text_after(parser->cursor += strspn(parser->cursor, " \t\r\n"), token);
    if (!rest || (is_in_word(*token) && is_in_word(*rest)))
        return false;
    parser->cursor = rest;
    return true;
}

static bool refuse(struct parser *parser, const char *fault)
{
    parser->fault = fault;
    return false;
}

static bool scan_text(struct parser *parser, struct field_value *constant)
{
    AUTO_BUFFER struct buffer text = {0};
    const char quote = *parser->cursor, *at = parser->cursor + 1;
    for (; *at && *at != quote; at++) {
        at += *at == '\\' && (at[1] == quote || at[1] == '\\');
        buffer_add_char(&text, *at);
    }
    if (!*at)
        return refuse(parser, "this quote is not closed");
    parser->cursor = at + 1;
    *constant =
        (struct field_value){.kind = FIELD_VALUE_TEXT,
                             .text = intern_text(&parser->condition->texts, buffer_text(&text))};
    return true;
}

/* A number may have a unit of time, or K, M or G for powers of 1024. */
static bool scan_number(struct parser *parser, struct field_value *constant)
{
    char word[32];
    const bool is_negative = *parser->cursor == '-';
    const char *start = parser->cursor + is_negative, *rest = word;
    size_t length = 0;
    uint64_t size;
    while (is_in_word(start[length]) || start[length] == '.')
        length++;
    text_copy(word, MIN(length + 1, sizeof word), start);
    const bool is_whole =
        length < sizeof word && (text_after(word, "0x") ? scan_hex : scan_unsigned)(&rest, &size);
    const char *unit = is_whole && *rest && !rest[1] ? strchr("KMG", *rest) : NULL;
    const unsigned shift = !unit ? 0 : *unit == 'K' ? 10 : *unit == 'M' ? 20 : 30;
    *constant = (struct field_value){.kind = FIELD_VALUE_NUMBER};
    if (is_whole && (!*rest || unit) && size << shift >> shift == size)
        constant->number = (int64_t)(is_negative ? -(size << shift) : size << shift);
    else if (is_negative || !length || length >= sizeof word ||
             !isalpha((unsigned char)word[length - 1]) ||
             !parse_duration(word, 1, &constant->number))
        return refuse(parser, "expected a number like 12, 0x1f, 4K or 1.5ms");
    parser->cursor = start + length;
    return true;
}

static bool is_errno(const char *word)
{
    for (int number = 1; number < 1024; number++)
        if (strcmp(errno_name(number) ?: "", word) == 0)
            return true;
    return false;
}

static bool parse_term(struct parser *parser, struct term *term)
{
    const char first = *(parser->cursor += strspn(parser->cursor, " \t\r\n")),
               *start = parser->cursor;
    *term = (struct term){.column = (size_t)(start - parser->condition->text)};
    if (first == '"' || first == '\'')
        return scan_text(parser, &term->constant);
    if (first == '-' || isdigit((unsigned char)first))
        return scan_number(parser, &term->constant);
    if (!is_in_word(first) || accept(parser, "and") || accept(parser, "or"))
        return parser->cursor = start,
               refuse(parser, "expected a field, a number or a text in quotes");
    if ((parser->fault = field_scan(&parser->cursor, &term->field)))
        return false;
    const enum field_kind kind = term->field.kind;
    term->is_field = kind != FIELD_ARGUMENT || !is_errno(term->field.key);
    if (!term->is_field)
        term->constant =
            (struct field_value){.kind = FIELD_VALUE_TEXT,
                                 .text = intern_text(&parser->condition->texts, term->field.key)};
    return (kind != FIELD_STACK && kind != FIELD_ARGUMENTS) ||
           (parser->cursor = start, refuse(parser, "this cannot be compared"));
}

/* FIELD_VALUE_UNKNOWN for an argument, which may be either. */
static int type_of(const struct term *term)
{
    const enum field_kind kind = term->field.kind;
    if (!term->is_field)
        return term->constant.kind;
    if (kind == FIELD_ARGUMENT)
        return !term->field.cast               ? FIELD_VALUE_UNKNOWN
               : term->field.cast == CAST_TEXT ? FIELD_VALUE_TEXT
                                               : FIELD_VALUE_NUMBER;
    return field_is_of_site(kind) || kind == FIELD_PROCESS || kind == FIELD_THREAD ||
                   kind == FIELD_ERRNO
               ? FIELD_VALUE_TEXT
               : FIELD_VALUE_NUMBER;
}

/*
 * Checks that both terms have one type. An untyped argument takes the type of the other term, and
 * `thread` compared with a number means `tid`.
 */
static bool agree(struct parser *parser, struct test *test)
{
    const int required = test->kind == TEST_LIKE   ? FIELD_VALUE_TEXT
                         : test->kind == TEST_BITS ? FIELD_VALUE_NUMBER
                                                   : FIELD_VALUE_UNKNOWN;
    for (size_t i = 0; i < 2; i++) {
        struct term *term = &test->terms[i];
        const int other = required ?: type_of(&test->terms[!i]);
        if (term->is_field && term->field.kind == FIELD_THREAD && other == FIELD_VALUE_NUMBER)
            term->field.kind = FIELD_TID;
        if (type_of(term) == FIELD_VALUE_UNKNOWN && other != FIELD_VALUE_UNKNOWN)
            term->field.cast = other == FIELD_VALUE_TEXT ? CAST_TEXT : CAST_NUMBER;
    }
    const int wanted = required ?: type_of(test->terms);
    for (size_t i = 0; i < 2; i++)
        if (type_of(&test->terms[i]) != wanted)
            return parser->cursor = parser->condition->text + test->terms[i].column,
                   refuse(parser, wanted == FIELD_VALUE_TEXT ? "expected a text in quotes"
                                                             : "expected a number");
    return true;
}

static bool parse_comparison(struct parser *parser)
{
    static const struct {
        const char *token;
        enum test_kind kind;
        bool is_negated;
    } operators[] = {{"==", TEST_EQUAL},      {"!=", TEST_EQUAL, true}, {"<=", TEST_GREATER, true},
                     {">=", TEST_LESS, true}, {"!~", TEST_LIKE, true},  {"=", TEST_EQUAL},
                     {"<", TEST_LESS},        {">", TEST_GREATER},      {"~", TEST_LIKE},
                     {"&", TEST_BITS}};
    struct test test = {0};
    size_t i = 0;
    if (!parse_term(parser, &test.terms[0]))
        return false;
    parser->cursor += strspn(parser->cursor, " \t\r\n");
    while (i < COUNT_OF(operators) &&
           (text_after(parser->cursor, "&&") || !accept(parser, operators[i].token)))
        i++;
    if (i == COUNT_OF(operators))
        return refuse(parser, "expected one of == != < <= > >= ~ !~ &");
    test.kind = operators[i].kind;
    test.is_negated = operators[i].is_negated;
    return parse_term(parser, &test.terms[1]) && agree(parser, &test) &&
           vec_push(&parser->condition->tests, test);
}

static uint32_t latest(const struct parser *parser)
{
    return (uint32_t)parser->condition->tests.count - 1;
}

static bool parse_list(struct parser *parser, enum test_kind kind);

static bool parse_factor(struct parser *parser)
{
    if (parser->depth == MAX_CONDITION_DEPTH)
        return refuse(parser, "this is nested too deeply");
    parser->depth++;
    bool is_sound;
    if (accept(parser, "not") || accept(parser, "!")) {
        const uint32_t inner = (is_sound = parse_factor(parser)) ? latest(parser) : 0;
        vec_push(
            &parser->condition->tests,
            (struct test){.kind = TEST_NOT, .is_negated = true, .left = inner, .right = inner});
    } else if (accept(parser, "(")) {
        is_sound =
            parse_list(parser, TEST_OR) && (accept(parser, ")") || refuse(parser, "expected )"));
    } else {
        is_sound = parse_comparison(parser);
    }
    parser->depth--;
    return is_sound;
}

static bool parse_list(struct parser *parser, enum test_kind kind)
{
    const bool is_or = kind == TEST_OR;
    for (uint32_t left = UINT32_MAX;; left = latest(parser)) {
        if (!(is_or ? parse_list(parser, TEST_AND) : parse_factor(parser)))
            return false;
        const uint32_t right = latest(parser);
        if (left != UINT32_MAX)
            vec_push(&parser->condition->tests,
                     (struct test){.kind = kind, .left = left, .right = right});
        if (!accept(parser, is_or ? "or" : "and") && !accept(parser, is_or ? "||" : "&&"))
            return true;
    }
}

bool condition_parse(struct condition *condition, const char *text, struct error *error)
{
    struct parser parser = {.condition = condition, .cursor = text};
    if (condition->text)
        return fail(error, ERROR_USAGE, "there can be only one; join them with and");
    if (strlen(text) > MAX_CONDITION_SIZE)
        return fail(error, ERROR_USAGE, "a condition has at most %d bytes; use a glob",
                    MAX_CONDITION_SIZE);
    condition->text = text;
    return (parse_list(&parser, TEST_OR) &&
            (!*parser.cursor || refuse(&parser, "expected and, or, or the end"))) ||
           text_fail_at(text, parser.cursor, parser.fault, error);
}

bool condition_bind(const struct condition *condition, struct probe_set *set,
                    struct probe_options *options, struct error *error)
{
    struct error reason;
    vec_each (test, &condition->tests)
        for (const struct term *term = test->terms; term < test->terms + 2; term++)
            if (term->is_field && !field_bind(&term->field, set, options, &reason))
                return text_fail_at(condition->text, condition->text + term->column, reason.text,
                                    error);
    return true;
}

bool condition_needs_types(const struct condition *condition)
{
    vec_each (test, &condition->tests)
        for (const struct term *term = test->terms; term < test->terms + 2; term++)
            if (term->is_field && field_is_of_arguments(term->field.kind))
                return true;
    return false;
}

static enum truth compare(const struct test *test, const struct paired_hit *paired)
{
    const struct term *terms = test->terms;
    const struct field_value a =
        terms[0].is_field ? field_read(&terms[0].field, paired) : terms[0].constant;
    const struct field_value b =
        terms[1].is_field ? field_read(&terms[1].field, paired) : terms[1].constant;
    if (!a.kind || a.kind != b.kind)
        return IS_UNKNOWN;
    const int order =
        a.kind == FIELD_VALUE_TEXT ? strcmp(a.text, b.text) : COMPARE(a.number, b.number);
    const bool holds = test->kind == TEST_EQUAL     ? order == 0
                       : test->kind == TEST_LESS    ? order < 0
                       : test->kind == TEST_GREATER ? order > 0
                       : a.kind == FIELD_VALUE_TEXT ? fnmatch(b.text, a.text, 0) == 0
                                                    : (a.number & b.number) != 0;
    return holds ? IS_TRUE : IS_FALSE;
}

static enum truth evaluate(const struct test *tests, uint32_t index,
                           const struct paired_hit *paired)
{
    const struct test *test = &tests[index];
    const bool is_logic = test->kind == TEST_OR || test->kind == TEST_AND || test->kind == TEST_NOT;
    /* Operands come earlier in the array, so the recursion ends. */
    assert(!is_logic || (test->left < index && test->right < index));
    enum truth truth = is_logic ? evaluate(tests, test->left, paired) : compare(test, paired);
    if (test->kind == TEST_OR && truth != IS_TRUE)
        truth = MAX(truth, evaluate(tests, test->right, paired));
    else if (test->kind == TEST_AND && truth != IS_FALSE)
        truth = MIN(truth, evaluate(tests, test->right, paired));
    return test->is_negated ? IS_TRUE - truth : truth;
}

bool condition_holds(const struct condition *condition, const struct paired_hit *paired)
{
    return !condition->tests.count ||
           evaluate(condition->tests.items, (uint32_t)condition->tests.count - 1, paired) ==
               IS_TRUE;
}
