#pragma once

/*
 * Completion for every shell, from a tool's table of options. Nothing here reads a file that a sick
 * process can block, as the shells' own lists of processes do through ps.
 */

#include "tools/common/tool.h"

/*
 * `words` follow the tool's name, up to the one being typed. The first line says what that is:
 * "files", "command", or "words", and then each of those has a line, with any help after a tab.
 */
void complete(struct buffer *out, const struct tool *tool, char **words, size_t count);
