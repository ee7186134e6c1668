#pragma once

/* The sentences of a finding. They quote untrusted names, and are not escaped yet. */

#include "libcore/base/buffer.h"
#include "libcore/instruments/waits/wait_analysis.h"

/* The cause, in one sentence. */
void why_add_headline(struct buffer *out, const struct finding *finding);
/* Who waits, for what, and on whom. */
void why_add_description(struct buffer *out, const struct wait_group *group);
/* For the whole machine, the processes whose waits could not be judged. False if there are none. */
bool why_add_warnings(struct buffer *out, const struct wait_analysis *analysis);
/* What we were not able to see, as sentence `index`; NULL after the last. */
const char *why_caveat(const struct wait_analysis *analysis, size_t index);
