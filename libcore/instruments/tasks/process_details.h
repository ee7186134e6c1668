#pragma once

/* Reads what ptop's detail screen shows of a process: its threads, open files and limits. */

#include "libcore/base/error.h"
#include "libcore/base/intern.h"
#include "libcore/base/job.h"
#include "libcore/record/process.h"

/* A line of it. Those without a value are headings. */
struct detail {
    const char *name, *value;
};

struct process_details {
    struct error error; /* if it has a kind, there are no details */
    VEC(struct detail) items;
    struct intern_pool texts;
};

void process_details_free(void *details);
/* Adds those of a limits file, whose text is used up. */
void process_details_parse_limits(struct process_details *details, char *text);

/* Each job_ask(), with no request, brings one set of details. */
struct job *process_details_start(struct loop *loop, const struct process_label *process,
                                  void (*receive)(void *owner, void *details), void *owner);
