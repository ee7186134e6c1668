#pragma once

/* A progress bar on stderr, if that is a terminal, for a run of known length. */

#include "libcore/base/macros.h"

void progress_show(int64_t elapsed_ns, int64_t duration_ns);
/* Call this before anything else is written to the terminal. */
void progress_hide(void);
