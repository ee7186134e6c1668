#pragma once

/* The options that shape a call tree. */

#include "libcore/model/call_tree.h"
#include "tools/cli/options.h"

option_parser option_pattern; /* adds to a pattern_list */
option_parser option_percent; /* double */

/* clang-format off */
#define TREE_OPTIONS(shape)                                                                                   \
    {0, "invert", NULL, option_flag, &(shape).inverts, "begin each stack at its innermost function"},         \
    {0, "prune", "PERCENT", option_percent, &(shape).prune_percent, "sum up calls with less of their root"},  \
    {0, "focus", "FUNCTION", option_pattern, &(shape).lens.focus, "only it, and what it calls"},              \
    {0, "exclude", "FUNCTION", option_pattern, &(shape).lens.exclude, "leave out stacks that have it"},       \
    {0, "charge", "NAME", option_pattern, &(shape).lens.charge, "count a function or library as its caller"}, \
    {0, "collapse", NULL, option_flag, &(shape).lens.collapses_recursion, "show recursion only once"}
/* clang-format on */
