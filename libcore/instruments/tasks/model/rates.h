#pragma once

/* Computes rates and counts from two snapshots. Each function says whether its answer is known. */

#include "libcore/instruments/tasks/model/machine.h"

/* Works out the CPUs' shares and extends the graphs, after a refresh. */
void rates_update(struct machine *machine);

/* By how much a counter has gone up in the last interval. One that went back is unknown. */
bool machine_increase(const struct machine *machine, enum system_field field, uint64_t *increase);
bool machine_rate(const struct machine *machine, enum system_field field, double *per_second);

bool task_counter(const struct task *task, enum task_field field, enum counting counting,
                  uint64_t *value);
/* Whether its bytes read or written, as the machine is counting them, may include a child's. */
bool task_io_is_uncertain(const struct task *task);
/* 100 is one CPU. */
bool task_cpu_percent(const struct task *task, double *percent);
bool task_age(const struct task *task, uint64_t *age_ns);
/* How many times in a row it has grown, unless it has been still for a minute. */
unsigned task_growth(const struct task *task);
bool task_keeps_growing(const struct task *task);

struct task_counts machine_task_counts(const struct machine *machine);
