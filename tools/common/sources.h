#pragma once

/* Every live source of events, in order of preference, and then NULL. */

#include "libcore/session/source.h"

extern const struct source_kind *const source_kinds[];
