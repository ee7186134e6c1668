#pragma once

/* The list of live sources of events, in order of preference. It ends with NULL. */

#include "libcore/session/source.h"

extern const struct source_kind *const source_kinds[];
