#pragma once

/* Turns mangled C++ and Rust symbols into readable names. */

/* A C++ or Rust symbol as it was written, or a copy of any other. Release it with free(). */
char *demangle(const char *symbol);
/* A copy with "<...>" in place of long template arguments. Release it with free(). */
char *shorten_templates(const char *name);
