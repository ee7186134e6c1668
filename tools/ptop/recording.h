#pragma once

/*
 * The recording that ptop makes: only of the processes in its scope, and kept in memory for as long
 * as its file does not open, as a FIFO without a reader or a file on a dead mount does not.
 */

#include "libcore/instruments/tasks/report/process_list.h"
#include "libcore/record/recorder.h"

struct recording;

/* As recorder_open(). The path and the scope have to outlive it. */
struct recording *recording_open(struct loop *loop, const char *path, struct list_scope *scope,
                                 bool survives_shortages, struct callback failed,
                                 struct error *error);
/* `machine` has just had the snapshot applied. */
void recording_take(struct recording *recording, const struct machine *machine,
                    const void *snapshot, size_t size);
bool recording_is_waiting(const struct recording *recording);
/* As recorder_error() and recorder_close(). */
const struct error *recording_error(const struct recording *recording);
bool recording_close(struct recording *recording, bool spares_old, struct error *error);
