#pragma once

/* Keeps a sampler for each process of a run: its targets and their descendants, a cgroup's, or all.
 */

#include "libcore/instruments/sampler/sampler.h"

/* Can be called again after sampler_set_pause(). */
bool sampler_set_attach(struct sampling *sampling, struct error *error);
/* Stops sampling, but keeps track of a command's new descendants. */
void sampler_set_pause(struct sampling *sampling);
void sampler_set_detach(struct sampling *sampling);

/* Counts one sample for every thread. Returns whether there was any. */
bool sampler_set_tick(struct sampling *sampling);
/* As for sampler_flush(). */
void sampler_set_flush(struct sampling *sampling, bool final);
