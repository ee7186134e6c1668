#include "libcore/profile/folded.h"

#include <ctype.h>

#include "libcore/base/parse.h"
#include "libcore/base/text.h"

#define KERNEL_MARK "_[k]"

struct parser {
    struct sample_log *log;
    struct intern_pool names, threads;
    VEC(int64_t) locations;
};

/* The reverse of text_escape(). */
static char *unescape(char *name)
{
    static const char letters[] = "ntr\\", meanings[] = "\n\t\r\\";
    char *out = name;
    for (const char *in = name; *in; out++) {
        const char *letter = *in == '\\' && in[1] ? strchr(letters, in[1]) : NULL;
        const bool is_hex = text_after(in, "\\x") && isxdigit((unsigned char)in[2]) &&
                            isxdigit((unsigned char)in[3]) && !text_after(in, "\\x00");
        *out = (char)(letter   ? meanings[letter - letters]
                      : is_hex ? (int)strtoul((char[]){in[2], in[3], 0}, NULL, 16)
                               : *in);
        in += letter ? 2 : is_hex ? 4 : 1;
    }
    *out = '\0';
    return name;
}

static int64_t number_location(struct parser *parser, char *name)
{
    const size_t known = parser->names.entries.count, length = strlen(name);
    const uint32_t number = intern(&parser->names, name, length);
    if (number < known)
        return number;
    const bool is_kernel = length > strlen(KERNEL_MARK) &&
                           strcmp(name + length - strlen(KERNEL_MARK), KERNEL_MARK) == 0;
    name[length - (is_kernel ? strlen(KERNEL_MARK) : 0)] = '\0';
    const struct named_location location = {.function = unescape(name),
                                            .module = is_kernel ? "[kernel]" : NULL,
                                            .outer = -1,
                                            .is_kernel = is_kernel};
    sample_log_take(parser->log, &(struct event){EVENT_LOCATION, .location = &location});
    return number;
}

/* A first frame like "name-123" is a thread, as sample writes it, and is taken off. */
static int64_t number_thread(struct parser *parser, char **stack)
{
    const size_t length = strcspn(*stack, ";"), known = parser->threads.entries.count;
    const char *dash = memrchr(*stack, '-', length);
    const size_t digits = dash && dash[1] != '0' ? strspn(dash + 1, "0123456789") : 0;
    const bool is_thread = digits && digits < sizeof "4194304" && dash[1 + digits] == ';';
    const uint32_t number = intern(&parser->threads, *stack, is_thread ? length : 0);
    struct numbered_thread thread = {number, .leader = number, .name = "all"};
    if (is_thread) {
        thread.pid = thread.tid = strtol(dash + 1, NULL, 10);
        (*stack)[dash - *stack] = '\0';
        thread.name = unescape(*stack);
        *stack += length + 1;
    }
    if (number == known)
        sample_log_take(parser->log, &(struct event){EVENT_NUMBERED_THREAD, .thread = &thread});
    return number;
}

/* Returns what is wrong with it, or NULL. */
static const char *read_line(struct parser *parser, char *line)
{
    struct timed_sample sample = {.stack = (int64_t)parser->log->stacks.list.ends.count, .cpu = -1};
    char *count = line + strlen(line);
    while (count > line && !isblank((unsigned char)count[-1]))
        count--;
    if (count == line || !parse_integer(count, 0, INT64_MAX, &sample.weight))
        return "is not a stack and a whole count";
    *count = '\0';
    line = text_trim(line);
    sample.thread = number_thread(parser, &line);
    parser->locations.count = 0;
    for (char *start = line + 1; start != line;) {
        char *separator = strrchr(line, ';');
        start = separator ? separator + 1 : line;
        vec_push(&parser->locations, number_location(parser, text_trim(start)));
        if (separator)
            *separator = '\0';
        if (parser->locations.count > MAX_STACK_FRAMES)
            return "has more than 4096 frames";
    }
    sample_log_take(parser->log, &(struct event){EVENT_STACK, .stack = {parser->locations.items,
                                                                        parser->locations.count}});
    sample_log_take(parser->log, &(struct event){EVENT_TIMED_SAMPLE, .timed = &sample});
    return parser->log->fault ? "brings too many samples" : NULL;
}

bool folded_read(struct sample_log *log, struct buffer *text, struct error *error)
{
    struct parser parser = {log};
    const char *fault = text_normalize_file(text) ? NULL : "is no text";
    size_t number = fault != NULL;
    for (char *rest = buffer_text(text), *line; !fault && (line = strsep(&rest, "\n"));) {
        number++;
        line = text_trim(line);
        fault = *line && *line != '#' ? read_line(&parser, line) : NULL;
    }
    intern_free(&parser.names);
    intern_free(&parser.threads);
    vec_free(&parser.locations);
    return !fault || fail(error, ERROR_FAILED, "line %zu %s", number, fault);
}
