#pragma once

/* Which aggregations the kernel can sum up by itself, so that few hits have to be sent. */

#include "libcore/instruments/probe/model/condition.h"
#include "libcore/instruments/probe/model/groups.h"

/* Once all is bound. If this one can, it says so in the options and in each site's plan. */
void kernel_aggregation_plan(const struct grouping *grouping, const struct condition *condition,
                             struct probe_set *set, struct probe_options *options);
