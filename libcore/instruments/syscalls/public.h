#pragma once

/* The sources of events that this instrument offers to a session. */

#include "libcore/session/source.h"

extern const struct source_kind bpf_source, tracefs_source, ptrace_source;
