#pragma once

/* A C++ or Rust symbol as it was written, or a copy of any other. Release it with free(). */
char *demangle(const char *symbol);
/* With "<...>" for long template arguments. To be freed too. */
char *shorten_templates(const char *name);
