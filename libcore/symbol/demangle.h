#pragma once

/* A C++ or Rust symbol as it was written, or a copy of any other. Release it with free(). */
char *demangle(const char *symbol);
