#pragma once

/* How a tool ends when it needs memory and cannot have it, in whichever thread or helper. */

/* From now on that restores the terminal, tidies files, writes one line and exits with `status`. */
void out_of_memory_prepare(const char *tool_name, int status);
