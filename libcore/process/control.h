#pragma once

/* Signals or renices a process at the user's request, and keeps ptop running when memory is short.
 */

#include "libcore/base/error.h"
#include "libcore/record/process.h"

/* A number, or a name with or without SIG, in any case. */
bool control_parse_signal(const char *text, int *number, struct error *error);

/* Both reach this very process or none, whoever has its pid by now. */
bool control_signal(const struct process_label *process, int number, struct error *error);
/* All its threads, each of which has a nice value of its own. */
bool control_renice(const struct process_label *process, int nice, struct error *error);

/* Keeps our memory from being paged out and the OOM killer off us, as far as privilege allows. */
void control_protect_self(void);
