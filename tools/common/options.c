#include "tools/common/options.h"

#include <getopt.h>

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"
#include "libcore/base/text.h"
#include "libcore/base/vec.h"

/* What getopt returns for an operand, and for the first long option. */
enum { OPERAND = 1, FIRST_LONG = 256, HELP_COLUMN = 26 };

bool option_flag(UNUSED const char *text, void *value, UNUSED struct error *error)
{
    *(bool *)value = true;
    return true;
}

bool option_text(const char *text, void *value, UNUSED struct error *error)
{
    *(const char **)value = text;
    return true;
}

bool option_count(const char *text, void *value, struct error *error)
{
    return parse_integer(text, 1, INT64_MAX, value) ||
           fail(error, ERROR_USAGE, "'%s' is not a count; give a whole number from 1", text);
}

bool option_duration(const char *text, void *value, struct error *error)
{
    return (parse_duration(text, SECOND_NS, value) && *(int64_t *)value >= MILLISECOND_NS) ||
           fail(error, ERROR_USAGE,
                "'%s' is not a time from 1ms to a year; give one like 5, 0.5, 500ms or 2m", text);
}

bool option_pick(const char *text, const char *noun, const char *choices, unsigned *position,
                 struct error *error)
{
    AUTO_FREE char *copy = alloc_text(choices);
    AUTO_BUFFER struct buffer listed = {0};
    unsigned count = 0;
    for (char *rest = copy, *choice; (choice = strsep(&rest, " ")); count++) {
        if (strcmp(choice, text) == 0) {
            *position = count;
            return true;
        }
        buffer_printf(&listed, "%s%s", !count ? "" : rest ? ", " : " or ", choice);
    }
    return fail(error, ERROR_USAGE, "there is no %s '%s'; choose %s", noun, text,
                buffer_text(&listed));
}

bool option_pick_many(const char *text, const char *noun, const char *choices, unsigned *bits,
                      struct error *error)
{
    AUTO_FREE char *copy = alloc_text(text);
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        unsigned position;
        if (!option_pick(text_trim(word), noun, choices, &position, error))
            return false;
        *bits |= 1U << position;
    }
    return true;
}

bool option_address(const char *text, void *value, struct error *error)
{
    const char *rest = text;
    return (scan_hex(&rest, value) && !*rest) ||
           fail(error, ERROR_USAGE, "'%s' is not an address; give hexadecimal, like 0x7f12a000",
                text);
}

const struct tool_option common_options[] = {
    {'h', "help", NULL, option_flag, NULL, "show this help"},
    {0, "version", NULL, option_flag, NULL, "show the version"},
    {0},
};

struct grammar {
    VEC(struct tool_option) options;
    VEC(struct option) long_options;
    struct buffer letters;
};

static void grammar_free(struct grammar *grammar)
{
    vec_free(&grammar->options);
    vec_free(&grammar->long_options);
    buffer_free(&grammar->letters);
}

static struct grammar grammar_of(const struct tool_option *options, struct command_line *line)
{
    struct grammar grammar = {0};
    for (; options->parse; options++)
        vec_push(&grammar.options, *options);
    vec_push(&grammar.options, common_options[0])->value = &line->wants_help;
    vec_push(&grammar.options, common_options[1])->value = &line->wants_version;

    /* Operands come in their place, and a missing argument is told from an unknown option. */
    buffer_add_text(&grammar.letters, "-:");
    vec_each (option, &grammar.options) {
        const int code = FIRST_LONG + (int)(option - grammar.options.items);
        if (option->letter)
            buffer_printf(&grammar.letters, "%c%s", option->letter, option->argument ? ":" : "");
        if (option->name)
            vec_push(&grammar.long_options,
                     (struct option){option->name,
                                     option_awaits_value(option) ? required_argument
                                     : option->argument          ? optional_argument
                                                                 : no_argument,
                                     NULL, code});
    }
    vec_push(&grammar.long_options, (struct option){0});
    return grammar;
}

static bool take_option(const struct grammar *grammar, int code, const char *word,
                        struct error *error)
{
    const struct tool_option *option =
        vec_find(each, &grammar->options,
                 each->letter == code || FIRST_LONG + (each - grammar->options.items) == code);
    if (code == ':')
        return fail(error, ERROR_USAGE, "%s needs a value; see --help", word);
    if (!option)
        return fail(error, ERROR_USAGE, "there is no option %s; see --help", word);

    struct error reason;
    if (option->parse(optarg, option->value, &reason))
        return true;
    if (code < FIRST_LONG)
        return fail(error, reason.kind, "-%c: %s", code, reason.text);
    return fail(error, reason.kind, "--%s: %s", option->name, reason.text);
}

bool options_parse(const struct tool_option *options, int argc, char **argv,
                   struct command_line *line, struct error *error)
{
    *line = (struct command_line){.operands = argv + 1};
    CLEANUP(grammar_free) struct grammar grammar = grammar_of(options, line);
    optind = 0;
    opterr = 0;
    bool valid = true;
    for (int at = 1;; at = optind) {
        const int code = getopt_long_only(argc, argv, buffer_text(&grammar.letters),
                                          grammar.long_options.items, NULL);
        if (code == -1 && at < argc) {
            line->command = argv + optind;
            valid =
                valid && (*line->command || fail(error, ERROR_USAGE, "a command must follow --"));
        }
        /* --help and --version work whatever else is wrong. */
        if (code == -1)
            return valid || line->wants_help || line->wants_version;
        if (code == OPERAND)
            line->operands[line->operand_count++] = optarg;
        else if (!take_option(&grammar, code, argv[at], valid ? error : &(struct error){0}))
            valid = false;
    }
}

void options_describe(struct buffer *out, const struct tool_option *options)
{
    struct command_line unused;
    CLEANUP(grammar_free) struct grammar grammar = grammar_of(options, &unused);
    vec_each (option, &grammar.options) {
        const size_t start = out->size;
        if (option->letter)
            buffer_printf(out, "  -%c%s", option->letter, option->name ? ", " : "");
        if (option->name)
            buffer_printf(out, "%s--%s", option->letter ? "" : "      ", option->name);
        if (option->argument)
            buffer_printf(out, "%s%s", option_awaits_value(option) ? " " : "", option->argument);
        buffer_add_repeated(out, ' ', HELP_COLUMN - MIN(out->size - start, HELP_COLUMN - 1));
        buffer_printf(out, "%s\n", option->help);
    }
}

bool option_offset(const char *text, void *value, struct error *error)
{
    return (parse_duration(text, SECOND_NS, value) && *(int64_t *)value == 0) ||
           option_duration(text, value, error);
}
