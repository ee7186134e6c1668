#include "tools/common/tree_options.h"

#include <errno.h>
#include <unistd.h>

#include "libcore/base/clock.h"
#include "libcore/base/parse.h"

#define MIN_INTERVAL_NS (100 * MICROSECOND_NS)
#define MAX_INTERVAL_NS (60 * SECOND_NS)

bool option_pattern(const char *text, void *value, struct error *error)
{
    vec_push((pattern_list *)value, text);
    return *text || fail(error, ERROR_USAGE, "the name is empty; give one, or a glob");
}

bool option_percent(const char *text, void *value, struct error *error)
{
    char *end;
    const double number = *(double *)value = strtod(text, &end);
    return (end > text && (!*end || strcmp(end, "%") == 0) && number >= 0 && number <= 100) ||
           fail(error, ERROR_USAGE, "'%s' is not a percentage; give 0 to 100", text);
}

bool option_interval(const char *text, void *value, struct error *error)
{
    int64_t *interval_ns = value;
    return (parse_duration(text, MILLISECOND_NS, interval_ns) && *interval_ns >= MIN_INTERVAL_NS &&
            *interval_ns <= MAX_INTERVAL_NS) ||
           fail(error, ERROR_USAGE, "'%s' is not an interval; give milliseconds, 0.1 to 60000",
                text);
}

bool option_symbols(const char *text, void *value, struct error *error)
{
    vec_push(&((struct debug_search *)value)->paths, text);
    return access(text, R_OK) == 0 ||
           fail(error, ERROR_USAGE, "cannot read %s: %s; give a file or a directory", text,
                strerror(errno));
}

bool option_debuginfod(UNUSED const char *text, void *value, struct error *error)
{
    const char *obstacle = debug_files_check_servers();
    ((struct debug_search *)value)->asks_servers = true;
    return !obstacle || fail(error, ERROR_FAILED, "%s", obstacle);
}
