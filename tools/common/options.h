#pragma once

/* A tool's command line, as a table from which its parsing and its --help derive. */

#include "libcore/report/column.h"

/* Parses `text`, which is NULL for a flag, into `value`. The error need not name the option. */
typedef bool option_parser(const char *text, void *value, struct error *error);

option_parser option_flag;     /* bool */
option_parser option_text;     /* const char * */
option_parser option_address;  /* uint64_t */
option_parser option_offset;   /* int64_t nanoseconds, from 0 */
option_parser option_count;    /* int64_t, from 1 */
option_parser option_duration; /* int64_t nanoseconds, at least 1 ms; a bare number is seconds */

/* For parsers: the position of a word among `choices`, which have blanks between. */
bool option_pick(const char *text, const char *noun, const char *choices, unsigned *position,
                 struct error *error);
/* The same for a list with commas, whose bits it adds. */
bool option_pick_many(const char *text, const char *noun, const char *choices, unsigned *bits,
                      struct error *error);

/* Whether a path, which may be NULL, is the "-" that stands for stdin or stdout. */
static inline bool path_is_dash(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

struct tool_option {
    char letter;          /* or 0 */
    const char *name;     /* or NULL; it takes one dash or two */
    const char *argument; /* its name in the help, "[=NAME]" if it may be left out, or NULL */
    option_parser *parse;
    void *value;
    const char *help;
    /* For completion, which also goes by the argument's name. Each may be NULL. */
    const char *choices; /* with blanks between */
    const struct schema *columns;
};

static inline bool option_awaits_value(const struct tool_option *option)
{
    return option->argument && *option->argument != '[';
}

/* --help and --version, without their values. */
extern const struct tool_option common_options[];

struct command_line {
    char **operands;
    size_t operand_count;
    char **command; /* what follows "--", or NULL */
    bool wants_help, wants_version;
};

/*
 * `options` ends with an entry that has no parser. The operands are gathered at the start of argv.
 */
bool options_parse(const struct tool_option *options, int argc, char **argv,
                   struct command_line *line, struct error *error);
void options_describe(struct buffer *out, const struct tool_option *options);
