#pragma once

/* The runtimes that are known. Each folder here defines one of these. */

#include "libcore/unwind/runtime.h"

extern const struct runtime_kind go_runtime;
extern const struct runtime_kind java_runtime;
extern const struct runtime_kind node_runtime;
extern const struct runtime_kind php_runtime;
extern const struct runtime_kind perl_runtime;
extern const struct runtime_kind python_runtime;
extern const struct runtime_kind ruby_runtime;

/* clang-format off */
#define RUNTIME_KINDS \
    &python_runtime, \
    &go_runtime, \
    &java_runtime, \
    &node_runtime, \
    &php_runtime, \
    &perl_runtime, \
    &ruby_runtime,
/* clang-format on */
