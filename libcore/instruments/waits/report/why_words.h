#pragma once

/* The sentences of a finding. They quote untrusted names, and are not escaped yet. */

#include "libcore/base/buffer.h"
#include "libcore/instruments/waits/wait_analysis.h"

/* The cause, in one sentence. */
void why_add_headline(struct buffer *out, const struct finding *finding);
/* Who waits, for what, and on whom. */
void why_add_description(struct buffer *out, const struct wait_group *group);

typedef VEC(const char *) note_list;
/* What could not be seen. A note on waits that could not be judged is kept in `unjudged`. */
note_list why_list_notes(const struct wait_analysis *analysis, struct buffer *unjudged);
