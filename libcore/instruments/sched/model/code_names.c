#include "libcore/instruments/sched/model/code_names.h"

#include "libcore/base/map.h"
#include "libcore/base/parse.h"
#include "libcore/base/text.h"

/* Returns what is wrong with it, or NULL. */
static const char *parse_line(char *line, struct trace_record *record)
{
    const char *rest = line;
    const bool is_hex = text_after(line, "0x") || text_after(line, "0X");
    rest += is_hex ? 2 : 0;
    if (!(is_hex ? scan_hex : scan_unsigned)(&rest, record->values) || !strchr(" \t", *rest))
        return "does not begin with a code";
    if (record->values[0] > UINT32_MAX)
        return "has a code of more than 32 bits";
    record->text = text_trim(line + (rest - line));
    return !*record->text                              ? "has no name"
           : strlen(record->text) > MAX_CODE_NAME_SIZE ? "has a name of more than 200 bytes"
                                                       : NULL;
}

bool code_names_parse(struct buffer *text, struct buffer *bytes, struct trace_block *block,
                      struct error *error)
{
    AUTO_MAP struct map lines = {0};
    if (!text_normalize_file(text))
        return fail(error, ERROR_FAILED, "it is not text");
    char *rest = buffer_text(text);
    for (size_t number = 1; rest; number++) {
        struct trace_record record = {TRACE_CODE_NAME, .count = 1};
        char *line = strsep(&rest, "\n");
        line = text_trim(strsep(&line, "#"));
        if (!*line)
            continue;
        const char *problem = parse_line(line, &record);
        if (!problem && map_put(&lines, record.values[0])->number++)
            problem = "names a code again";
        if (problem)
            return fail(error, ERROR_FAILED, "line %zu %s", number, problem);
        trace_record_add(bytes, &(int64_t){0}, &record);
    }
    *block = (struct trace_block){.bytes = bytes->data, .size = bytes->size, .count = lines.count};
    return true;
}
