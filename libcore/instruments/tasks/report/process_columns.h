#pragma once

/* The columns of a process, a thread or a sum of processes: rows of struct task. */

#include "libcore/instruments/tasks/model/machine.h"
#include "libcore/report/column.h"

extern const struct schema process_schema;

/* The columns that cost nothing extra to read. */
struct column_list process_json_columns(void);

/* A thread's process, if that is known; anything else is its own. */
const struct task *task_process(const struct task *task);
/* Its user's name, or the number until there is one; NULL if unknown. */
const char *task_user(const struct task *task);
