#include "libcore/instruments/sched/model/code_names.h"

#include "libcore/base/map.h"
#include "libcore/base/parse.h"
#include "libcore/base/text.h"

/* Returns what is wrong with it, or NULL. */
static const char *parse_line(char *line, struct moment *moment)
{
    const char *rest = line;
    const bool is_hex = text_after(line, "0x") || text_after(line, "0X");
    rest += is_hex ? 2 : 0;
    if (!(is_hex ? scan_hex : scan_unsigned)(&rest, moment->values) || !strchr(" \t", *rest))
        return "does not begin with a code";
    if (moment->values[0] > UINT32_MAX)
        return "has a code of more than 32 bits";
    moment->text = text_trim(line + (rest - line));
    return !*moment->text                              ? "has no name"
           : strlen(moment->text) > MAX_CODE_NAME_SIZE ? "has a name of more than 200 bytes"
                                                       : NULL;
}

bool code_names_parse(struct buffer *text, struct buffer *bytes, struct moment_block *block,
                      struct error *error)
{
    AUTO_MAP struct map lines = {0};
    if (!text_normalize_file(text))
        return fail(error, ERROR_FAILED, "it is not text");
    char *rest = buffer_text(text);
    for (size_t number = 1; rest; number++) {
        struct moment moment = {MOMENT_CODE_NAME, .count = 1};
        char *line = strsep(&rest, "\n");
        line = text_trim(strsep(&line, "#"));
        if (!*line)
            continue;
        const char *fault = parse_line(line, &moment);
        if (!fault && map_put(&lines, moment.values[0])->number++)
            fault = "names a code again";
        if (fault)
            return fail(error, ERROR_FAILED, "line %zu %s", number, fault);
        moment_add(bytes, &(int64_t){0}, &moment);
    }
    *block = (struct moment_block){0, bytes->data, bytes->size, lines.count};
    return true;
}
