#pragma once

/* The options that shape a call tree, and that find its names. */

#include "libcore/profile/call_tree.h"
#include "libcore/symbol/debug_files.h"
#include "tools/common/options.h"

option_parser option_pattern;    /* adds to a pattern_list */
option_parser option_percent;    /* double */
option_parser option_interval;   /* int64_t nanoseconds; a bare number is milliseconds */
option_parser option_symbols;    /* adds to a struct debug_search */
option_parser option_debuginfod; /* the same */

/* clang-format off */
#define STACK_FILTER_OPTIONS(filter)                                                                          \
    {0, "focus", "FUNCTION", option_pattern, &(filter).focus, "show only FUNCTION and what it calls"},          \
    {0, "exclude", "FUNCTION", option_pattern, &(filter).exclude, "leave out stacks that contain FUNCTION"},   \
    {0, "charge", "NAME", option_pattern, &(filter).charge, "charge a function's or library's cost to its caller"}

#define TREE_OPTIONS(shape)                                                                                  \
    {0, "invert", NULL, option_flag, &(shape).inverts, "begin each stack at its innermost function"},        \
    {0, "prune", "PERCENT", option_percent, &(shape).prune_percent, "hide calls below PERCENT of their tree's total"}, \
    STACK_FILTER_OPTIONS((shape).filter),                                                                              \
    {0, "collapse", NULL, option_flag, &(shape).filter.collapses_recursion, "show a recursive call only once"}

#define NATIVE_OPTION(flag) {0, "native", NULL, option_flag, &(flag), "also show an interpreter's own frames"}

#define SYMBOL_OPTIONS(search)                                                               \
    {0, "symbols", "PATH", option_symbols, &(search), "also read symbols from this debug file or directory"}, \
    {0, "debuginfod", NULL, option_debuginfod, &(search), "download symbols from the servers in DEBUGINFOD_URLS"}
/* clang-format on */
