#pragma once

/* All that is worth knowing about one process: its threads, open files and sockets, and limits. */

#include "libcore/base/error.h"
#include "libcore/base/intern.h"
#include "libcore/base/job.h"
#include "libcore/record/process.h"

/* A line of it. Those without a value are headings. */
struct detail {
    const char *name, *value;
};

struct dossier {
    struct error error; /* if it has a kind, there are no details */
    VEC(struct detail) details;
    struct intern_pool texts;
};

void dossier_free(void *dossier);
/* Adds those of a limits file, whose text is used up. */
void dossier_parse_limits(struct dossier *dossier, char *text);

/* Each job_ask(), with no request, brings one dossier. */
struct job *dossier_start(struct loop *loop, const struct process_label *process,
                          void (*receive)(void *owner, void *dossier), void *owner);
