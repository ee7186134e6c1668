#pragma once

/* A finished profile, written out. */

#include "libcore/base/buffer.h"
#include "libcore/model/profile.h"

struct sample_report {
    const struct profile *profile;
    struct namer namer;
    struct process_label process;
    const char *source;
    const char *notice; /* empty if there is none */
    int64_t interval_ns;
    bool target_exited;
};

/* In the layout of macOS sample, which flame graph tools read. */
void sample_write_text(struct buffer *out, const struct sample_report *report);
void sample_write_folded(struct buffer *out, const struct sample_report *report);
void sample_write_json(struct buffer *out, const struct sample_report *report);
