#include "tools/common/complete.h"

#include <unistd.h>

#include "libcore/base/map.h"
#include "libcore/base/text.h"
#include "libcore/linux/proc/procfs.h"

struct completion {
    struct buffer *out;
    const char *typed;
    size_t kept; /* its leading bytes that are finished items of a list */
};

/* A process chooses its name, so only one that means nothing to a shell is offered. */
static void add_word(const struct completion *completion, const char *word, const char *help)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._+-";
    if (!*word || word[strspn(word, plain)] ||
        !text_after(word, completion->typed + completion->kept))
        return;
    buffer_printf(completion->out, "%.*s%s\t", (int)completion->kept, completion->typed, word);
    text_escape(completion->out, help);
    buffer_add_char(completion->out, '\n');
}

static void add_options(const struct completion *completion, const struct tool_option *options)
{
    const char *dashes = completion->typed[1] && completion->typed[1] != '-' ? "-" : "--";
    AUTO_BUFFER struct buffer word = {0};
    for (const struct tool_option *option = options; option->parse; option++) {
        if (option->name)
            add_word(completion, buffer_format(&word, "%s%s", dashes, option->name), option->help);
        if (option->letter)
            add_word(completion, (char[]){'-', option->letter, '\0'}, option->help);
    }
}

static void add_processes(const struct completion *completion)
{
    const char first = completion->typed[completion->kept];
    AUTO_MAP struct map seen = {0};
    AUTO_VEC pid_list pids = {0};
    proc_list("/proc", &pids);
    vec_each (pid, &pids) {
        char name[TASK_NAME_SIZE];
        if (*pid == getpid() || !proc_read_name(*pid, 0, name))
            continue;
        if (first >= '0' && first <= '9')
            add_word(completion, shown(value_integer(*pid), UNIT_ID).text, name);
        else if (*name != '-' && !map_put(&seen, hash_bytes(name, strlen(name)))->number++)
            add_word(completion, name, "");
    }
}

static bool is_one_of(const char *word, const char *list)
{
    const char *found = strstr(list, word);
    return found && found[-1] == ' ' && found[strlen(word)] == ' ';
}

static void add_values(struct completion *completion, const struct tool_option *option)
{
    const char *comma = strrchr(completion->typed, ',');
    AUTO_FREE char *choices = alloc_text(option->choices ?: "");
    if (comma)
        completion->kept = (size_t)(comma - completion->typed) + 1;
    else if (option->columns)
        completion->kept += strspn(completion->typed + completion->kept, "+-") > 0;
    for (char *rest = choices, *choice; (choice = strsep(&rest, " "));)
        add_word(completion, choice, "");
    for (size_t i = 0; option->columns && i < option->columns->count; i++) {
        const struct column *column = &option->columns->columns[i];
        if (strchr(option->argument, ',') || !(column->flags & COLUMN_UNSORTED))
            add_word(completion, column->key, column->help);
    }
    if (text_after(option->argument, "PID"))
        add_processes(completion);
}

/* The option that a word is, up to any equals sign, if it can have a value. */
static const struct tool_option *find_option(const struct tool_option *options, const char *word)
{
    const char *name = word + strspn(word, "-");
    const size_t length = strcspn(name, "=");
    for (; *word == '-' && options->parse; options++)
        if (options->argument && (length == 1 ? options->letter == name[0]
                                              : options->name && strlen(options->name) == length &&
                                                    strncmp(options->name, name, length) == 0))
            return options;
    return NULL;
}

/* What the earlier words say about the last one. bash makes an equals sign a word of its own. */
struct position {
    const struct tool_option *option; /* whose value it is */
    size_t operands;
    const char *kind; /* if it is none of ours */
};

static struct position find_position(const struct tool_option *options, char **words, size_t count)
{
    struct position position = {0};
    for (size_t i = 0; i + 1 < count; i++) {
        const char *word = words[i];
        const struct tool_option *option = find_option(options, word);
        if (strcmp(word, "--") == 0)
            return (struct position){.kind = i + 2 == count ? "command" : "files"};
        if (strcmp(word, "=") == 0)
            continue;
        position.kind = strpbrk(word, "<>") && !word[strspn(word, "<>&012")] ? "files" : NULL;
        position.operands += *word != '-' && !position.option;
        position.option = option && !strchr(word, '=') &&
                                  (option_awaits_value(option) || strcmp(words[i + 1], "=") == 0)
                              ? option
                              : NULL;
    }
    return position;
}

void complete(struct buffer *out, const struct tool *tool, char **words, size_t count)
{
    const struct tool_option *options = tool->options;
    struct completion completion = {
        .out = out, .typed = count && strcmp(words[count - 1], "=") != 0 ? words[count - 1] : ""};
    struct position position = find_position(options, words, count);
    const char *sign = strchr(completion.typed, '=');
    if (sign && !position.option && (position.option = find_option(options, completion.typed)))
        completion.kept = (size_t)(sign - completion.typed) + 1;
    if (position.option && is_one_of(position.option->argument, " FILE PATH PATTERN REPORT SAVED "))
        position.kind = "files";
    if (tool->takes_files && !position.option && *completion.typed != '-')
        position.kind = "files";
    buffer_printf(out, "%s\n", position.kind ?: "words");
    if (position.kind)
        return;
    if (position.option) {
        add_values(&completion, position.option);
    } else if (*completion.typed == '-' || tool->has_no_operands) {
        add_options(&completion, options);
        add_options(&completion, common_options);
    } else if (tool->commands) {
        for (const struct tool *const *command = tool->commands; *command && !position.operands;
             command++)
            add_word(&completion, (*command)->name, (*command)->summary);
    } else if (!position.operands || tool->has_many_targets) {
        add_processes(&completion);
    }
}
