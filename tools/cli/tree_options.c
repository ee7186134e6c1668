#include "tools/cli/tree_options.h"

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
