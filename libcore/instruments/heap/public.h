#pragma once

/* The source of events that this instrument offers to a session. */

#include "libcore/session/source.h"

extern const struct source_kind alloc_log_source;
