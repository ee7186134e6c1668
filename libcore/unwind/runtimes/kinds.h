#pragma once

/* The runtimes that are known. Each folder here defines one of these. */

#include "libcore/unwind/runtime.h"

/* clang-format off */
#define RUNTIME_KINDS
/* clang-format on */
