#pragma once

/* Decides whether the BPF program can aggregate the hits itself, so that few have to be sent. */

#include "libcore/instruments/probe/model/condition.h"
#include "libcore/instruments/probe/model/groups.h"

/*
 * Call it after all fields are bound. If the kernel can, it sets the options and each site's plan.
 */
void kernel_aggregation_plan(const struct grouping *grouping, const struct condition *condition,
                             struct probe_set *set, struct probe_options *options);
