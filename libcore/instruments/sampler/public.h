#pragma once

/* The sources of events that this instrument offers to a session. */

#include "libcore/session/source.h"

extern const struct source_kind perf_source, polling_source, count_source;
