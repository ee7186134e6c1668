#pragma once

/* The sentences of a finding. They quote untrusted names, and are not escaped yet. */

#include "libcore/base/buffer.h"
#include "libcore/instruments/waits/wait_analysis.h"

/* The cause, in one sentence. */
void why_add_headline(struct buffer *out, const struct finding *finding);
/* Who waits, for what, and on whom. */
void why_add_description(struct buffer *out, const struct wait_group *group);

/* What could not be seen. Some texts are the analysis's. */
struct why_notes {
    VEC(const char *) items;
    struct intern_pool texts;
    bool has_unjudged; /* one names processes that may or may not be stuck */
};

struct why_notes why_list_notes(const struct wait_analysis *analysis);
void why_notes_free(struct why_notes *notes);
