#pragma once

/* Ends a tool in good order when any of its threads or helpers runs out of memory. */

/* The handler restores the terminal, removes temporary files, prints one line and exits. */
void out_of_memory_prepare(const char *tool_name, int status);
