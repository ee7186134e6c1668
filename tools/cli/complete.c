#include "tools/cli/complete.h"

#include <unistd.h>

#include "libcore/base/map.h"
#include "libcore/base/text.h"
#include "libcore/collect/procfs.h"

struct offer {
    struct buffer *out;
    const char *typed;
    size_t kept; /* of that: the items of a list that are complete */
};

/* A process chooses its name, so only one that means nothing to a shell is offered. */
static void add_word(const struct offer *offer, const char *word, const char *help)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._+-";
    if (!*word || word[strspn(word, plain)] || !text_after(word, offer->typed + offer->kept))
        return;
    buffer_printf(offer->out, "%.*s%s\t", (int)offer->kept, offer->typed, word);
    text_escape(offer->out, help);
    buffer_add_char(offer->out, '\n');
}

static void add_options(const struct offer *offer, const struct tool_option *options)
{
    const char *dashes = offer->typed[1] && offer->typed[1] != '-' ? "-" : "--";
    AUTO_BUFFER struct buffer word = {0};
    for (const struct tool_option *option = options; option->parse; option++) {
        word.size = 0;
        buffer_printf(&word, "%s%s", dashes, option->name ?: "");
        if (option->name)
            add_word(offer, buffer_text(&word), option->help);
        if (option->letter)
            add_word(offer, (char[]){'-', option->letter, '\0'}, option->help);
    }
}

static void add_processes(const struct offer *offer)
{
    const char first = offer->typed[offer->kept];
    AUTO_MAP struct map seen = {0};
    pid_list pids = {0};
    proc_list("/proc", &pids);
    vec_each (pid, &pids) {
        char name[TASK_NAME_SIZE];
        if (*pid == getpid() || !proc_read_name(*pid, 0, name))
            continue;
        if (first >= '0' && first <= '9')
            add_word(offer, shown(value_integer(*pid), UNIT_ID).text, name);
        else if (*name != '-' && !map_put(&seen, hash_bytes(name, strlen(name)))->number++)
            add_word(offer, name, "");
    }
    vec_free(&pids);
}

static bool is_one_of(const char *word, const char *list)
{
    const char *found = strstr(list, word);
    return found && found[-1] == ' ' && found[strlen(word)] == ' ';
}

static void add_values(struct offer *offer, const struct tool_option *option)
{
    const char *comma = strrchr(offer->typed, ',');
    AUTO_FREE char *choices = alloc_text(option->choices ?: "");
    offer->kept = comma ? (size_t)(comma - offer->typed) + 1 : 0;
    for (char *rest = choices, *choice; (choice = strsep(&rest, " "));)
        add_word(offer, choice, "");
    for (size_t i = 0; option->columns && i < option->columns->count; i++) {
        const struct column *column = &option->columns->columns[i];
        if (strchr(option->argument, ',') || !(column->flags & COLUMN_UNSORTED))
            add_word(offer, column->key, column->help);
    }
    if (text_after(option->argument, "PID"))
        add_processes(offer);
}

/* The option that a word is, if it awaits a value. */
static const struct tool_option *awaiting(const struct tool_option *options, const char *word)
{
    const char *name = word + strspn(word, "-");
    for (; *word == '-' && options->parse; options++)
        if (option_awaits_value(options) &&
            (name[0] && !name[1] ? options->letter == name[0]
                                 : options->name && strcmp(options->name, name) == 0))
            return options;
    return NULL;
}

void complete(struct buffer *out, const struct tool_option *options, bool takes_process,
              char **words, size_t count)
{
    struct offer offer = {out, count ? words[count - 1] : ""};
    for (size_t i = 0; i + 1 < count; i++) {
        if (strcmp(words[i], "--") == 0) {
            buffer_add_text(out, i + 2 == count ? "command\n" : "files\n");
            return;
        }
    }
    const struct tool_option *option = count > 1 ? awaiting(options, words[count - 2]) : NULL;
    const bool is_file = option && is_one_of(option->argument, " FILE PATH PATTERN REPORT SAVED ");
    buffer_add_text(out, is_file ? "files\n" : "words\n");
    if (option) {
        add_values(&offer, option);
    } else if (*offer.typed == '-' || !takes_process) {
        add_options(&offer, options);
        add_options(&offer, common_options);
    } else {
        add_processes(&offer);
    }
}
